"""QualityCheck: Model Monitor's check of data or of a model's quality."""

from sagekeel.pipeline.step_types._check_step import CHECK_KEYS, CheckStepType


class QualityCheck(CheckStepType):
    keys = (*CHECK_KEYS, "SuppliedBaselineStatistics")
    check_types = ("DATA_QUALITY", "MODEL_QUALITY")
    baseline_files = frozendict(Statistics="statistics.json", Constraints="constraints.json")


STEP_TYPE = QualityCheck("QualityCheck")
