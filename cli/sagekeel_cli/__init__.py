"""The `sagekeel` command. Each subcommand is a module with `configure(parser)` and `run(args)`."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from sagekeel.errors import SagekeelError
lazy from sagekeel_cli.terminal import tell

_COMMANDS = {
    "lint": "find wrong settings in pipelines and manifests",
    "explain": "show when each step retries, and who runs, waits or is refused at each endpoint",
    "rehearse": "run pipelines under faults on local AWS, and a burst against each endpoint",
    "local": "run a command, such as cdk deploy, against a local AWS",
    "add-retries": "print a pipeline definition with default retry policies added",
    "add-sidecar": "print Kubernetes manifests with the sidecar wired in",
    "sidecar": "run the sidecar on this machine's nginx",
    "size": "measure a model server and recommend its request limits",
    "monitoring": "print a Grafana dashboard, or Prometheus alerts, for the sidecar",
}
_MODULES_OF_THE_LOCAL_EXTRA = {
    "aiohttp",
    "cryptography",
    "docker",
    "jinja2",
    "markupsafe",
    "matplotlib",
    "moto",
    "rich",
    "testcontainers",
    "werkzeug",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    command = arguments[0] if arguments else ""
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        args = _parser(command).parse_args(arguments)
        status: int = args.run(args)
        sys.stdout.flush()
    except SagekeelError as error:
        tell(str(error))
        return 2
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _MODULES_OF_THE_LOCAL_EXTRA:
            raise
        tell(f'{command} needs the "local" extra. Install sagekeel again as "sagekeel[local]".')
        return 2
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        # Python would report the broken pipe again as it flushes at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 128 + signal.SIGPIPE
    return status


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sagekeel",
        description="Check and rehearse SageMaker retry policies and HyperPod request limits.",
        epilog="Exit status: 0 fine; 1 an error was found or a pipeline failed; "
        "2 the call is wrong, or something could not be read.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        description = f"{summary[0].upper()}{summary[1:]}."
        command = commands.add_parser(name, help=summary, description=description)
        if name == chosen:  # Only this command's imports are paid for.
            module = import_module(f"{__name__}.{name.replace('-', '_')}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser
