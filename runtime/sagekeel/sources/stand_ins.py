"""Plausible values to put in place of tokens, so that a template can be rehearsed."""

import json
import re
from collections.abc import Mapping
from typing import Any

from sagekeel.nested import value_at
from sagekeel.problems import shown
from sagekeel.sources.json_text import STRING
from sagekeel.tokens import is_unresolved, token_for

ACCOUNT, REGION = "123456789012", "us-east-1"

_TOKEN = re.compile(r"[$#]\{Token\[([^\]]{0,200})\]\}")
# A token that stood outside quotes in JSON text is a number or a list. It keeps CDK's other spelling, #{...}.
_BARE_TOKEN = re.compile(rf"{STRING}|(?P<bare>{_TOKEN.pattern})")
_DYNAMIC_REFERENCE = re.compile(rf"\{{\{{resolve:(?:{_TOKEN.pattern}|[^{{}}])*+\}}\}}")
_PARAMETER_USE = re.compile(r'"(\w+)": \{"Get": "Parameters\.([\w-]+)"')
_WORD = "stand-in"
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
# What is valid under a key, by how the key ends, in lower case and without underscores. The last match wins.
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
    "path": f"/{_WORD}",
    "s3outputpath|s3uri|modeldataurl|s3.*path": f"s3://{_WORD}/data",
    "inseconds": 86_400,
    "ingb": 30,
    "port": 8080,
    "cpu|gpu|memory": "1",
    "count|replicas": 1,
    "instancetypes?": "ml.g5.xlarge",
    "image|imageuri": f"{ACCOUNT}.dkr.ecr.{REGION}.amazonaws.com/{_WORD}:latest",
    "role|rolearn": _ARNS["AWS::IAM::Role"].format(_WORD),
    "functionarn": _ARNS["AWS::Lambda::Function"].format(_WORD),
    "queueurl": _QUEUE_URL.format(_WORD),
    "region": REGION,
    "expireafter": "P30D",
}
_LISTS = re.compile(
    "(subnets|securitygroupids|instancetypes|exceptiontype|arguments|entrypoint|args|command)$"
)

_TEXT_VALUES = re.compile("(HyperParameters|Environment|labels|annotations|nodeSelector)$")


def quote_bare_tokens(text: str) -> str:
    """JSON text in which a token may stand for a whole value, as valid JSON."""
    if not is_unresolved(text):
        return text
    return _BARE_TOKEN.sub(lambda match: f'"#{match[0][1:]}"' if match["bare"] else match[0], text)


def hide_dynamic_references(text: str) -> str:
    """`text` with a token for each {{resolve:...}}, which CloudFormation looks up wherever it stands."""
    return _DYNAMIC_REFERENCE.sub(
        lambda match: token_for(_TOKEN.sub(r"\1", match[0]).strip("{}")), text
    )


def replace_around_tokens(text: str, old: str, new: str) -> str:
    return re.sub(f"({_TOKEN.pattern})|{re.escape(old)}", lambda match: match[1] or new, text)


def for_parameter(parameter: Mapping[str, Any]) -> Any:
    """What a template parameter is likely to be, or None."""
    if str(parameter.get("Type")).startswith("AWS::SSM::Parameter::Value"):
        return None  # Its default is the name of the value, not the value.
    match parameter:
        case {"Default": value} | {"AllowedValues": [value, *_]}:
            return value
    return None


def for_reference(name: str, resource: Mapping[str, Any], attribute: str = "") -> str | None:
    """What a pseudo parameter, or a resource's Ref or attribute, is likely to be; None if there is no telling."""
    kind = resource.get("Type")
    if not isinstance(kind, str):
        return _PSEUDO_PARAMETERS.get(name)
    physical = value_at(resource, "Properties", f"{kind.rpartition('::')[2]}Name")
    physical = physical if isinstance(physical, str) else name.lower()[:63]
    if attribute == "Arn" and kind in _ARNS:
        return _ARNS[kind].format(physical)
    if kind == "AWS::SQS::Queue" and attribute in ("", "QueueUrl"):
        return _QUEUE_URL.format(physical)
    return (
        None
        if attribute or not kind.startswith("AWS::") or kind == "AWS::SSM::Parameter"
        else physical
    )


def fill(document: Any, used: dict[str, Any]) -> Any:
    """A copy with each token filled by something valid where it lands. `used` gains what was put where."""
    text = json.dumps(document)
    if not is_unresolved(text):
        return document
    first_use = {name: key for key, name in reversed(_PARAMETER_USE.findall(text))}

    def filled(value: Any, key: str) -> Any:
        if isinstance(value, list):
            return [filled(item, f"{key}[]") for item in value]
        if isinstance(value, dict):
            return filled_object(value, key)
        if not isinstance(value, str) or not is_unresolved(value):
            return value
        if whole := _TOKEN.fullmatch(value):
            guess = _for_key(key, bare=value[0] == "#")
            used[f"{whole[1]} (at {key.removesuffix('[]')})" if key else whole[1]] = guess
            return guess
        used.update(dict.fromkeys(_TOKEN.findall(value), _WORD))
        return _TOKEN.sub(_WORD, value)

    def filled_object(value: dict[str, Any], key: str) -> dict[str, Any]:
        # A parameter's default lands where the parameter is used, and a variable's value is known by its name.
        parameter = str(value.get("Name"))
        lands = {
            "DefaultValue": first_use.get(parameter, parameter),
            "value": str(value.get("name")),
        }
        result = {}
        for name, item in value.items():
            made = filled(item, lands.get(name, name))
            if is_unresolved(item) and name == "DefaultValue":
                made = _as_type(value.get("Type"), made)
            elif is_unresolved(item) and (name in ("value", "Value") or _TEXT_VALUES.search(key)):
                made = _as_type("String", made)
            result[str(filled(name, ""))] = made
        return result

    return filled(document, "")


def _for_key(key: str, bare: bool) -> Any:
    key = key[-100:].lower().replace("_", "")
    matches = (
        value
        for ending, value in reversed(_BY_KEY.items())
        if re.search(rf"({ending})(\[\])?$", key)
    )
    if _LISTS.search(key):
        return [next(matches, _WORD)]
    return next(matches, 1 if bare else _WORD)


def _as_type(parameter_type: object, value: object) -> object:
    if parameter_type in ("Integer", "Float"):
        return value if type(value) is int else 1
    if parameter_type == "Boolean":
        return True
    return value if isinstance(value, str) else json.dumps(value)


def described(used: Mapping[str, Any]) -> tuple[str, ...]:
    return tuple(
        f"{name} is known only at deploy time; {shown(value)} stands in."
        for name, value in used.items()
    )
