"""Runs lint's rules on a construct's document at synth. Errors fail it; warnings annotate it."""

from collections.abc import Callable, Iterable, Mapping
from functools import cached_property
from typing import Any, Literal

import jsii
from aws_cdk import Annotations
from constructs import Construct, IValidation

from sagekeel.lint import check
from sagekeel.lint.suppress import complaint
from sagekeel.problems import Problem, shown
from sagekeel.sources.document import SUPPRESS_PREFIX, Document


def suppression_entries(suppress: Mapping[str, str] | None) -> dict[str, str]:
    """A construct's `suppress=` as metadata or annotations, for `sagekeel lint cdk.out`."""
    if not isinstance(suppress, Mapping | None):
        raise ValueError(
            f"suppress is {shown(suppress)}; it must map codes to reasons, as in "
            '{"SK110": "why"}.'
        )
    for code, reason in (suppress or {}).items():
        if message := complaint(str(code), reason):
            raise ValueError(message)
    return {SUPPRESS_PREFIX + code: reason for code, reason in (suppress or {}).items()}


def check_at_synth(
    scope: Construct,
    kind: Literal["pipeline", "manifest"],
    data: Callable[[], Mapping[str, Any]],
    *,
    suppress: Mapping[str, str] | None = None,
    problems: Iterable[Problem] = (),
) -> None:
    """Check the document that `data` gives, once, when the app is synthesized.

    Args:
        data: Called during synth. `TokenJson(scope, document).known` gives each Lazy's value.
        suppress: Reasons by code. Write `suppression_entries(suppress)` into the template too.
        problems: What the rules cannot see, such as a key given twice in an adopted file.
            A generator runs at synth.
    """

    def document() -> Document:
        return Document(
            kind, scope.node.id, data(), problems=tuple(problems), suppressions=suppress or {}
        )

    scope.node.add_validation(_Validation(scope, document))


@jsii.implements(IValidation)
class _Validation:
    def __init__(self, scope: Construct, document: Callable[[], Document]) -> None:
        self._scope = scope
        self._document = document

    def validate(self) -> list[str]:
        return self._errors

    @cached_property
    def _errors(self) -> list[str]:
        errors: list[str] = []
        warnings: dict[str, list[str]] = {}
        for problem in check(self._document()):
            message = f"{problem.code.id} {problem.message}"
            if problem.is_error:
                errors.append(message)
            else:
                warnings.setdefault(problem.code.id, []).append(message)
        # One call into Node for each code, however many steps it concerns.
        for code, messages in warnings.items():
            Annotations.of(self._scope).add_warning_v2(f"sagekeel:{code}", "\n".join(messages))
        return errors
