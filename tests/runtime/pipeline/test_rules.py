"""The rules across fields. Each row changes a valid step so that it breaks exactly one rule."""

import copy

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sagekeel.lint.pipeline import check_pipeline
from sagekeel.lint.pipeline.template import resource_problems
from sagekeel.nested import merged, plain
from sagekeel.permissions.account import Account
from sagekeel.permissions.required import required_permissions
from sagekeel.pipeline.step_types import step_type

ROLE = "arn:aws:iam::123456789012:role/jobs"
REGISTRY = "123456789012.dkr.ecr.us-east-1.amazonaws.com"
IMAGE = f"{REGISTRY}/jobs:1"
KMEANS = "382416733822.dkr.ecr.us-east-1.amazonaws.com/kmeans:1"
XGBOOST = "683313688378.dkr.ecr.us-east-1.amazonaws.com/sagemaker-xgboost:1.7-1"
FUNCTION = "arn:aws:lambda:us-east-1:123456789012:function:f"
PLAN = "arn:aws:sagemaker:us-east-1:123456789012:training-plan/p"
VPC = {"Subnets": ["subnet-1"], "SecurityGroupIds": ["sg-1"]}
CLUSTER = {"InstanceType": "ml.m5.xlarge", "InstanceCount": 1, "VolumeSizeInGB": 30}
GPU = "ml.g5.xlarge"
METRICS = [{"Name": "loss", "Regex": "loss=(.*)"}]
S3 = {"S3Uri": "s3://data/in/", "S3DataType": "S3Prefix"}
MODEL_SOURCE = {"S3DataSource": S3 | {"CompressionType": "None"}}
MODEL_NAME = {"Get": "Steps.Model.ModelName"}
OBJECTIVE = {"Type": "Minimize", "MetricName": "loss"}
CACHE = {"Enabled": True, "ExpireAfter": "P1D"}

JOB = {
    "RoleArn": ROLE,
    "AlgorithmSpecification": {"TrainingImage": IMAGE, "TrainingInputMode": "File"},
    "ResourceConfig": CLUSTER,
    "OutputDataConfig": {"S3OutputPath": "s3://data/out"},
    "StoppingCondition": {"MaxRuntimeInSeconds": 3600},
}
TRIAL = merged(JOB, {"AlgorithmSpecification": {"MetricDefinitions": METRICS}})
PROCESSING = {
    "RoleArn": ROLE,
    "AppSpecification": {"ImageUri": IMAGE},
    "ProcessingResources": {"ClusterConfig": CLUSTER},
}
VARIANT = {"VariantName": "a", "ModelName": "m", "InstanceType": "ml.m5.large"}
TABLE = {"DataSource": {"S3DataSource": S3}, "TargetAttributeName": "y"}
REQUESTS = {
    "Training": JOB,
    "Processing": PROCESSING,
    "QualityCheck": PROCESSING,
    "ClarifyCheck": PROCESSING,
    "Transform": {
        "ModelName": "m",
        "TransformInput": {"DataSource": {"S3DataSource": S3}},
        "TransformOutput": {"S3OutputPath": "s3://data/out"},
        "TransformResources": {"InstanceType": "ml.m5.large", "InstanceCount": 1},
    },
    "Tuning": {
        "HyperParameterTuningJobConfig": {
            "Strategy": "Bayesian",
            "HyperParameterTuningJobObjective": OBJECTIVE,
            "ResourceLimits": {"MaxNumberOfTrainingJobs": 4, "MaxParallelTrainingJobs": 2},
        },
        "TrainingJobDefinition": TRIAL,
    },
    "AutoML": {
        "RoleArn": ROLE,
        "InputDataConfig": [TABLE],
        "OutputDataConfig": {"S3OutputPath": "s3://data/out"},
        "AutoMLJobConfig": {"Mode": "ENSEMBLING"},
    },
    "Model": {"ExecutionRoleArn": ROLE, "PrimaryContainer": {"Image": IMAGE}},
    "RegisterModel": {
        "ModelPackageGroupName": "g",
        "InferenceSpecification": {"Containers": [{"Image": IMAGE}]},
    },
    "EndpointConfig": {"ProductionVariants": [VARIANT]},
    "Endpoint": {"EndpointConfigName": "c"},
    "EMR": {"ClusterId": "j-1"},
    "Lambda": {"rows": 1},
}
KEYS = {
    "QualityCheck": {"CheckType": "DATA_QUALITY", "ModelPackageGroupName": "g"},
    "ClarifyCheck": {"CheckType": "MODEL_BIAS", "ModelPackageGroupName": "g", "ModelName": "m"},
    "Lambda": {"FunctionArn": FUNCTION},
}


