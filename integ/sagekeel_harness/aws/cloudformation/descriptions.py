"""Stacks and change sets in the shapes of CloudFormation's answers."""

from typing import Any

from sagekeel_harness.aws.cloudformation.change_sets import ChangeSet
from sagekeel_harness.aws.cloudformation.release import Release
from sagekeel_harness.aws.cloudformation.stack import Stack

# The CDK CLI recognises an empty change set by this text.
_NO_CHANGES = (
    "The submitted information didn't contain changes. "
    "Submit different information to create a change set."
)


def of_stack(stack: Stack) -> dict[str, Any]:
    return {
        **_identity(stack),
        "CreationTime": stack.created,
        "StackStatus": stack.status,
        "StackStatusReason": stack.events[-1].reason if stack.events else None,
        "EnableTerminationProtection": stack.protected,
        "Parameters": of_parameters(stack.release),
        "Tags": [{"Key": key, "Value": value} for key, value in stack.release.tags.items()],
        "Outputs": [
            {"OutputKey": name, "OutputValue": output.value, "ExportName": output.export}
            for name, output in stack.outputs.items()
        ],
    }


def of_events(stack: Stack) -> list[dict[str, Any]]:
    """The newest first."""
    unique = stack.id.rpartition("/")[2]
    events = [
        {
            **_identity(stack),
            "EventId": f"{unique}-{number}",
            "Timestamp": event.time,
            "LogicalResourceId": event.logical_id,
            "PhysicalResourceId": event.physical_id,
            "ResourceType": event.type,
            "ResourceStatus": event.status,
            "ResourceStatusReason": event.reason,
        }
        for number, event in enumerate(stack.events)
    ]
    return events[::-1]


def of_resources(stack: Stack) -> list[dict[str, Any]]:
    completions = {
        event.logical_id: event for event in stack.events if event.status.endswith("_COMPLETE")
    }
    return [
        {
            **_identity(stack),
            "LogicalResourceId": name,
            "PhysicalResourceId": made.ref,
            "ResourceType": made.declared.type,
            "ResourceStatus": completions[name].status,
            "Timestamp": completions[name].time,
            "LastUpdatedTimestamp": completions[name].time,
        }
        for name, made in stack.resources.items()
    ]


def of_change_set(change_set: ChangeSet) -> dict[str, Any]:
    description = {
        **_identity(change_set.stack),
        "ChangeSetId": change_set.id,
        "ChangeSetName": change_set.name,
        "CreationTime": change_set.created,
        "Status": "CREATE_COMPLETE",
        "ExecutionStatus": change_set.execution_status,
    }
    if change_set.is_empty:
        description |= {"Status": "FAILED", "StatusReason": _NO_CHANGES}
    return description


def of_parameters(release: Release) -> list[dict[str, str]]:
    return [
        {"ParameterKey": name, "ParameterValue": value}
        for name, value in release.parameters.items()
    ]


def _identity(stack: Stack) -> dict[str, Any]:
    return {"StackId": stack.id, "StackName": stack.name}
