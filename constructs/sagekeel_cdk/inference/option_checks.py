"""Checks of single options, made in the call that gave them."""

from sagekeel.lint.manifest.fields import value_problems
from sagekeel.nested import plain
from sagekeel.problems import raise_errors, shown


def check_options(subject: str, **options: tuple[object, object]) -> None:
    """Raise one ValueError for the options that do not fit.

    Args:
        options: Each is a value and its typed model. A value of None passes.
    """
    raise_errors(
        problem.under((), subject)
        for name, (value, model) in options.items()
        if value is not None
        for problem in value_problems(name, plain(value), model)
    )


def expect[T](subject: str, option: str, value: object, kind: type[T]) -> T:
    if not isinstance(value, kind):
        raise ValueError(
            f"{subject}: {option} is {shown(value)}; it must be of type {kind.__name__}."
        )
    return value