def step(kind, keys=None, **changes):
    """A valid step, with `changes` merged into its request and `keys` beside it. None removes."""
    valid = {"Name": kind, "Type": kind, "Arguments": REQUESTS[kind], **KEYS.get(kind, {})}
    return plain(merged(valid, {"Arguments": changes, **(keys or {})}))


def training(**changes):
    return step("Training", **changes)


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


def inputs(*changes, **more):
    listed = []
    for index, change in enumerate(changes):
        source = S3 | {"LocalPath": f"/opt/ml/processing/{index}"}
        listed.append(merged({"InputName": f"in{index}", "S3Input": source}, change))
    return step("Processing", ProcessingInputs=listed, **more)


def outputs(**change):
    target = {"S3Uri": "s3://a/b", "LocalPath": "/opt/ml/processing/o", "S3UploadMode": "EndOfJob"}
    return {"Outputs": [merged({"OutputName": "out", "S3Output": target}, change)]}


def cluster(**changes):
    return step("Processing", ProcessingResources={"ClusterConfig": changes})


def tuning(job=None, **config):
    return step("Tuning", HyperParameterTuningJobConfig=config, TrainingJobDefinition=job or {})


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
    jobs[1] = merged(jobs[1], second or {})
    return step("Tuning", TrainingJobDefinition=None, TrainingJobDefinitions=jobs, **changes)


def auto_ml(**config):
    return step("AutoML", AutoMLJobConfig=config)


def container(**changes):
    return step("Model", PrimaryContainer=changes)


def containers(*changes):
    listed = [{"Image": IMAGE} | change for change in changes]
    return step("Model", PrimaryContainer=None, Containers=listed)


def variant(request=None, **changes):
    return step("EndpointConfig", ProductionVariants=[VARIANT | changes], **request or {})


def explainer(baseline, **more):
    config = {"ShapConfig": {"ShapBaselineConfig": baseline}, **more}
    return step("EndpointConfig", ExplainerConfig={"ClarifyExplainerConfig": config})


def blue_green(policy=None, deployment=None, **routing):
    routing = {"Type": "CANARY", "WaitIntervalInSeconds": 600, **routing}
    update = {"TrafficRoutingConfiguration": routing, **(policy or {})}
    return step(
        "Endpoint", DeploymentConfig={"BlueGreenUpdatePolicy": update, **(deployment or {})}
    )


def percent(value):
    return {"Type": "CAPACITY_PERCENT", "Value": value}


def rolling(value):
    return {"RollingUpdatePolicy": {"MaximumBatchSize": percent(value), "WaitIntervalInSeconds": 0}}


def variables(count, length=1):
    return {f"V{number}": "x" * length for number in range(count)}


TAG = {"Key": "team", "Value": "a"}
GROUPS = [{"InstanceType": GPU, "InstanceCount": 1, "InstanceGroupName": "a"}]
RULE = {"RuleConfigurationName": "r", "RuleEvaluatorImage": IMAGE}
SERVERLESS_JOB = {
    "BaseModelArn": "arn:aws:sagemaker:us-east-1:aws:hub-content/SageMakerPublicHub/Model/m/1.0.0",
    "JobType": "FineTuning",
}
NCCL = {"NcclMetrics": {"MetricLevel": "ENABLED"}}
PRIVATE = {"TrainingRepositoryAccessMode": "Vpc"}
LOGIN = {"TrainingRepositoryCredentialsProviderArn": FUNCTION}
SERVERLESS = {"MemorySizeInMB": 1024, "MaxConcurrency": 2}
CROSS_REGION = {"MaxInvocationsPerSecondPerInstance": 1, "MaxCrossRegionPercentPerEndpoint": 1}
TRACING = {"EnableTracing": True, "InitialSamplingPercentage": 1}
PARENT = {
    "ParentHyperParameterTuningJobs": [{"HyperParameterTuningJobName": "p"}],
    "WarmStartType": "TransferLearning",
}
EXTRA_SPECIFICATION = {"Name": "a", "Containers": [{"Image": IMAGE}]}

