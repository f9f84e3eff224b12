"""Callback: sends the step's Arguments to a queue, and waits for the consumer's answer."""

from typing import Any

from sagekeel.pipeline.step_type import Json, StepReport
from sagekeel.pipeline.step_types._output_step import OutputStepType, reported_outputs
lazy from sagekeel.permissions.account import Account
lazy from sagekeel.permissions.grants import Grants


class Callback(OutputStepType):
    keys = ("SqsQueueUrl", "OutputParameters")
    required_keys = ("SqsQueueUrl",)
    why_not_simulated = "nobody answered the callback"

    def answer_queue(self, step: Json) -> str | None:
        return step.get("SqsQueueUrl")

    def metadata(self, report: StepReport) -> dict[str, Any]:
        details = {
            "CallbackToken": report.callback_token,
            "SqsQueueUrl": report.step["SqsQueueUrl"],
            "OutputParameters": reported_outputs(report),
        }
        return {self.name: details}

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        pipeline = grants.pipeline
        url = grants.text_or_gap(pipeline, name, "its queue", step.get("SqsQueueUrl"))
        if not url:
            return
        if arn := grants.queue_arns.get(url) or _queue_arn(url, grants.account):
            pipeline.allow(["sqs:SendMessage"], [arn])
        if url in grants.key_arns:
            pipeline.allow(["kms:Decrypt", "kms:GenerateDataKey*"], [grants.key_arns[url]])


def _queue_arn(url: str, account: Account) -> str | None:
    """A queue's URL is https://HOST/ACCOUNT/NAME."""
    if url.count("/") != 4 and "${" not in url:
        return None
    owner = account.select_part(url, "/", 3)
    name = account.select_part(url, "/", 4)
    return f"arn:{account.partition}:sqs:*:{owner}:{name}"


STEP_TYPE = Callback("Callback")
