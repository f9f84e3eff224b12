"""The spec of a JumpStartModel, as of operator 3.2."""

from typing import Annotated, NotRequired, Required, TypedDict

from sagekeel.inference.manifest.kubernetes import NameAndValue
from sagekeel.inference.manifest.serving import (
    NAME,
    NAME_IN_WORDS,
    DeployTime,
    EndpointName,
    InstanceType,
    Serving,
    ServingV1alpha1,
)

_Name = Annotated[str, {"pattern": f"{NAME}$"}, NAME_IN_WORDS]
_RoleArn = Annotated[
    str,
    {
        "pattern": r"^arn:aws[a-z\-]*:iam::\d{12}:role/?[a-zA-Z_0-9+=,.@\-_/]+$",
        "description": "a role's ARN",
    },
    {"minLength": 20, "maxLength": 2048},
]


class Model(TypedDict, total=False):
    modelId: Required[_Name]
    acceptEula: Required[Annotated[bool, {"default": False}]]
    modelHubName: Annotated[_Name, {"default": "SageMakerPublicHub"}]
    modelVersion: Annotated[
        str,
        {"pattern": r"^\d{1,4}.\d{1,4}.\d{1,4}$", "description": "a version such as 2.0.4"},
        {"minLength": 5, "maxLength": 14},
    ]
    gatedModelDownloadRole: _RoleArn
    additionalConfigs: Annotated[list[NameAndValue], {"maxItems": 10}]


class ServerV1alpha1(TypedDict):
    instanceType: InstanceType
    executionRole: NotRequired[_RoleArn]


class Validations(TypedDict, total=False):
    acceleratorPartitionValidation: Annotated[bool, {"default": True}]


class Server(ServerV1alpha1, total=False):
    acceleratorPartitionType: Annotated[str, {"pattern": "^mig-.*$"}]
    validations: Validations


class SageMakerEndpoint(TypedDict, total=False):
    name: Annotated[EndpointName, {"default": ""}]


class _JumpStart(TypedDict, total=False):
    model: Required[Model]
    sageMakerEndpoint: SageMakerEndpoint
    environmentVariables: Annotated[list[NameAndValue], {"maxItems": 100}]


class JumpStartV1alpha1(_JumpStart, ServingV1alpha1):
    server: ServerV1alpha1
    maxDeployTimeInSeconds: NotRequired[DeployTime]


class JumpStart(_JumpStart, Serving):
    server: Server