# Each rule: its name, its code, and the step (or steps) that break it.
BROKEN = [
    ("tag keys differ", "SK262", training(Tags=[TAG, TAG])),
    # Training.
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
        "an augmented manifest needs Pipe",
        "SK260",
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
    (
        "an evaluation has a type",
        "SK261",
        training(
            ResourceConfig=None, ServerlessJobConfig=SERVERLESS_JOB | {"JobType": "Evaluation"}
        ),
    ),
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
    # Processing.
    (
        "input and output names differ",
        "SK262",
        inputs({}, ProcessingOutputConfig=outputs(OutputName="in0")),
    ),
    ("local paths differ", "SK262", inputs({}, {"S3Input": {"LocalPath": "/opt/ml/processing/0"}})),
    ("an input has a local path", "SK261", inputs({"S3Input": {"LocalPath": None}})),
    (
        "an input's path is under processing",
        "SK263",
        inputs({"S3Input": {"LocalPath": "/opt/ml/processing2"}}),
    ),
    (
        "an output's path is under processing",
        "SK263",
        inputs(ProcessingOutputConfig=outputs(S3Output={"LocalPath": "/out"})),
    ),
    ("an input has one source", "SK261", inputs({"S3Input": None})),
    (
        "a dataset has one query",
        "SK261",
        inputs({"S3Input": None, "DatasetDefinition": {"LocalPath": "/opt/ml/processing/d"}}),
    ),
    ("an input's Gzip needs Pipe", "SK260", inputs({"S3Input": {"S3CompressionType": "Gzip"}})),
    ("an output has one target", "SK261", inputs(ProcessingOutputConfig=outputs(S3Output=None))),
    (
        "a feature store output is AppManaged",
        "SK260",
        inputs(
            ProcessingOutputConfig=outputs(
                S3Output=None, FeatureStoreOutput={"FeatureGroupName": "f"}
            )
        ),
    ),
    (
        "a processing type or preferences",
        "SK260",
        cluster(InstancePreferences=[{"InstanceType": GPU}]),
    ),
    (
        "no processing volume key on local storage",
        "SK266",
        cluster(InstanceType=GPU, VolumeKmsKeyId="k"),
    ),
    (
        "a processing image is in ECR",
        "SK264",
        step("Processing", AppSpecification={"ImageUri": "python:3"}),
    ),
    (
        "no empty processing argument",
        "SK263",
        step("Processing", AppSpecification={"ContainerEntrypoint": ["sh", ""]}),
    ),
    # Transform.
    ("at most 100 MB a request", "SK263", step("Transform", MaxPayloadInMB=101)),
    (
        "at most 100 MB in flight",
        "SK263",
        step("Transform", MaxPayloadInMB=26, MaxConcurrentTransforms=4),
    ),
    (
        "at most 100 instances",
        "SK263",
        step("Transform", TransformResources={"InstanceCount": 101}),
    ),
    (
        "no transform volume key on local storage",
        "SK266",
        step("Transform", TransformResources={"InstanceType": GPU, "VolumeKmsKeyId": "k"}),
    ),
    ("batching needs splitting", "SK269", step("Transform", BatchStrategy="MultiRecord")),
    (
        "a transform loads an archive",
        "SK260",
        container(ModelDataSource=MODEL_SOURCE),
        step("Transform", ModelName=MODEL_NAME),
    ),
    # Tuning.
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
        tuning(Strategy="Hyperband", TrainingJobEarlyStoppingType="Auto"),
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
    (
        "at most 48 variables in all",
        "SK263",
        step(
            "Tuning",
            TrainingJobDefinition=None,
            TrainingJobDefinitions=[
                TRIAL
                | {
                    "DefinitionName": name,
                    "TuningObjective": OBJECTIVE,
                    "Environment": variables(25),
                }
                for name in "ab"
            ],
        ),
    ),
    # AutoML.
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
    # Models.
    ("one container or several", "SK260", step("Model", Containers=[{"Image": IMAGE}])),
    ("host names on all or none", "SK261", containers({"ContainerHostname": "a"}, {})),
    (
        "host names differ",
        "SK262",
        containers({"ContainerHostname": "a"}, {"ContainerHostname": "a"}),
    ),
    ("a model's image is in ECR", "SK264", container(Image="vllm/vllm-openai")),
    (
        "a model's private registry needs a VPC",
        "SK261",
        container(ImageConfig={"RepositoryAccessMode": "Vpc"}),
    ),
    (
        "a model's login needs Vpc access",
        "SK260",
        container(
            ImageConfig={
                "RepositoryAccessMode": "Platform",
                "RepositoryAuthConfig": {"RepositoryCredentialsProviderArn": FUNCTION},
            }
        ),
    ),
    (
        "a URL or a source",
        "SK260",
        container(ModelDataUrl="s3://a/m.tar.gz", ModelDataSource=MODEL_SOURCE),
    ),
    ("a URL is an archive", "SK269", container(ModelDataUrl="s3://a/model/")),
    (
        "several models come from a URL",
        "SK260",
        container(Mode="MultiModel", ModelDataSource=MODEL_SOURCE),
    ),
    ("at most 32 KB of variables", "SK263", container(Environment=variables(33, 1000))),
    ("a group or a name", "SK260", step("RegisterModel", ModelPackageName="n")),
    ("a version has no tags", "SK260", step("RegisterModel", Tags=[TAG])),
    (
        "a package's image is in ECR",
        "SK264",
        step("RegisterModel", InferenceSpecification={"Containers": [{"Image": "a:1"}]}),
    ),
    (
        "specification names differ",
        "SK262",
        step("RegisterModel", AdditionalInferenceSpecifications=[EXTRA_SPECIFICATION] * 2),
    ),
    (
        "a lone package lists its types",
        "SK261",
        step(
            "RegisterModel",
            ModelPackageGroupName=None,
            InferenceSpecification={"SupportedTransformInstanceTypes": ["ml.m5.large"]},
        ),
    ),
    # Endpoints.
    ("variant names differ", "SK262", step("EndpointConfig", ShadowProductionVariants=[VARIANT])),
    (
        "one variant beside a shadow",
        "SK260",
        step(
            "EndpointConfig",
            ShadowProductionVariants=[VARIANT | {"VariantName": name} for name in "bc"],
        ),
    ),
    ("no endpoint volume on local storage", "SK266", variant(InstanceType=GPU, VolumeSizeInGB=30)),
    (
        "provisioned within the maximum",
        "SK263",
        variant(ServerlessConfig=SERVERLESS | {"ProvisionedConcurrency": 3}),
    ),
    (
        "serverless loads an archive",
        "SK260",
        container(ModelDataSource=MODEL_SOURCE),
        variant(ModelName=MODEL_NAME, ServerlessConfig=SERVERLESS),
    ),
    (
        "no cross-region serverless",
        "SK260",
        variant({"CrossRegionTrafficConfig": CROSS_REGION}, ServerlessConfig=SERVERLESS),
    ),
    (
        "prefix routing has its settings",
        "SK261",
        variant(
            RoutingConfig={
                "RoutingStrategy": "PREFIX_AWARE",
                "PrefixAwareRoutingConfig": {"PrefixLength": 1024},
            }
        ),
    ),
    (
        "only prefix routing has them",
        "SK260",
        variant(RoutingConfig={"RoutingStrategy": "RANDOM", "PrefixAwareRoutingConfig": {}}),
    ),
    (
        "no tracing on serverless",
        "SK260",
        variant({"TracingConfig": TRACING}, ServerlessConfig=SERVERLESS),
    ),
    (
        "a tracing key needs a place",
        "SK261",
        variant({"TracingConfig": TRACING | {"KmsKeyId": "k"}}),
    ),
    ("one SHAP baseline", "SK260", explainer({"ShapBaseline": "1", "ShapBaselineUri": "s3://a/b"})),
    (
        "feature types hold text",
        "SK263",
        explainer({"ShapBaseline": "1"}, InferenceConfig={"FeatureTypes": ["numerical"]}),
    ),
    ("one update policy", "SK260", blue_green(deployment=rolling(10))),
    ("a canary is at most half", "SK263", blue_green(CanarySize=percent(51))),
    ("a linear step is a tenth or more", "SK263", blue_green(LinearStepSize=percent(9))),
    ("a rolling batch is 5% or more", "SK263", step("Endpoint", DeploymentConfig=rolling(4))),
    (
        "the time-out covers the waits",
        "SK263",
        blue_green({"MaximumExecutionTimeoutInSeconds": 900, "TerminationWaitInSeconds": 300}),
    ),
    # The steps' own rules.
    ("a check has a baseline", "SK268", step("QualityCheck", {"ModelPackageGroupName": None})),
    (
        "a skipped check registers one",
        "SK268",
        step(
            "QualityCheck",
            {"ModelPackageGroupName": None, "SkipCheck": True, "RegisterNewBaseline": False},
        ),
    ),
    ("a check's type is its own", "SK263", step("ClarifyCheck", {"CheckType": "DATA_QUALITY"})),
    (
        "Clarify reaches its model",
        "SK260",
        step("ClarifyCheck", NetworkConfig={"EnableNetworkIsolation": True}),
    ),
    ("a cluster's id or its config", "SK260", step("EMR", ClusterConfig={"Instances": {}})),
    ("a function takes single values", "SK263", step("Lambda", rows=[1])),
    ("a cache expires", "SK201", step("Training", {"CacheConfig": {"Enabled": True}})),
    ("a model is never cached", "SK270", step("Model", {"CacheConfig": CACHE})),
    (
        "a new model misses the cache",
        "SK270",
        step("Model"),
        step("Transform", {"CacheConfig": CACHE}, ModelName=MODEL_NAME),
    ),
    (
        "an execution's id misses the cache",
        "SK270",
        step(
            "Training",
            {"CacheConfig": CACHE},
            Environment={"RUN": {"Get": "Execution.PipelineExecutionId"}},
        ),
    ),
]
# What lies just inside a rule, or is not known until later.
VALID = [
    *([step(kind)] for kind in REQUESTS),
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
    [inputs({"AppManaged": True, "S3Input": {"LocalPath": None}})],
    [inputs({"S3Input": {"LocalPath": "/stand-in"}})],
    [step("Transform", MaxPayloadInMB=25, MaxConcurrentTransforms=4)],
    [tuning({"AlgorithmSpecification": {"TrainingImage": XGBOOST, "MetricDefinitions": None}})],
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
    [container(Mode="MultiModel", ModelDataUrl="s3://a/models/")],
    [
        step(
            "QualityCheck",
            {"ModelPackageGroupName": None, "SkipCheck": True, "RegisterNewBaseline": True},
        )
    ],
    [
        step(
            "Training",
            {"CacheConfig": CACHE},
            OutputDataConfig={"S3OutputPath": {"Get": "Execution.PipelineExecutionId"}},
        )
    ],
]


