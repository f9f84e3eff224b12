"""`sagekeel local`: runs a command against local AWS."""

import argparse
import json
import logging
import os
import signal
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import Any

from sagekeel.errors import SagekeelError
lazy from sagekeel.inference.crd import generated_crds, read_crds
lazy from sagekeel_harness.aws.local import LocalAws
lazy from sagekeel_harness.kubernetes import ApiServer

_FROM_KEYBOARD = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_FROM_KEYBOARD, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--kubernetes] [--crd FILE] [--fault F] -- COMMAND..."
    parser.add_argument(
        "--kubernetes",
        action="store_true",
        help="send manifests to a real kube-apiserver with kubectl, both from PATH",
    )
    parser.add_argument(
        "--crd",
        action="append",
        default=[],
        metavar="FILE",
        help="give that server these CRDs, in place of sagekeel's own for the same kinds; "
        "implies --kubernetes",
    )
    parser.add_argument(
        "--fault",
        action="append",
        default=[],
        metavar="F",
        help="make a pipeline step fail, as in Train:CAPACITY_ERROR:45m; may be repeated",
    )
    parser.add_argument(
        "command", nargs=argparse.REMAINDER, metavar="COMMAND", help="for example: npx cdk deploy"
    )


def run(args: argparse.Namespace) -> int:
    command = args.command[1:] if args.command[:1] == ["--"] else args.command
    if not command:
        raise SagekeelError("Give a command to run, as in: sagekeel local -- npx cdk deploy")

    logging.basicConfig(format="sagekeel: %(message)s")
    with ExitStack() as stack:
        aws = stack.enter_context(LocalAws())
        try:
            aws.fault(*args.fault)
        except ValueError as error:
            raise SagekeelError(str(error)) from None
        if args.kubernetes or args.crd:
            aws.use_kubernetes(stack.enter_context(ApiServer(_crds(args.crd))))
        stack.enter_context(_forgetting_lookups(Path("cdk.context.json").absolute()))
        status = _run(command, aws.serve())
        mistakes = aws.simulation.scenario.mistakes()
    for mistake in mistakes:
        print(f"sagekeel: {mistake}", file=sys.stderr)
    if mistakes and status == 0:
        return 2
    return status


def _crds(files: Sequence[str]) -> list[dict[str, Any]]:
    """Those in the files, and sagekeel's own for other kinds."""
    given = [crd for file in files for crd in read_crds(file)]
    by_kind = {}
    for crd in [*generated_crds(), *given]:
        by_kind[crd["spec"]["group"], crd["spec"]["names"]["kind"]] = crd
    return list(by_kind.values())


def _run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Runs the command to its end, passing signals on, and gives its status as a shell would."""
    children: list[subprocess.Popen[bytes]] = []
    early: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if not children:
            early.append(number)
            return
        # A terminal sends Ctrl-C to the command itself.
        is_sent_already = number in _FROM_KEYBOARD and _in_foreground()
        if not is_sent_already:
            children[0].send_signal(number)

    with ExitStack() as stack:
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:
                previous = signal.signal(number, pass_on)
                stack.callback(signal.signal, number, previous)
        try:
            children.append(subprocess.Popen(command, env=environment, close_fds=False))
        except OSError as error:
            raise SagekeelError(f"Cannot run {command[0]}: {error.strerror}.") from None
        for missed in early:
            children[0].send_signal(missed)
        status = children[0].wait()
    return status if status >= 0 else 128 - status


def _in_foreground() -> bool:
    with suppress(OSError), Path("/dev/tty").open("rb") as terminal:
        return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return False


@contextmanager
def _forgetting_lookups(cache: Path) -> Iterator[None]:
    """The CDK CLI saves what it looks up, where a real deploy would find moto's answers."""
    original = cache.read_bytes() if cache.is_file() else None
    before = _entries(cache)
    try:
        yield
    finally:
        after = _entries(cache)
        lookups = {key for key in after if key not in before and ":account=" in key}
        if lookups:
            kept = {key: value for key, value in after.items() if key not in lookups}
            if kept != before:
                text = json.dumps(kept, indent=2, ensure_ascii=False)
                cache.write_text(text + "\n", encoding="utf-8")
            elif original is None:
                cache.unlink()
            else:
                cache.write_bytes(original)
            print(
                f"sagekeel: what CDK looked up in local AWS was taken out of {cache.name}.",
                file=sys.stderr,
            )


def _entries(cache: Path) -> dict[str, Any]:
    with suppress(OSError, ValueError):
        return dict(json.loads(cache.read_bytes()))
    return {}
