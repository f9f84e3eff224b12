"""Rules on a training job."""

from sagekeel.nested import merged

from .valid_steps import (
    FUNCTION,
    GPU,
    IMAGE,
    KMEANS,
    METRICS,
    PLAN,
    REGISTRY,
    S3,
    VPC,
    XGBOOST,
    training,
)

GROUPS = [{"InstanceType": GPU, "InstanceCount": 1, "InstanceGroupName": "a"}]
RULE = {"RuleConfigurationName": "r", "RuleEvaluatorImage": IMAGE}
SERVERLESS_JOB = {
    "BaseModelArn": "arn:aws:sagemaker:us-east-1:aws:hub-content/SageMakerPublicHub/Model/m/1.0.0",
    "JobType": "FineTuning",
}
NCCL = {"NcclMetrics": {"MetricLevel": "ENABLED"}}
PRIVATE = {"TrainingRepositoryAccessMode": "Vpc"}
LOGIN = {"TrainingRepositoryCredentialsProviderArn": FUNCTION}
MANIFEST = {"DataSource": {"S3DataSource": {"S3DataType": "ManifestFile"}}}


def algorithm(**changes):
    return training(AlgorithmSpecification=changes)


def resources(**changes):
    return training(ResourceConfig=changes)


def spot(wait=3600, **changes):
    stopping = {"MaxWaitTimeInSeconds": wait}
    return training(EnableManagedSpotTraining=True, StoppingCondition=stopping, **changes)


def preferring(*preferences, **changes):
    """A ResourceConfig's changes that put these preferences in place of its one type."""
    entries = [{"InstanceType": GPU} | preference for preference in preferences or [{}]]
    return {"InstanceType": None, "InstancePreferences": entries, **changes}


def channels(*changes):
    listed = [
        merged({"ChannelName": f"c{index}", "DataSource": {"S3DataSource": S3}}, change)
        for index, change in enumerate(changes)
    ]
    return training(InputDataConfig=listed)


def serverless(**changes):
    return training(ResourceConfig=None, ServerlessJobConfig=SERVERLESS_JOB | changes)


