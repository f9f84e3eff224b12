"""An unquoted YAML scalar, as kubectl reads it."""

import math
import re

from sagekeel.sources.parsed import ParseError

# kubectl's go-yaml has YAML 1.1's words, but neither its timestamps nor its base-60 numbers.
_MEANINGS = {
    True: ("y", "yes", "on", "true"),
    False: ("n", "no", "off", "false"),
    None: ("", "~", "null"),
}
_WORDS = {
    spelling: meaning
    for meaning, words in _MEANINGS.items()
    for word in words
    for spelling in (word, word.title(), word.upper())
}
_INTEGER = re.compile(
    r"[-+]?(?:0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|(?P<octal>0[0-7]*)|[1-9][0-9]{0,19})"
)
_FLOAT = re.compile(r"[-+]?(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?")
_NOT_FINITE = re.compile(r"[-+]?\.(?:inf|Inf|INF)|\.(?:nan|NaN|NAN)")


def read_scalar(text: str, line: int) -> object:
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in "+-.0123456789":
        return text
    if _NOT_FINITE.fullmatch(text):
        raise ParseError(
            f"{text} has no JSON form, so kubectl refuses it. Quote it, or give a finite number.",
            line,
        )
    digits = text if text.startswith(".") else text.replace("_", "")
    if match := _INTEGER.fullmatch(digits):
        integer = int(digits, base=8 if match["octal"] else 0)
        if -(2**63) <= integer < 2**64:
            return integer
    if _FLOAT.fullmatch(digits) and math.isfinite(number := float(digits)):
        if number.is_integer() and abs(number) < 2**63:
            return int(number)  # Go writes 10.0 as 10.
        return number
    return text
