"""Plausible values to put in place of tokens, so that a template can be rehearsed."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sagekeel.nested import value_at
from sagekeel.sources.document import StandIn
from sagekeel.sources.json_text import STRING
from sagekeel.tokens import is_unresolved, token_for

ACCOUNT = "123456789012"
REGION = "us-east-1"

_TOKEN = re.compile(r"[$#]\{Token\[([^\]]{0,200})\]\}")
# A token outside quotes in JSON text is a number or a list. It gets CDK's other spelling, #{...}.
_BARE_TOKEN = re.compile(rf"{STRING}|(?P<bare>{_TOKEN.pattern})")
_DYNAMIC_REFERENCE = re.compile(rf"\{{\{{resolve:(?:{_TOKEN.pattern}|[^{{}}])*+\}}\}}")
_PARAMETER_USE = re.compile(r'"(\w+)": \{"Get": "Parameters\.([\w-]+)"')
WORD = "stand-in"
_PSEUDO_PARAMETERS = {
    "AWS::AccountId": ACCOUNT,
    "AWS::Region": REGION,
    "AWS::Partition": "aws",
    "AWS::URLSuffix": "amazonaws.com",
    "AWS::StackName": "stack",
}
_ARNS = {
    "AWS::IAM::Role": f"arn:aws:iam::{ACCOUNT}:role/{{}}",
    "AWS::S3::Bucket": "arn:aws:s3:::{}",
    "AWS::KMS::Key": f"arn:aws:kms:{REGION}:{ACCOUNT}:key/{{}}",
    "AWS::Lambda::Function": f"arn:aws:lambda:{REGION}:{ACCOUNT}:function:{{}}",
    "AWS::SQS::Queue": f"arn:aws:sqs:{REGION}:{ACCOUNT}:{{}}",
}
_QUEUE_URL = f"https://sqs.{REGION}.amazonaws.com/{ACCOUNT}/{{}}"
# What is valid under a key, by how the key ends in lower case and without underscores.
# The last match wins.
_BY_KEY: dict[str, Any] = {
    "^enable.*|enabled|shedlate": True,
    "^max(number|parallel|concurrent|candidates).*": 1,
    "intervalseconds": 1,
    "backoffrate": 2,
    "maxattempts": 5,
    "expireaftermin": 60,
    "exceptiontype": "SageMaker.CAPACITY_ERROR",
    "maxconcurrentrequests": 10,
    "maxqueuesize": 5,
    "overflowstatuscode": 429,
    "queuetimeout": 60,
    "maxbodysize": "100m",
    "path": f"/{WORD}",
    "s3outputpath|s3uri|modeldataurl|s3.*path": f"s3://{WORD}/data",
    "inseconds": 86_400,
    "ingb": 30,
    "port": 8080,
    "cpu|gpu|memory": "1",
    "count|replicas": 1,
    "instancetypes?": "ml.g5.xlarge",
    "image|imageuri": f"{ACCOUNT}.dkr.ecr.{REGION}.amazonaws.com/{WORD}:latest",
    "role|rolearn": _ARNS["AWS::IAM::Role"].format(WORD),
    "functionarn": _ARNS["AWS::Lambda::Function"].format(WORD),
    "queueurl": _QUEUE_URL.format(WORD),
    "region": REGION,
    "expireafter": "P30D",
}
_LISTS = re.compile(
    "(subnets|securitygroupids|instancetypes|exceptiontype|arguments|entrypoint|args|command)$"
)

_MAPS_OF_TEXT = re.compile("(HyperParameters|Environment|labels|annotations|nodeSelector)$")


def quote_bare_tokens(text: str) -> str:
    """JSON text in which a token may stand for a whole value, as valid JSON."""
    if not is_unresolved(text):
        return text
    return _BARE_TOKEN.sub(lambda match: f'"#{match[0][1:]}"' if match["bare"] else match[0], text)


def hide_dynamic_references(text: str) -> str:
    """`text` with a token for each {{resolve:...}}, which CloudFormation looks up."""
    return _DYNAMIC_REFERENCE.sub(
        lambda match: token_for(_TOKEN.sub(r"\1", match[0]).strip("{}")), text
    )


def replace_around_tokens(text: str, old: str, new: str) -> str:
    return re.sub(f"({_TOKEN.pattern})|{re.escape(old)}", lambda match: match[1] or new, text)


def for_kind(kind: str) -> Any:
    """A value of a pipeline parameter's type, or of one of the API's list, map or structure."""
    values = {"Integer": 1, "Float": 1.0, "Boolean": False, "list": [], "map": {}, "structure": {}}
    return values.get(kind, WORD)


def for_parameter(parameter: Mapping[str, Any]) -> Any:
    """What a template parameter is likely to be, or None."""
    if str(parameter.get("Type")).startswith("AWS::SSM::Parameter::Value"):
        return None  # Its default is the name of the value, not the value.
    match parameter:
        case {"Default": value} | {"AllowedValues": [value, *_]}:
            return value
    return None


def for_reference(name: str, resource: Mapping[str, Any], attribute: str = "") -> str | None:
    """What a pseudo parameter, or a resource's Ref or attribute, is likely to be, or None."""
    kind = resource.get("Type")
    if not isinstance(kind, str):
        return _PSEUDO_PARAMETERS.get(name)
    physical = value_at(resource, "Properties", f"{kind.rpartition('::')[2]}Name")
    if not isinstance(physical, str):
        physical = name.lower()[:63]
    if attribute == "Arn" and kind in _ARNS:
        return _ARNS[kind].format(physical)
    if kind == "AWS::SQS::Queue" and attribute in ("", "QueueUrl"):
        return _QUEUE_URL.format(physical)
    if attribute or not kind.startswith("AWS::") or kind == "AWS::SSM::Parameter":
        return None
    return physical