BROKEN = [
    ("an image or an algorithm, not both", "SK260", algorithm(AlgorithmName="a")),
    ("an image or an algorithm", "SK261", algorithm(TrainingImage=None)),
    ("a training image is in ECR", "SK264", algorithm(TrainingImage="public.ecr.aws/a/b:1")),
    ("a placeholder image", "SK265", algorithm(TrainingImage="example.com/trainer:1")),
    ("a private registry needs a VPC", "SK261", algorithm(TrainingImageConfig=PRIVATE)),
    (
        "a registry login needs Vpc access",
        "SK260",
        algorithm(
            TrainingImageConfig={
                "TrainingRepositoryAccessMode": "Platform",
                "TrainingRepositoryAuthConfig": LOGIN,
            }
        ),
    ),
    (
        "no metrics on a built-in algorithm",
        "SK267",
        algorithm(TrainingImage=XGBOOST, MetricDefinitions=METRICS),
    ),
    (
        "metrics on what may be a built-in",
        "SK269",
        algorithm(TrainingImage=f"{REGISTRY}/knn:1", MetricDefinitions=METRICS),
    ),
    (
        "a short wait without checkpoints",
        "SK267",
        spot(3601, AlgorithmSpecification={"TrainingImage": KMEANS}),
    ),
    ("an empty training argument", "SK269", algorithm(ContainerArguments=[""])),
    ("a type or groups", "SK260", resources(InstanceGroups=GROUPS)),
    ("a type or preferences", "SK260", resources(InstancePreferences=[{"InstanceType": GPU}])),
    ("some instance type", "SK261", resources(InstanceType=None)),
    ("at least one instance", "SK263", resources(InstanceCount=0)),
    ("a volume where there is no disk", "SK261", resources(VolumeSizeInGB=None)),
    ("no volume key on local storage", "SK266", resources(**preferring(VolumeKmsKeyId="k"))),
    ("the selected type is read-only", "SK260", resources(SelectedInstanceType=GPU)),
    ("the selected count is read-only", "SK260", resources(SelectedInstanceCount=1)),
    ("preferred types differ", "SK262", resources(**preferring({}, {}))),
    ("a count in one place only", "SK260", resources(**preferring({"InstanceCount": 2}))),
    ("a count in some place", "SK261", resources(**preferring(InstanceCount=None))),
    (
        "preferences or placement",
        "SK260",
        resources(**preferring(InstancePlacementConfig={"EnableMultipleJobs": True})),
    ),
    ("preferences or spot", "SK260", spot(ResourceConfig=preferring())),
    (
        "a plan in one place only",
        "SK260",
        resources(**preferring({"TrainingPlanArns": [PLAN]}, TrainingPlanArn=PLAN)),
    ),
    ("a warm pool or spot", "SK260", spot(ResourceConfig={"KeepAlivePeriodInSeconds": 60})),
    (
        "a warm pool or groups",
        "SK260",
        resources(InstanceType=None, InstanceGroups=GROUPS, KeepAlivePeriodInSeconds=60),
    ),
    (
        "at most 28 days",
        "SK263",
        training(StoppingCondition={"MaxRuntimeInSeconds": 28 * 86_400 + 1}),
    ),
    ("spot needs a wait", "SK261", spot(None)),
    ("a wait needs spot", "SK260", training(StoppingCondition={"MaxWaitTimeInSeconds": 3600})),
    ("the wait covers the runtime", "SK263", spot(3599)),
    (
        "only accelerated jobs wait",
        "SK269",
        training(StoppingCondition={"MaxPendingTimeInSeconds": 7200}),
    ),
    ("channel names differ", "SK262", channels({}, {"ChannelName": "c0"})),
    ("Pipe or FastFile", "SK260", channels({"InputMode": "Pipe"}, {"InputMode": "FastFile"})),
    (
        "an augmented manifest may need Pipe",
        "SK269",
        channels({"DataSource": {"S3DataSource": {"S3DataType": "AugmentedManifestFile"}}}),
    ),
    ("a channel's Gzip needs Pipe", "SK269", channels({"CompressionType": "Gzip"})),
    (
        "a licence is accepted",
        "SK263",
        channels({"DataSource": {"S3DataSource": {"ModelAccessConfig": {"AcceptEula": False}}}}),
    ),
    (
        "no key on S3 Express",
        "SK260",
        training(OutputDataConfig={"S3OutputPath": "s3://a--use1-az4--x-s3/b", "KmsKeyId": "k"}),
    ),
    (
        "debugger rule names differ",
        "SK262",
        training(DebugRuleConfigurations=[RULE], ProfilerRuleConfigurations=[RULE]),
    ),
    (
        "collection names differ",
        "SK262",
        training(
            DebugHookConfig={
                "S3OutputPath": "s3://a/b",
                "CollectionConfigurations": [{"CollectionName": "c"}] * 2,
            }
        ),
    ),
    ("no volume on a serverless job", "SK260", training(ServerlessJobConfig=SERVERLESS_JOB)),
    ("an evaluation has a type", "SK261", serverless(JobType="Evaluation")),
    (
        "no detailed metrics on a built-in",
        "SK260",
        training(
            DetailedObservabilityConfig=NCCL,
            ResourceConfig={"InstanceType": GPU},
            AlgorithmSpecification={"TrainingImage": KMEANS},
        ),
    ),
    ("GPU metrics need GPUs", "SK260", training(DetailedObservabilityConfig=NCCL)),
    (
        "one NCCL profiler",
        "SK260",
        training(
            DetailedObservabilityConfig=NCCL,
            ResourceConfig={"InstanceType": GPU},
            Environment={"NCCL_PROFILER_PLUGIN": "p"},
        ),
    ),
    ("a sequence is at most 1024K", "SK263", serverless(SequenceLength="1025K")),
    ("FastFile reads a prefix", "SK260", channels(MANIFEST | {"InputMode": "FastFile"})),
    ("a training volume fits the disks", "SK269", resources(InstanceType=GPU, VolumeSizeInGB=251)),
    (
        "a channel's prefix is no pattern",
        "SK269",
        channels({"DataSource": {"S3DataSource": {"S3Uri": "s3://data/*.csv"}}}),
    ),
    (
        "a metric captures its value",
        "SK269",
        algorithm(MetricDefinitions=[{"Name": "loss", "Regex": "loss=[0-9.]+"}]),
    ),
]
VALID = [
    [spot(7200, AlgorithmSpecification={"TrainingImage": XGBOOST})],
    [spot(3600, AlgorithmSpecification={"TrainingImage": KMEANS})],
    [resources(**preferring({"InstanceCount": 2}, InstanceCount=None))],
    [resources(InstanceType=GPU, VolumeSizeInGB=None, KeepAlivePeriodInSeconds=60)],
    [resources(InstanceType="ml.p3.2xlarge", VolumeKmsKeyId="k")],
    [
        training(
            AlgorithmSpecification={"TrainingImage": "a.test/b", "TrainingImageConfig": PRIVATE},
            VpcConfig=VPC,
        )
    ],
    [algorithm(TrainingImage="${Token[Registry]}/jobs:1")],
    [algorithm(TrainingImage="444455556666.dkr.ecr.cn-north-1.amazonaws.com.cn/a@sha256:0")],
    [
        training(
            EnableManagedSpotTraining="${Token[Spot]}",
            StoppingCondition={"MaxWaitTimeInSeconds": 3600},
        )
    ],
    [training(EnableManagedSpotTraining=True, StoppingCondition="${Token[Limits]}")],
    [serverless(SequenceLength="1024K")],
    [channels(MANIFEST)],
    [resources(InstanceType=GPU, VolumeSizeInGB=250)],
]
