"""The SAGEKEEL_* variables that a workload gives our sidecar, and the settings that they make."""

import re
from collections.abc import Mapping
from typing import Any

from sagekeel.inference.kinds import sidecar_path, sidecar_variables
from sagekeel.nested import value_at
from sagekeel.tokens import is_unresolved, token_for
from sagekeel_nginx import IMAGE_VARIABLES
from sagekeel_nginx.kinds import BadValue
from sagekeel_nginx.settings import BY_NAME

# Kubernetes replaces $(NAME) with the value of another variable.
_REFERENCE = re.compile(r"\$\(\w+\)")


def variables_of(workload: Mapping[str, Any]) -> dict[str, str]:
    """The sidecar's variables. One that Kubernetes fills in is a token."""
    variables = {}
    for name, path in sidecar_variables(workload, sidecar_path(workload) or ()).items():
        entry = value_at(workload, *path)
        text = "" if entry.get("value") is None else str(entry["value"]).strip()
        if entry.get("valueFrom") or _REFERENCE.search(text):
            text = token_for(name)
        variables[name] = text
    return variables


def setting_in(variables: Mapping[str, str], name: str) -> Any:
    """The setting's value in a container with these variables; None for a token or a bad value."""
    try:
        return BY_NAME[name].value_in({**IMAGE_VARIABLES, **variables})
    except BadValue:
        return None


def holds_token(text: str) -> bool:
    """Whether a variable holds a token. A number token has been written out as text by now."""
    return is_unresolved(text) or re.search(r"-1\.[0-9]+e\+289", text) is not None
