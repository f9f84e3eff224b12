"""`sagekeel sidecar`: become the sidecar, on this machine's nginx."""

import argparse
import os
import sys
from collections.abc import Iterable, Mapping
from typing import NoReturn

from sagekeel.lint.findings import printable
from sagekeel_nginx import ENTRYPOINT
from sagekeel_nginx.settings import BY_NAME, SETTINGS, Setting

_ANNOUNCED = ("listen", "upstream", "max_concurrent_requests", "max_queue_size")


def add_setting_flags(
    parser: argparse.ArgumentParser, settings: Iterable[Setting] = SETTINGS
) -> None:
    """Give `parser` a flag for each setting. `variables_given` reads them back."""
    for setting in settings:
        if setting.kind == "switch":
            parser.add_argument(
                setting.flag,
                dest=setting.variable,
                action="store_const",
                const="false",
                help=f"{setting.help} ({setting.variable}=false)",
            )
        else:
            parser.add_argument(
                setting.flag,
                dest=setting.variable,
                metavar="VALUE",
                help=f"{setting.help} ({setting.variable}; default {setting.default or 'none'})",
            )


def variables_given(args: argparse.Namespace) -> dict[str, str]:
    """The SAGEKEEL_* variables for the flags that were typed."""
    typed = {setting.variable: getattr(args, setting.variable, None) for setting in SETTINGS}
    return {variable: text for variable, text in typed.items() if text is not None}


def configure(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "A flag wins over its variable. "
        "SIGTERM answers every request and then stops; Ctrl-C stops at once."
    )
    add_setting_flags(parser)


def run(args: argparse.Namespace) -> NoReturn:
    """The entry point checks the values, so a bad flag reads as a bad variable of the image."""
    environment = os.environ | variables_given(args)
    # A healthy sidecar logs nothing, so a person would not know that it had started.
    if sys.stderr.isatty():
        _announce(environment)
    os.execve("/bin/sh", ["sh", str(ENTRYPOINT)], environment)


def _announce(environment: Mapping[str, str]) -> None:
    flags = []
    for name in _ANNOUNCED:
        setting = BY_NAME[name]
        flags.append(f"{setting.flag} {environment.get(setting.variable, setting.default)}")
    print(printable(f"Starting with {' '.join(flags)}"), file=sys.stderr)
