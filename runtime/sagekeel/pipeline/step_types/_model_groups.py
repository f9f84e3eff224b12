"""The ARNs of a model package group and its packages, for the types that name one."""

from typing import NamedTuple

from sagekeel.permissions.account import Account


class GroupArns(NamedTuple):
    group: list[str]
    packages: list[str]


def group_arns(group: object, account: Account) -> GroupArns:
    """`group` is a ModelPackageGroupName as a step has it."""
    # A parameter's other values must work too, and a token's letter case is not known.
    name = group if isinstance(group, str) and "${" not in group else "*"
    return GroupArns(
        account.sagemaker("model-package-group", name),
        account.sagemaker("model-package", f"{name}/*"),
    )