def definition_of(steps, parameters=()):
    return {"Version": "2020-12-01", "Parameters": list(parameters), "Steps": list(steps)}


def found_in(steps, parameters=()):
    problems = check_pipeline(definition_of(steps, parameters))
    return [f"{problem.code.id} {problem.message}" for problem in problems]


@pytest.mark.parametrize("row", BROKEN, ids=[name for name, *_ in BROKEN])
def test_a_broken_rule_is_reported_once(row):
    _, code, *steps = row
    found = found_in(steps)
    assert [line[:5] for line in found] == [code], found


@pytest.mark.parametrize("steps", VALID)
def test_what_breaks_no_rule_is_clean(steps):
    assert found_in(steps) == []


def test_a_rule_that_only_a_default_breaks_is_a_warning():
    size = {"Name": "Size", "DefaultValue": GPU}
    train = resources(VolumeKmsKeyId="k")
    train["Arguments"]["ResourceConfig"]["InstanceType"] = {"Get": "Parameters.Size"}
    (found,) = found_in([train], [size])
    assert found.startswith("SK226 Training: With the parameters' defaults, ResourceConfig.Volume")


def test_a_request_sent_alone_gets_the_same_verdict_but_not_the_steps_own_rules():
    (problem,) = step_type("Training").request_problems(spot(1)["Arguments"])
    assert [f"SK263 Training: {problem.message}"] == found_in([spot(1)])
    request = auto_ml(Mode="HYPERPARAMETER_TUNING")["Arguments"]
    assert not list(step_type("AutoML").request_problems(request))


