"""How a training script starts in an image that has no training toolkit."""

import re
from collections.abc import Iterable, Mapping, Sequence
from functools import cache
from pathlib import Path, PurePosixPath
from typing import Any

from sagekeel_cdk.pipeline.code import CHANNEL, Code
from sagekeel_cdk.pipeline.expressions import Text, as_text
from sagekeel_cdk.pipeline.hyperparameters import ambiguous_names
from sagekeel_cdk.pipeline.locations import Input
from sagekeel_cdk.pipeline.render_context import upload_value
from sagekeel_cdk.pipeline.uploads import Upload
lazy from sagekeel.pipeline import launcher

CHANNELS = "/opt/ml/input/data"

# $0 is the launcher. With no Python, skip its options and run the command that follows them.
_PYTHON_IF_PRESENT = (
    'if command -v python3 >/dev/null; then exec python3 "$0" "$@"; fi; '
    'while [ "$1" != -- ]; do shift; done; shift; exec "$@"'
)


@cache
def launcher_input() -> Input:
    uri: Any = upload_value(Upload.of_file(Path(launcher.__file__)))
    return Input(uri, mode="File")


def launch_command(
    code: Code,
    command: Sequence[str],
    arguments: Sequence[Text],
    hyperparameters: Mapping[str, Any],
    *,
    torchrun: bool,
) -> tuple[list[str], Sequence[Text]]:
    """The container's entry point and arguments. `command` and `arguments` may be empty."""
    command = command or code.default_command()
    python = _python_in_image(code, command)
    options = [f"--script={code.script}"]
    options += [f"--text={name}" for name in ambiguous_names(hyperparameters)]
    if torchrun:
        command = ["torchrun"]
        options.append("--torchrun")
    if not arguments:
        options.append(f"--flags-at={len(command) + 1}")
        if python is None:
            arguments = _flags(hyperparameters)
    interpreter = [python] if python else ["/bin/sh", "-c", _PYTHON_IF_PRESENT]
    file = f"{CHANNELS}/{launcher.CHANNEL}/launcher.py"
    launched = [*interpreter, file, *options, "--", *command]
    return code.container_entrypoint(f"{CHANNELS}/{CHANNEL}", launched), arguments


def folder_variables(input_names: Iterable[str]) -> dict[str, str]:
    """The toolkit's variables for folders, set on the job so that they need no Python.

    Unlike the toolkit's, each has a name that a shell can read.
    """
    variables = {"SM_MODEL_DIR": "/opt/ml/model", "SM_OUTPUT_DATA_DIR": "/opt/ml/output/data"}
    for name in input_names:
        variables[f"SM_CHANNEL_{re.sub('[.-]', '_', name).upper()}"] = f"{CHANNELS}/{name}"
    return variables


def _python_in_image(code: Code, command: Sequence[str]) -> str | None:
    """An interpreter that the image must have for the script to run at all."""
    if re.fullmatch(r"python3[\d.]*", PurePosixPath(command[0]).name):
        return command[0]
    if code.is_archive and code.is_python:
        return "python3"
    return None


def _flags(hyperparameters: Mapping[str, Any]) -> list[Text]:
    """The launcher's flags, as far as they are known at synth, for an image with no Python."""
    text_names = ambiguous_names(hyperparameters)
    flags: list[Text] = []
    for name in sorted(hyperparameters):
        if launcher.is_reserved(name):
            continue
        text = as_text(hyperparameters[name])
        if isinstance(text, str) and name not in text_names:
            text = launcher.flag_value(launcher.decoded(text))
        flags += [launcher.flag_name(name), text]
    return flags