def fill(document: Any, used: dict[str, StandIn]) -> Any:
    """A copy in which each token is replaced by something valid where it stands.

    `used` gains those stand-ins, by name.
    """
    text = json.dumps(document)
    if not is_unresolved(text):
        return document
    first_uses = {name: key for key, name in reversed(_PARAMETER_USE.findall(text))}
    return _Filler(first_uses, used).filled(document, key="")


@dataclass(frozen=True)
class _Filler:
    first_uses: Mapping[str, str]
    """For each pipeline parameter, the key under which it is first read."""
    used: dict[str, StandIn]

    def filled(self, value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [self.filled(item, f"{key}[]") for item in value]
        if isinstance(value, dict):
            return {
                str(self.filled(name, key="")): self._filled_member(value, name, key)
                for name in value
            }
        if not isinstance(value, str) or not is_unresolved(value):
            return value
        if token := _TOKEN.fullmatch(value):
            stand_in = _for_key(key, is_bare=value.startswith("#"))
            self._record(StandIn(token[1], stand_in, key.removesuffix("[]")))
            return stand_in
        for label in _TOKEN.findall(value):
            self._record(StandIn(label, WORD))
        return _TOKEN.sub(WORD, value)

    def _filled_member(self, parent: dict[str, Any], key: str, parent_key: str) -> Any:
        value = parent[key]
        if key == "DefaultValue":  # A parameter's default must suit the place that reads it.
            parameter = str(parent.get("Name"))
            filled = self.filled(value, self.first_uses.get(parameter, parameter))
        elif key == "value":  # An environment variable's value must suit its name.
            filled = self.filled(value, str(parent.get("name")))
        else:
            filled = self.filled(value, key)
        if not is_unresolved(value):
            return filled
        if key == "DefaultValue":
            return _as_type(parent.get("Type"), filled)
        if key in ("value", "Value") or _MAPS_OF_TEXT.search(parent_key):
            return _as_type("String", filled)
        return filled

    def _record(self, stand_in: StandIn) -> None:
        self.used[stand_in.name] = stand_in


def _for_key(key: str, is_bare: bool) -> Any:
    key = key[-100:].lower().replace("_", "")
    is_list = bool(_LISTS.search(key))
    stand_in = 1 if is_bare and not is_list else WORD
    for ending, value in reversed(_BY_KEY.items()):
        if re.search(rf"({ending})(\[\])?$", key):
            stand_in = value
            break
    return [stand_in] if is_list else stand_in


def _as_type(parameter_type: object, value: object) -> object:
    if parameter_type in ("Integer", "Float"):
        return value if type(value) is int else 1
    if parameter_type == "Boolean":
        return True
    return value if isinstance(value, str) else json.dumps(value)


def described(used: Mapping[str, StandIn]) -> list[str]:
    return [str(stand_in) for stand_in in used.values()]
