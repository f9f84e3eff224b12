"""The `sagekeel` command. Each subcommand is a module here with `configure(parser)` and `run(args)`."""

import argparse
import io
import os
import signal
import sys
from collections.abc import Sequence
from importlib import import_module

from sagekeel.errors import SagekeelError

_COMMANDS = {
    "lint": "find wrong settings in pipelines and manifests",
    "explain": "show when each step retries, and who runs, waits or is refused at each endpoint",
    "rehearse": "run pipelines under faults on local AWS, and a burst against each endpoint on nginx",
    "local": "run a command, such as cdk deploy, against a local AWS",
    "sidecar": "run the sidecar on this machine's nginx",
    "size": "measure a model server and recommend its request limits",
}
_LOCAL_EXTRA = {
    "aiohttp",
    "docker",
    "jinja2",
    "matplotlib",
    "moto",
    "rich",
    "testcontainers",
    "werkzeug",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    try:
        args = _parser(arguments[0] if arguments else "").parse_args(arguments)
        status: int = args.run(args)
        sys.stdout.flush()
    except SagekeelError as error:
        return _fail(str(error))
    except ModuleNotFoundError as error:
        if (error.name or "").partition(".")[0] not in _LOCAL_EXTRA:
            raise
        return _fail(
            f'{arguments[0]} needs the "local" extra. Install sagekeel again as "sagekeel[local]".'
        )
    except KeyboardInterrupt:
        return 128 + signal.SIGINT
    except BrokenPipeError:
        os.dup2(
            os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno()
        )  # Or Python reports it again at exit.
        return 128 + signal.SIGPIPE
    return status


def _parser(chosen: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="sagekeel",
        description="Check and rehearse SageMaker retry policies and HyperPod request limits.",
        epilog="Exit status: 0 fine; 1 an error was found or a pipeline failed; 2 the call or a file is unreadable.",
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(
            name, help=summary, description=summary[0].upper() + summary[1:] + "."
        )
        if name == chosen:  # Only this command's imports are paid for.
            module = import_module(f"{__name__}.{name}")
            module.configure(command)
            command.set_defaults(run=module.run)
    return parser


def _fail(message: str) -> int:
    from sagekeel.lint.findings import printable

    print("sagekeel:", "\n".join(map(printable, message.split("\n"))), file=sys.stderr)
    return 2
