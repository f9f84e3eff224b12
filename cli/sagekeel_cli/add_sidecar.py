"""`sagekeel add-sidecar`: Kubernetes manifests with the sidecar wired in."""

import argparse
from collections.abc import Callable
from pathlib import Path

from sagekeel.add_sidecar import Options, add_sidecar
from sagekeel.errors import SagekeelError
from sagekeel.inference.pod.sidecar import (
    DRAIN_SECONDS,
    STOP_DELAY_BEHIND_LOAD_BALANCER,
    STOP_DELAY_SECONDS,
)
from sagekeel.ranges import Range
from sagekeel.sources.files import STDIN, display_name, parse_text, read_text
from sagekeel.sources.parsed import ParseError
from sagekeel_cli.sidecar import add_setting_flags, variables_given
from sagekeel_cli.terminal import tell
from sagekeel_nginx.kinds import LONGEST_SECONDS
from sagekeel_nginx.settings import BY_NAME


def configure(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "file",
        metavar="FILE",
        nargs="?",
        default=STDIN,
        help="manifests, as helm template or kubectl kustomize print them; default: standard input",
    )
    parser.add_argument("--image", required=True, type=_image, help="the sidecar's image")

    model = parser.add_argument_group("the model", "Give these where the manifests leave a choice.")
    model.add_argument(
        "--workload",
        action="append",
        default=[],
        metavar="NAME",
        help="its Deployment or StatefulSet, or a pattern such as 'chat-*'; may be repeated",
    )
    model.add_argument("--container", metavar="NAME", help="its container")
    model.add_argument(
        "--port", type=_whole(1, 65535), help="the number of the port on which it takes requests"
    )
    model.add_argument(
        "--model-metrics-path",
        default="/metrics",
        type=_metrics_path,
        metavar="PATH",
        help="where Prometheus scrapes it, or '' for nowhere; default: /metrics",
    )

    rollout = parser.add_argument_group("rollouts")
    rollout.add_argument(
        "--drain-seconds",
        type=_whole(1, LONGEST_SECONDS),
        default=DRAIN_SECONDS,
        metavar="N",
        help=f"your longest request, not counting its wait for a slot; default: {DRAIN_SECONDS}",
    )
    rollout.add_argument(
        "--stop-delay-seconds",
        type=_whole(0, LONGEST_SECONDS),
        metavar="N",
        help=f"how long a stopping pod takes new requests; default: {STOP_DELAY_SECONDS}, "
        f"or {STOP_DELAY_BEHIND_LOAD_BALANCER} if the manifests hold a load balancer",
    )
    rollout.add_argument(
        "--keep-services",
        action="store_true",
        help="change no Service's target port: the first of two steps, where the command asks",
    )
    rollout.add_argument(
        "--no-peers",
        dest=BY_NAME["peers"].variable,
        action="store_const",
        const="",
        help="do not let the pods share their slots",
    )
    add_setting_flags(parser)
    parser.epilog = (
        "In a pod, the sidecar listens on every address. By default, --upstream and --health-path "
        "come from the model's container, and --peers is a new headless Service."
    )


def run(args: argparse.Namespace) -> int:
    options = Options(
        image=args.image,
        variables=variables_given(args),
        workloads=args.workload,
        container=args.container,
        port=args.port,
        drain_seconds=args.drain_seconds,
        stop_delay_seconds=args.stop_delay_seconds,
        model_metrics_path=args.model_metrics_path,
        keep_services=args.keep_services,
    )
    name = display_name(args.file)
    if args.file != STDIN and Path(args.file).is_dir():
        raise SagekeelError(
            f"{name} is a folder. Pipe in what `helm template` or `kubectl kustomize` prints of it."
        )
    text = read_text(args.file)
    try:
        documents = parse_text(text, Path(args.file).suffix.lower())
        result = add_sidecar(text, documents, options)
    except ParseError as error:
        raise SagekeelError(f"{name}:{error.line}: {error}") from None
    except SagekeelError as error:
        raise SagekeelError(f"{name}: {error}") from None
    print(result.text, end="", flush=True)
    for note in result.notes:
        tell(note)
    return 0


def _image(text: str) -> str:
    if len(text.split()) != 1 or not text.isprintable():
        raise argparse.ArgumentTypeError(f"{text!r} is no image, such as example.com/sagekeel:1")
    return text.strip()


def _metrics_path(text: str) -> str:
    if text and not text.startswith("/"):
        raise argparse.ArgumentTypeError(f"{text!r} must start with /")
    return text


def _whole(low: int, high: int) -> Callable[[str], int]:
    allowed = Range(low, high, set_by="sagekeel")

    def number(text: str) -> int:
        if not text.removeprefix("-").isdecimal():
            raise argparse.ArgumentTypeError(f"it is {text!r}; it must be a whole number.")
        if complaint := allowed.complaint("it", int(text)):
            raise argparse.ArgumentTypeError(complaint)
        return int(text)

    return number
