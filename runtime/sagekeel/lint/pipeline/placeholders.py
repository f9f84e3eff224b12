"""A definition that is still a template, for Terraform's templatefile or for envsubst."""

import re
from collections.abc import Mapping
from typing import Any

from sagekeel.nested import value_at
from sagekeel.pipeline.request_codes import ARGUMENT_CODES, UNFILLED
from sagekeel.pipeline.shape_checks import member_name
from sagekeel.problems import Problem
from sagekeel.tokens import is_unresolved

_PLACEHOLDER = re.compile(r"\$\{[ -z]{1,100}\}")


def blaming_placeholder(problem: Problem, step: Mapping[str, Any]) -> Problem:
    """`problem`, or its real cause if the wrong argument is one such as "${role_arn}"."""
    if problem.code not in ARGUMENT_CODES:
        return problem
    value = value_at(step, *problem.path)
    if not isinstance(value, str) or is_unresolved(value):
        return problem
    placeholder = _PLACEHOLDER.search(value)
    if placeholder is None:
        return problem
    name = member_name(problem.path).removeprefix("Arguments.")
    return UNFILLED.at(
        problem.path,
        f"{name} still holds the placeholder {placeholder[0]}. Fill it in; or, if Terraform does, "
        "lint the plan: terraform show -json PLAN | sagekeel lint -",
    )
