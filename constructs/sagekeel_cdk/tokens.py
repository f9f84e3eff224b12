"""JSON that holds CDK tokens.

CDK's own `to_json_string` turns 1.0 into 1, drops nulls, needs a Lambda function for a list, and
lets a quote in a deploy-time value break the document. So the text is written here, and CDK only
fills in the tokens.
"""

import json
import re
from collections import Counter
from functools import cached_property
from typing import Any

import jsii
from aws_cdk import CfnParameter, Fn, IStableStringProducer, Lazy, Stack, Token, Tokenization
from constructs import Construct

from sagekeel_cdk.image_accounts import MAPPING_PREFIX

# A string token, a number token, or a whole list that is one token, as each looks in compact JSON.
_TOKEN = re.compile(r'\$\{Token\[[\w:.-]+\]\}|-1\.\d{10,16}e\+289|\["#\{Token\[[\w:.-]+\]\}"\]')
_IDENTIFIER_ATTRIBUTE = re.compile(r"(Arn|Name|Id|Url|Uri)$")
_DYNAMIC_REFERENCE = "{{resolve:"
_ITEM_BREAK = "<sagekeel-item>"
_INDENT = 8


@jsii.implements(IStableStringProducer)
class TokenJson:
    """A document of plain JSON values and tokens. What JSON cannot hold raises ValueError."""

    def __init__(self, scope: Construct, data: Any) -> None:
        # Stack.of is a call into Node, even for a stack.
        self._stack = scope if isinstance(scope, Stack) else Stack.of(scope)
        self._text = _dumps(data)

    def text(self) -> str:
        """The document as a template's string: valid JSON, whatever the tokens turn out to be."""
        return Lazy.string(self)

    def known(self) -> Any:
        """The document for rules to check, during synth. Only deploy-time values are tokens."""
        known = {
            token: _literal(value) for token, value in self._values.items() if _is_known(value)
        }
        return json.loads(_TOKEN.sub(lambda match: known.get(match[0], match[0]), self._text))

    def template_size(self) -> int:
        """About how many bytes the text takes in a template."""
        size = len(json.dumps(self._text))
        for token, uses in Counter(_TOKEN.findall(self._text)).items():
            # CDK gives each part of a join several indented lines.
            intrinsic = json.dumps(self._values[token], indent=1)
            lines = intrinsic.count("\n") + 3
            size += uses * (len(intrinsic) - len(token) + _INDENT * lines)
        return size

    def produce(self) -> str:
        """CDK calls this once, during synth."""
        texts = {token: _fragment(token, value) for token, value in self._values.items()}
        first, *rest = re.split(f"({_TOKEN.pattern})", self._text)
        parts = [first]
        for token, after in zip(rest[::2], rest[1::2], strict=True):
            if isinstance(self._values[token], dict):
                parts += [texts[token], after]
            else:
                parts[-1] += texts[token] + after
        if len(parts) == 1:
            return parts[0]
        # CDK would write this join itself, but in a time that is quadratic in the tokens.
        return Token.as_string({"Fn::Join": ["", parts]})

    @cached_property
    def _values(self) -> dict[str, Any]:
        """What each distinct token resolves to, from one call into Node."""
        tokens = list(dict.fromkeys(_TOKEN.findall(self._text)))
        if not tokens:
            return {}
        values = self._stack.resolve(
            [{"value": token if token[0] == "$" else json.loads(token)} for token in tokens]
        )
        return {token: entry.get("value") for token, entry in zip(tokens, values, strict=True)}


def _dumps(data: Any) -> str:
    # ASCII, because CloudFormation mangles other characters.
    text = json.dumps(data, separators=(",", ":"), allow_nan=False, default=as_token)
    # CloudFormation would also act on plain text that looks like a dynamic reference.
    return text.replace(_DYNAMIC_REFERENCE, r"{\u007bresolve:")


def as_token(value: object) -> str:
    """CDK's IResolvable as a string token. Any other object raises ValueError."""
    if hasattr(value, "creation_stack"):
        return Token.as_string(value)
    fix = "text, a number, a list, a mapping or a token"
    if hasattr(value, "to_seconds"):
        fix = "its to_seconds()"
    raise ValueError(
        f"A value of type {type(value).__name__} cannot be written as JSON; give {fix}."
    )


def _is_known(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_known, value))
    return not isinstance(value, dict) and _DYNAMIC_REFERENCE not in str(value)


def _literal(value: Any) -> str:
    """A known value as it stands in the text. A string's quotes are already there."""
    if value is None or isinstance(value, str):
        return _dumps(value or "")[1:-1]
    return _dumps(value)


def _fragment(token: str, value: Any) -> str:
    """What stands in the text for one token. It is kept, so that CDK sees cross-stack uses."""
    if _is_known(value):
        return _literal(value)
    if token[0] == "-":  # A number.
        return token
    if token[0] == "$":  # A string. What is left is a list.
        return token if _is_identifier(value, token) else json_escaped(token)
    items = json_escaped(Fn.join(_ITEM_BREAK, json.loads(token)))
    return '["' + Fn.join('","', Fn.split(_ITEM_BREAK, items)) + '"]'


def _is_identifier(value: Any, token: str) -> bool:
    """Whether an intrinsic gives a name or an ARN of AWS's making, which never needs escaping."""
    match value:
        case str():
            return _literal(value) == value or value.startswith(_DYNAMIC_REFERENCE)
        case {"Ref": str(name)}:
            return name.startswith("AWS::") or _refers_to_resource(token)
        case {"Fn::GetAtt": [_, str(attribute)]}:
            return bool(_IDENTIFIER_ATTRIBUTE.search(attribute))
        case {"Fn::FindInMap": [str(mapping), *_]}:
            return mapping.startswith(MAPPING_PREFIX)
        case {"Fn::Sub": str(template)}:
            return _literal(template) == template and "${" not in template.replace("${AWS::", "")
        case {"Fn::Select": [_, {"Fn::Split": [_, whole]}]}:
            return _is_identifier(whole, token)
        case {"Fn::Join": [delimiter, list(parts)]}:
            return all(_is_identifier(part, token) for part in (delimiter, *parts))
    return False


def _refers_to_resource(token: str) -> bool:
    target = getattr(Tokenization.reverse_complete_string(token), "target", None)
    return target is not None and not isinstance(target, CfnParameter)


def json_escaped(token: str) -> str:
    """Text with tokens in it, escaped at deploy time to stand inside a JSON string.

    CloudFormation has no replace function, but a split and a join make one.
    """
    for character in '\\"\n\r\t':
        token = Fn.join(_literal(character), Fn.split(character, token))
    return token
