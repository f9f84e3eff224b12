"""`sagekeel sidecar`: become the sidecar, on this machine's nginx."""

import argparse
import os
import sys
from typing import NoReturn

from sagekeel.lint.findings import printable
from sagekeel_nginx import ENTRYPOINT, SETTINGS

_SHOWN = ("--listen", "--upstream", "--max-concurrent-requests", "--max-queue-size")


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "A flag wins over its variable. SIGTERM answers every request and then stops; Ctrl-C stops at once."
    for flag, variable, default, summary in SETTINGS:
        if flag.startswith("--no-"):
            parser.add_argument(
                flag,
                dest=variable,
                action="store_const",
                const="false",
                help=f"{summary} ({variable}=false)",
            )
        else:
            parser.add_argument(
                flag,
                dest=variable,
                metavar="VALUE",
                help=f"{summary} ({variable}; default {default})",
            )


def run(args: argparse.Namespace) -> NoReturn:
    """The entry point checks the values, so a bad flag and a bad variable of the image read alike."""
    given = {
        setting.variable: text
        for setting in SETTINGS
        if (text := getattr(args, setting.variable)) is not None
    }
    environment = os.environ | given
    if (
        sys.stderr.isatty()
    ):  # The log has only refusals and errors, so a person would see nothing at all.
        values = {
            setting.flag: environment.get(setting.variable, setting.default) for setting in SETTINGS
        }
        print(
            printable(f"Starting with {' '.join(f'{flag} {values[flag]}' for flag in _SHOWN)}"),
            file=sys.stderr,
        )
    os.execve("/bin/sh", ["sh", str(ENTRYPOINT)], environment)
