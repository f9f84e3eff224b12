"""A valid step of each type, for the tables beside this file to change."""

from sagekeel.lint.pipeline import check_pipeline
from sagekeel.nested import merged, plain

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
    "EMR": {"ClusterId": "j-1", "StepConfig": {"HadoopJarStep": {"Jar": "a.jar"}}},
    "EMRServerless": {"ApplicationId": "a", "JobConfig": {"jobDriver": {}}},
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


def container(**changes):
    return step("Model", PrimaryContainer=changes)


def variables(count, length=1):
    return {f"V{number}": "x" * length for number in range(count)}


TAG = {"Key": "team", "Value": "a"}


def definition_of(steps, parameters=()):
    return {"Version": "2020-12-01", "Parameters": list(parameters), "Steps": list(steps)}


def found_in(steps, parameters=()):
    problems = check_pipeline(definition_of(steps, parameters))
    return [f"{problem.code.id} {problem.message}" for problem in problems]