@pytest.mark.parametrize(
    ("mode", "changes"),
    [
        (
            "AUTO",
            {
                "AutoMLJobConfig": {
                    "CandidateGenerationConfig": {
                        "AlgorithmsConfig": [{"AutoMLAlgorithms": ["xgboost"]}]
                    }
                }
            },
        ),
        (
            "HYPERPARAMETER_TUNING",
            {"InputDataConfig": [TABLE | {"SampleWeightAttributeName": "w"}]},
        ),
    ],
)
def test_an_automl_job_outside_a_pipeline_must_fit_its_mode(mode, changes):
    request = merged(auto_ml(Mode=mode)["Arguments"], changes)
    (problem,) = step_type("AutoML").request_problems(request)
    assert problem.code.id == "SK260"


def test_a_step_that_waits_for_both_branches_through_other_steps_is_reported_once(make):
    always = {"Type": "Equals", "LeftValue": 1, "RightValue": 1}
    gate = make.condition(always, [make.training("Full")], [make.training("Quick")])
    after = make.training("After", DependsOn=["Full", "Check"])
    join = make.training("Join", DependsOn=["After", "Quick"])
    last = make.training("Last", DependsOn=["Join"])
    (found,) = found_in([last, join, after, gate])
    assert found.startswith("SK251 Join: It waits for both branches of Check")


