"""Rules on a tuning job."""

from sagekeel.nested import merged

from .valid_steps import (
    CLUSTER,
    GPU,
    OBJECTIVE,
    TRIAL,
    XGBOOST,
    step,
    variables,
)

PARENT = {
    "ParentHyperParameterTuningJobs": [{"HyperParameterTuningJobName": "p"}],
    "WarmStartType": "TransferLearning",
}


def tuning(job=None, **config):
    return step("Tuning", HyperParameterTuningJobConfig=config, TrainingJobDefinition=job or {})


def built_in(objective):
    job = {"AlgorithmSpecification": {"TrainingImage": XGBOOST, "MetricDefinitions": None}}
    return tuning(job, HyperParameterTuningJobObjective={"MetricName": objective})


def span(low, high, name="x", **more):
    return {"Name": name, "MinValue": low, "MaxValue": high, **more}


def continuous(*spans, **config):
    return tuning(ParameterRanges={"ContinuousParameterRanges": list(spans)}, **config)


def integers(*spans):
    return tuning(ParameterRanges={"IntegerParameterRanges": list(spans)})


def categories(count, **config):
    values = [str(number) for number in range(count)]
    ranges = {"CategoricalParameterRanges": [{"Name": "x", "Values": values}]}
    return tuning(ParameterRanges=ranges, **config)


def two_algorithms(second=None, **changes):
    jobs = [TRIAL | {"DefinitionName": name, "TuningObjective": OBJECTIVE} for name in "ab"]
    jobs[0]["Environment"] = variables(1)
    jobs[1] = merged(jobs[1], second or {})
    return step("Tuning", TrainingJobDefinition=None, TrainingJobDefinitions=jobs, **changes)


def hyperband(epochs, **changes):
    config = {"HyperbandStrategyConfig": {"MaxResource": epochs}}
    return tuning(Strategy="Hyperband", StrategyConfig=config, **changes)


BROKEN = [
    ("some job definition", "SK261", step("Tuning", TrainingJobDefinition=None)),
    ("a trial obeys training's rules", "SK261", tuning({"EnableManagedSpotTraining": True})),
    (
        "a trial's image is in ECR",
        "SK264",
        tuning({"AlgorithmSpecification": {"TrainingImage": "a:1"}}),
    ),
    ("an objective", "SK261", tuning(HyperParameterTuningJobObjective=None)),
    (
        "an own image needs metrics",
        "SK261",
        tuning({"AlgorithmSpecification": {"MetricDefinitions": None}}),
    ),
    (
        "the objective is a metric",
        "SK261",
        tuning(HyperParameterTuningJobObjective={"MetricName": "auc"}),
    ),
    (
        "a search has a number of jobs",
        "SK261",
        tuning(ResourceLimits={"MaxNumberOfTrainingJobs": None}),
    ),
    ("no more at once than in all", "SK269", tuning(ResourceLimits={"MaxParallelTrainingJobs": 5})),
    (
        "only Hyperband has a config",
        "SK260",
        tuning(StrategyConfig={"HyperbandStrategyConfig": {}}),
    ),
    (
        "Hyperband stops by itself",
        "SK260",
        hyperband(10, TrainingJobEarlyStoppingType="Auto"),
    ),
    (
        "at most 30 ranges in all",
        "SK263",
        tuning(
            ParameterRanges={
                "ContinuousParameterRanges": [span("0", "1", f"c{n}") for n in range(30)],
                "IntegerParameterRanges": [span("0", "1")],
            }
        ),
    ),
    ("range names differ", "SK262", continuous(span("0", "1"), span("0", "1"))),
    (
        "tuned or static",
        "SK260",
        continuous(span("0", "1"), job={"StaticHyperParameters": {"x": "1"}}),
    ),
    ("bounds are numbers", "SK263", integers(span("0.5", "9"))),
    ("bounds are in order", "SK263", continuous(span("2", "1"))),
    (
        "a logarithmic range is above 0",
        "SK263",
        continuous(span("0", "1", ScalingType="Logarithmic")),
    ),
    (
        "a reverse logarithmic range is below 1",
        "SK263",
        continuous(span("0.5", "1", ScalingType="ReverseLogarithmic")),
    ),
    ("a grid takes only categories", "SK260", continuous(span("0", "1"), Strategy="Grid")),
    ("a grid runs every combination", "SK263", categories(5, Strategy="Grid")),
    ("enough categories", "SK263", categories(3)),
    ("enough integers", "SK269", integers(span("1", "3"))),
    (
        "instance configs stand alone",
        "SK260",
        tuning(
            {
                "ResourceConfig": None,
                "HyperParameterTuningResourceConfig": {
                    "InstanceConfigs": [CLUSTER],
                    "InstanceCount": 1,
                },
            }
        ),
    ),
    (
        "no trial volume key on local storage",
        "SK266",
        tuning(
            {
                "ResourceConfig": None,
                "HyperParameterTuningResourceConfig": {"InstanceType": GPU, "VolumeKmsKeyId": "k"},
            }
        ),
    ),
    ("definition names differ", "SK262", two_algorithms({"DefinitionName": "a"})),
    ("each of several has a name", "SK261", two_algorithms({"DefinitionName": None})),
    ("each of several has an objective", "SK261", two_algorithms({"TuningObjective": None})),
    ("a warm start for one algorithm", "SK260", two_algorithms(WarmStartConfig=PARENT)),
    (
        "early stopping for one algorithm",
        "SK260",
        two_algorithms(HyperParameterTuningJobConfig={"TrainingJobEarlyStoppingType": "Auto"}),
    ),
    ("at most 48 variables in all", "SK263", two_algorithms({"Environment": variables(48)})),
    ("Hyperband knows its epochs", "SK261", hyperband(None)),
    ("at most 20,000 epochs", "SK263", hyperband(20_001)),
    (
        "a trial's volume fits the disks",
        "SK266",
        tuning(
            {
                "ResourceConfig": None,
                "HyperParameterTuningResourceConfig": {"InstanceType": GPU, "VolumeSizeInGB": 251},
            }
        ),
    ),
    ("a built-in's objective names its channel", "SK269", built_in("auc")),
]
VALID = [
    [built_in("validation:auc")],
    [
        tuning(
            {
                "AlgorithmSpecification": {
                    "TrainingImage": "${Token[Image]}",
                    "MetricDefinitions": None,
                }
            }
        )
    ],
    [categories(4, Strategy="Grid")],
    [integers(span("${Token[Low]}", "2"))],
    [two_algorithms()],
    [hyperband(20_000)],
    [hyperband(None, job={"StaticHyperParameters": {"num_epochs": "9"}})],
]
