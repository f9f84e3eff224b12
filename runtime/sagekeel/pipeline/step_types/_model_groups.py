"""The ARNs of a model package group and its packages, for the types that name one."""

from typing import NamedTuple

from sagekeel.tokens import is_unresolved
lazy from sagekeel.permissions.grants import Grants

_BEFORE_NAME = ":model-package-group/"


class GroupArns(NamedTuple):
    group: list[str]
    packages: list[str]


def group_name(name_or_arn: str) -> str:
    return name_or_arn.rpartition(_BEFORE_NAME)[2]


def group_arns(group: object, grants: Grants) -> GroupArns:
    """`group` is a ModelPackageGroupName as a step has it: a name, an ARN or an expression."""
    text = grants.declarations.known_text(group).text
    name = group_name(text)
    # A parameter's other values must work too, and a token's letter case is not known.
    if not isinstance(group, str) or is_unresolved(name):
        name = "*"
    homes = []
    if _BEFORE_NAME in text:  # An ARN may be in another account.
        homes.append(text.partition(_BEFORE_NAME)[0])
    if not homes or not isinstance(group, str):
        homes.append(grants.account.arn("sagemaker", "").removesuffix(":"))
    # SageMaker lowers the name in some ARNs and not in others, and IAM minds the case.
    spellings = dict.fromkeys([name, name.lower()])
    return GroupArns(
        [f"{home}:model-package-group/{spelling}" for home in homes for spelling in spellings],
        [f"{home}:model-package/{spelling}/*" for home in homes for spelling in spellings],
    )
