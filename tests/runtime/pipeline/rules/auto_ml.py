"""Rules on an AutoML job."""

from sagekeel.nested import merged

from .valid_steps import (
    TABLE,
    step,
)


def auto_ml(**config):
    return step("AutoML", AutoMLJobConfig=config)


BROKEN = [
    ("only ensembling", "SK263", auto_ml(Mode=None)),
    ("a problem type needs an objective", "SK261", step("AutoML", ProblemType="Regression")),
    (
        "an objective needs a problem type",
        "SK261",
        step("AutoML", AutoMLJobObjective={"MetricName": "MSE"}),
    ),
    (
        "channels share their target",
        "SK260",
        step("AutoML", InputDataConfig=[TABLE, TABLE | {"TargetAttributeName": "z"}]),
    ),
    (
        "no augmented manifest",
        "SK263",
        step(
            "AutoML",
            InputDataConfig=[
                merged(
                    TABLE, {"DataSource": {"S3DataSource": {"S3DataType": "AugmentedManifestFile"}}}
                )
            ],
        ),
    ),
    (
        "algorithms fit the mode",
        "SK263",
        auto_ml(CandidateGenerationConfig={"AlgorithmsConfig": [{"AutoMLAlgorithms": ["mlp"]}]}),
    ),
    ("a fraction is below 1", "SK263", auto_ml(DataSplitConfig={"ValidationFraction": 1})),
    (
        "a generated name or a given one",
        "SK260",
        step("AutoML", ModelDeployConfig={"AutoGenerateEndpointName": True, "EndpointName": "e"}),
    ),
    (
        "some endpoint name",
        "SK261",
        step("AutoML", ModelDeployConfig={"AutoGenerateEndpointName": False}),
    ),
]
VALID = [
    [auto_ml(DataSplitConfig={"ValidationFraction": 0.5})],
]
