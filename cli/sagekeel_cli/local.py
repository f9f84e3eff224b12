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

_TYPED = (signal.SIGINT, signal.SIGQUIT)
_PASSED_ON = (*_TYPED, signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2)


def configure(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s [-h] [--kubernetes] [--crd FILE] [--fault F] -- COMMAND..."
    parser.add_argument(
        "--kubernetes",
        action="store_true",
        help="send manifests to a real kube-apiserver, started from PATH",
    )
    parser.add_argument(
        "--crd",
        action="append",
        default=[],
        metavar="FILE",
        help="give that server these CRDs, in place of sagekeel's own for the same kinds; implies --kubernetes",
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

    from sagekeel_harness.aws.local import LocalAws

    logging.basicConfig(format="sagekeel: %(message)s")
    with ExitStack() as stack:
        aws = stack.enter_context(LocalAws())
        try:
            aws.fault(*args.fault)
        except ValueError as error:
            raise SagekeelError(str(error)) from None
        if args.kubernetes or args.crd:
            from sagekeel_harness.kubernetes import ApiServer

            aws.use_kubernetes(stack.enter_context(ApiServer(_crds(args.crd))))
        stack.enter_context(_forgetting_lookups(Path("cdk.context.json").absolute()))
        status = _run(command, aws.serve())
        for mistake in (mistakes := aws.simulation.scenario.mistakes()):
            print(f"sagekeel: {mistake}", file=sys.stderr)
    return status or (2 if mistakes else 0)


def _crds(files: Sequence[str]) -> list[dict[str, Any]]:
    from sagekeel.inference.crd import generated_crds, read_crds

    crds = [*generated_crds(), *(crd for file in files for crd in read_crds(file))]
    return list(
        {(crd["spec"]["group"], crd["spec"]["names"]["kind"]): crd for crd in crds}.values()
    )


def _run(command: Sequence[str], environment: Mapping[str, str]) -> int:
    """Runs the command to its end, passing signals on, and gives its status as a shell would."""
    children: list[subprocess.Popen[bytes]] = []
    early: list[int] = []

    def pass_on(number: int, _frame: object) -> None:
        if not children:
            early.append(number)
        elif (
            number not in _TYPED or not _in_foreground()
        ):  # A terminal sends Ctrl-C to the command itself.
            children[0].send_signal(number)

    with ExitStack() as stack:
        for number in _PASSED_ON:
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, pass_on))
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
    """The CDK CLI saves what it looks up, under the stack's account. A real deploy must not find moto's answers."""

    def entries() -> dict[str, Any]:
        with suppress(OSError, ValueError):
            return dict(json.loads(cache.read_bytes()))
        return {}

    original, before = cache.read_bytes() if cache.is_file() else None, entries()
    try:
        yield
    finally:
        after = entries()
        kept = {
            key: value for key, value in after.items() if key in before or ":account=" not in key
        }
        if kept != after:
            if kept != before:
                cache.write_text(
                    json.dumps(kept, indent=2, ensure_ascii=False) + "\n", encoding="utf-8"
                )
            elif original is None:
                cache.unlink()
            else:
                cache.write_bytes(original)
            print(
                f"sagekeel: what CDK looked up in local AWS was taken out of {cache.name}.",
                file=sys.stderr,
            )
