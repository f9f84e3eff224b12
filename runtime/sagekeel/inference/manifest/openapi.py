"""Turns a typed model into the OpenAPI schema that a CRD holds.

A model is a TypedDict. `Annotated[int, {"minimum": 0}]` adds schema keywords to a type.
"""

from typing import (
    Annotated,
    Any,
    Literal,
    NotRequired,
    Required,
    get_args,
    get_origin,
    is_typeddict,
)

Schema = dict[str, Any]

OPEN = "x-kubernetes-preserve-unknown-fields"
INT_OR_STRING = "x-kubernetes-int-or-string"
LIST_TYPE = "x-kubernetes-list-type"
LIST_KEYS = "x-kubernetes-list-map-keys"

_SCALARS: dict[object, Schema] = {
    str: {"type": "string"},
    bool: {"type": "boolean"},
    int: {"type": "integer", "format": "int32"},
    float: {"type": "number"},
    int | str: {INT_OR_STRING: True},
    Any: {},
    object: {"type": "object", OPEN: True},
}


def schema_of(model: Any) -> Schema:
    origin = get_origin(model)
    arguments = get_args(model)
    if origin is Annotated:
        schema = schema_of(arguments[0])
        for keywords in arguments[1:]:
            schema |= keywords
        return schema
    if origin in (Required, NotRequired):
        return schema_of(arguments[0])
    if origin is Literal:
        return {"type": "string", "enum": list(arguments)}
    if origin is list:
        return {"type": "array", "items": schema_of(arguments[0])}
    if origin is dict:
        return {"type": "object", "additionalProperties": schema_of(arguments[1])}
    if is_typeddict(model):
        properties = {name: schema_of(field) for name, field in model.__annotations__.items()}
        schema = {"type": "object", "properties": properties}
        if model.__required_keys__:
            schema["required"] = sorted(model.__required_keys__)
        return schema
    return dict(_SCALARS[model])