PROPERTIES = {
    "PipelineName": "nightly",
    "RoleArn": "${Token[Role.Arn]}",
    "PipelineDefinition": {"PipelineDefinitionBody": "{}"},
    "ParallelismConfiguration": {"MaxParallelExecutionSteps": "2"},
    "Tags": [{"Key": "year", "Value": 2027}],
}


@pytest.mark.parametrize(
    ("changes", "codes"),
    [
        ({}, []),
        ({"RoleArn": None}, ["SK202"]),
        ({"PipelineName": "my pipeline"}, ["SK223"]),
        ({"PipelineDisplayName": "My pipeline"}, ["SK223"]),
        ({"Description": "a"}, ["SK280"]),
        ({"ParallelismConfiguration": {"MaxParallelExecutionSteps": 0}}, ["SK223"]),
        ({"Tags": {"team": "a"}}, ["SK222"]),
        ({"Tags": [TAG, TAG]}, ["SK262"]),
        ({"PipelineDefinition": {"PipelineDefinitionS3Location": {"Bucket": "b"}}}, ["SK260"]),
    ],
)
def test_a_templates_own_properties_are_checked(changes, codes):
    problems = resource_problems(merged(PROPERTIES, changes))
    assert [problem.code.id for problem in problems] == codes


def places(value):
    keys = range(len(value)) if isinstance(value, list) else list(value)
    for key in keys:
        yield value, key
        if isinstance(value[key], dict | list):
            yield from places(value[key])


JUNK = [
    *(None, True, 0, -1, 10**400, float("inf"), float("nan"), "", "nan", "9" * 5000, "${Token[x]}"),
    *([], [None], [[]], [{}], {}, {"a": {}}, {"Get": []}, {"Get": "Steps."}, {"Std:Join": 1}),
    {"Get": "Parameters.Odd"},
    {"Std:Join": {"Values": [[], {}]}},
]


@settings(max_examples=1500)
@given(row=st.sampled_from(BROKEN), junk=st.sampled_from(JUNK), data=st.data())
def test_no_damage_to_a_request_breaks_a_rule_or_the_grants(row, junk, data):
    steps = copy.deepcopy(list(row[2:]))
    holder, key = data.draw(st.sampled_from(list(places(steps))))
    holder[key] = junk
    definition = definition_of(steps, [{"Name": "Odd", "DefaultValue": [{}]}])

    assert all(problem.message for problem in check_pipeline(definition))
    grants = required_permissions(definition, Account("aws", "us-east-1", "123456789012"))
    for policy in (grants.pipeline, *grants.jobs.values()):
        assert all(statement["Resource"] for statement in policy.to_json())
