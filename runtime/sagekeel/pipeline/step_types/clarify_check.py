"""ClarifyCheck: Clarify's check of bias or explainability."""

from sagekeel.pipeline.fields import Fields, Problems
from sagekeel.pipeline.request_codes import CONFLICT
from sagekeel.pipeline.step_type import Json
from sagekeel.pipeline.step_types._check_step import CHECK_KEYS, CheckStepType
lazy from sagekeel.permissions.grants import Grants


class ClarifyCheck(CheckStepType):
    keys = (*CHECK_KEYS, "ModelName")
    check_types = ("DATA_BIAS", "MODEL_BIAS", "MODEL_EXPLAINABILITY")
    baseline_files = frozendict(Constraints="analysis.json")
    pipeline_reads_inputs = True

    def step_rules(self, step: Fields) -> Problems:
        yield from super().step_rules(step)
        network = step["Arguments"]["NetworkConfig"]
        if step.has("ModelName") and network.is_on("EnableNetworkIsolation"):
            complaint = "must be off: Clarify calls the model through an endpoint."
            yield network.problem(CONFLICT, "EnableNetworkIsolation", complaint)

    def grant(self, name: str, step: Json, grants: Grants) -> None:
        super().grant(name, step, grants)
        if step.get("ModelName"):  # Clarify asks the model through an endpoint of its own.
            for role in grants.job_roles(name).values():
                grants.allow_temporary_endpoints(role, "sm-clarify-*", "sagemaker-clarify-*")
                role.allow_on_all(["DescribeModel", "ListTags"], "model", "processing-job")


STEP_TYPE = ClarifyCheck("ClarifyCheck")
