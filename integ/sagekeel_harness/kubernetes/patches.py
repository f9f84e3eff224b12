"""How `kubectl apply` and `kubectl patch` change an object."""

import json
from collections.abc import Mapping
from typing import Any

lazy import jsonpatch

from sagekeel.errors import SagekeelError
from sagekeel.nested import mapping_at, merged, value_at
from sagekeel_harness.kubernetes.objects import Manifest


def three_way_merge(
    last: Mapping[str, Any], wanted: Mapping[str, Any], live: Mapping[str, Any]
) -> dict[str, Any]:
    """`live` with what is wanted, less the fields that the last manifest had and this one lacks."""
    result = {key: value for key, value in live.items() if key in wanted or key not in last}
    for key, value in wanted.items():
        if value is None:
            result.pop(key, None)
        elif isinstance(value, Mapping):
            result[key] = three_way_merge(mapping_at(last, key), value, mapping_at(live, key))
        else:
            result[key] = value
    return result


def patched(manifest: Manifest, patch_text: str, patch_type: str) -> Any:
    patch = json.loads(patch_text)
    if patch_type == "merge":
        return merged(manifest, patch)
    if patch_type == "strategic":
        return _without_directives(merged(manifest, patch, _merge_key, _replaces))
    try:
        return jsonpatch.apply_patch(manifest, patch)
    except (jsonpatch.JsonPatchException, jsonpatch.JsonPointerException) as error:
        raise SagekeelError(f"The patch does not apply: {error}") from None


def _merge_key(item: object) -> str:
    return str(value_at(item, "mountPath") or value_at(item, "name") or "")


def _replaces(patch: Mapping[str, Any]) -> bool:
    return patch.get("$patch") == "replace"


def _without_directives(value: Any) -> Any:
    if isinstance(value, Mapping):
        return {key: _without_directives(item) for key, item in value.items() if key != "$patch"}
    return value
