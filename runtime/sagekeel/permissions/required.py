"""What a definition needs, read from its JSON, so that built and adopted steps are served alike."""

import json
from collections.abc import Mapping
from typing import Any

from sagekeel.nested import mapping_at
from sagekeel.permissions.account import Account
from sagekeel.permissions.grants import Grants
from sagekeel.permissions.uses import Use
from sagekeel.pipeline.definition import declarations_of, own_expressions
from sagekeel.pipeline.step_types import type_of

_EXPERIMENT_OPERATIONS = (
    "AddTags",
    "AssociateTrialComponent",
    "CreateExperiment",
    "CreateTrial",
    "DescribeExperiment",
    "DescribeTrial",
    "DescribeTrialComponent",
)
_EXPERIMENT_ARN_TYPES = ("experiment", "experiment-trial", "experiment-trial-component")


def required_permissions(
    definition: Mapping[str, Any],
    account: Account,
    key_arns: Mapping[str, str] | None = None,
    queue_arns: Mapping[str, str] | None = None,
) -> Grants:
    """What each role needs. Any JSON may be given: lint reports what is malformed.

    Args:
        key_arns: The key of each encrypted bucket and queue, by its name or URL.
        queue_arns: The ARN of each queue that was given as an object, by its URL.
    """
    declarations = declarations_of(definition)
    uses = {name: type_of(step).uses(step) for name, step in declarations.steps.items()}
    grants = Grants(declarations, uses, account, key_arns or {}, queue_arns or {})
    if definition.get("PipelineExperimentConfig"):
        grants.pipeline.allow_on_all(_EXPERIMENT_OPERATIONS, *_EXPERIMENT_ARN_TYPES)
    # Searching the text is far quicker than walking every step in vain.
    reads_json = "Std:JsonGet" in json.dumps(definition, default=repr)
    for name, step in declarations.steps.items():
        if reads_json:
            _allow_json_reads(grants, name, step)
        type_of(step).grant(name, step, grants)
    return grants


def _allow_json_reads(grants: Grants, name: str, step: Mapping[str, Any]) -> None:
    for _, expression in own_expressions(step):
        if lookup := mapping_at(expression, "Std:JsonGet"):
            file = lookup.get("PropertyFile") or lookup.get("S3Uri")
            grants.allow(grants.pipeline, name, Use("read", file))
