"""Starts a training script as SageMaker's training toolkit would, in an image that lacks it.

The script gets the same flags and SM_* variables, and then takes this process's place.

This file is uploaded and runs alone in the job's image, so it uses only the standard library, and
nothing newer than Python 3.6.
"""

import argparse
import json
import os
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path
from typing import Any, Dict, List

CHANNEL = "sagekeel-launcher"
"""The input that carries this file."""

_TORCHRUN_PORT = "7777"
_HOST_WAIT_SECONDS = 900
# What the toolkit also sets as variables of their own, beside SM_TRAINING_ENV.
_VARIABLES = """
    current_host current_instance_group current_instance_group_hosts current_instance_type
    distribution_instance_groups framework_module hosts input_config_dir input_data_config
    input_dir instance_groups instance_groups_dict is_hetero log_level model_dir module_dir
    module_name network_interface_name num_cpus num_gpus num_neurons output_data_dir output_dir
    output_intermediate_dir resource_config user_entry_point
"""


def is_reserved(name: str) -> bool:
    """Whether a hyperparameter is for SageMaker, and so is kept from the script."""
    return name.startswith("sagemaker_") or name == "_tuning_objective_metric"


def decoded(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return text


def flag_name(name: str) -> str:
    return "-" + name if len(name) == 1 else "--" + name


def flag_value(value: Any) -> str:
    if isinstance(value, dict):
        return ",".join(f"{key}={value[key]}" for key in sorted(value))
    return "" if value is None else str(value)


def flags_of(hyperparameters: Dict[str, Any]) -> List[str]:
    flags = []
    for name in sorted(hyperparameters):
        flags += [flag_name(name), flag_value(hyperparameters[name])]
    return flags


def describe_job(root: Path, script: str, text_names: List[str]) -> Dict[str, Any]:
    """The toolkit's SM_TRAINING_ENV. `root` is /opt/ml."""
    config = root / "input/config"
    given = _read(config / "hyperparameters.json")
    values = {name: text if name in text_names else decoded(text) for name, text in given.items()}
    channels = _read(config / "inputdataconfig.json")
    channels.pop(CHANNEL, None)
    return {
        "hyperparameters": {name: values[name] for name in values if not is_reserved(name)},
        "additional_framework_parameters": {
            name: values[name] for name in values if name.startswith("sagemaker_")
        },
        "input_data_config": channels,
        "channel_input_dirs": {name: str(root / "input/data" / name) for name in channels},
        "input_dir": str(root / "input"),
        "input_config_dir": str(config),
        "model_dir": str(root / "model"),
        "output_dir": str(root / "output"),
        "output_data_dir": str(root / "output/data"),
        "output_intermediate_dir": str(root / "output/intermediate"),
        "user_entry_point": script,
        "module_name": script[:-3] if script.endswith(".py") else script,
        "module_dir": str(root / "input/data/code"),
        "framework_module": None,
        "job_name": os.environ.get("TRAINING_JOB_NAME"),
        "log_level": 20,
        **_describe_hosts(_read(config / "resourceconfig.json")),
    }


def _describe_hosts(resources: Dict[str, Any]) -> Dict[str, Any]:
    hosts = resources["hosts"]
    groups = {group["instance_group_name"]: group for group in resources.get("instance_groups", [])}
    own_group = resources.get("current_group_name", "homogeneousCluster")
    return {
        "resource_config": resources,
        "hosts": hosts,
        "current_host": resources["current_host"],
        "master_hostname": hosts[0],
        "is_master": resources["current_host"] == hosts[0],
        "network_interface_name": resources.get("network_interface_name", "eth0"),
        "topology": resources.get("topology", []),
        "current_instance_type": resources.get("current_instance_type", "local"),
        "current_instance_group": own_group,
        "current_instance_group_hosts": groups.get(own_group, {}).get("hosts", []),
        "instance_groups": list(groups),
        "instance_groups_dict": groups,
        "distribution_instance_groups": [],
        "is_hetero": len(groups) > 1,
        "num_cpus": os.cpu_count(),
        "num_gpus": _count_gpus(),
        "num_neurons": _count_neuron_cores(),
    }


def _count_gpus() -> int:
    lines = _output_of("nvidia-smi", "--list-gpus").splitlines()
    return sum(line.startswith("GPU ") for line in lines)


def _count_neuron_cores() -> int:
    devices = json.loads(_output_of("neuron-ls", "-j") or "[]")
    return sum(device.get("nc_count", 0) for device in devices)


def _output_of(*command: str) -> str:
    """Empty if the program is missing or fails, as it does where there is no such device."""
    try:
        return subprocess.check_output(command, stderr=subprocess.DEVNULL).decode()
    except (OSError, subprocess.CalledProcessError):
        return ""


def _read(file: Path) -> Any:
    return json.loads(file.read_text(encoding="utf-8"))


def job_variables(job: Dict[str, Any]) -> Dict[str, str]:
    values = {name: job[name] for name in _VARIABLES.split()}
    values["training_env"] = job
    values["hps"] = job["hyperparameters"]
    values["user_args"] = flags_of(job["hyperparameters"])
    values["framework_params"] = job["additional_framework_parameters"]
    values["channels"] = sorted(job["channel_input_dirs"])
    if job["topology"]:
        values["topology"] = job["topology"]
    for name, folder in job["channel_input_dirs"].items():
        values["channel_" + name] = folder
    for name, value in job["hyperparameters"].items():
        if "=" not in name:  # No variable's name can hold one.
            values["hp_" + name] = value
    return {"SM_" + name.upper(): _variable_text(value) for name, value in values.items()}


def _variable_text(value: Any) -> str:
    if value is None or isinstance(value, str):
        return value or ""
    return json.dumps(value, sort_keys=True, separators=(",", ":"))


def torchrun_options(job: Dict[str, Any]) -> List[str]:
    hosts = job["hosts"]
    processes = job["num_gpus"] or job["num_neurons"] or 1
    options = ["--nnodes", str(len(hosts)), "--nproc_per_node", str(processes)]
    if len(hosts) > 1:
        options += ["--master_addr", job["master_hostname"], "--master_port", _TORCHRUN_PORT]
        options += ["--node_rank", str(hosts.index(job["current_host"]))]
    return options


def _wait_for_host(name: str) -> None:
    """A host's name may resolve only after this one has started."""
    deadline = time.monotonic() + _HOST_WAIT_SECONDS
    while time.monotonic() < deadline:
        try:
            socket.gethostbyname(name)
        except OSError:
            time.sleep(1)
        else:
            return
    sys.exit(f"The name {name} did not resolve within {_HOST_WAIT_SECONDS} seconds.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--script", required=True, help="Its name within the code.")
    parser.add_argument("--text", action="append", default=[], help="A hyperparameter to keep so.")
    parser.add_argument("--flags-at", type=int, help="The flags replace the words from here on.")
    parser.add_argument("--torchrun", action="store_true", help="The command is torchrun.")
    end = sys.argv.index("--")
    options = parser.parse_args(sys.argv[1:end])
    command = sys.argv[end + 1 :]

    root = Path(__file__).absolute().parents[3]  # Above input/data/CHANNEL.
    job = describe_job(root, options.script, options.text)
    variables = job_variables(job)
    if options.flags_at:
        command[options.flags_at :] = flags_of(job["hyperparameters"])
    if options.torchrun:
        command[1:1] = torchrun_options(job)
        variables["NCCL_SOCKET_IFNAME"] = job["network_interface_name"]
        if len(job["hosts"]) > 1:
            _wait_for_host(job["master_hostname"])

    # Python ignores these two, and a shell script would inherit that.
    for number in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(number, signal.SIG_DFL)
    try:
        os.execvpe(command[0], command, {**variables, **os.environ})
    except FileNotFoundError:
        sys.exit(f"The image has no {command[0]}, which was to start {options.script}.")


if __name__ == "__main__":
    main()
