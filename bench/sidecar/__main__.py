"""The sidecar beside plain nginx and HAProxy, on loopback. Needs nginx, haproxy and wrk."""

import argparse
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.sidecar import cancelling, cost, overload, soak
from bench.sidecar.proxies import Sidecar
from bench.sidecar.runs import Runner
from sagekeel_harness.pods.sockets import allow_open_files
from sagekeel_nginx import native_nginx_problem
lazy from bench.sidecar.curve import curve

_MOST_RUNS_AT_ONCE = 40


def main() -> None:
    parts: dict[str, Callable[[], str]] = {
        "storm": lambda: overload.storms(runner, streamed=False),
        "streams": lambda: overload.storms(runner, streamed=True),
        "paths": lambda: overload.paths_and_streams(runner),
        "variants": lambda: overload.variants(runner),
        "harm": lambda: overload.harms(runner, baselines),
        "holding": lambda: overload.holding(runner),
        "cancel": lambda: cancelling.stop_generating(pool, seeds, baselines),
        "curve": lambda: curve(runner, args.plot),
        "cpu": lambda: cost.cpu(args.rounds, baselines),
        "memory": lambda: cost.memory(args.rounds),
        "busy": lambda: cost.busy(args.rounds),
        "soak": lambda: soak.soak(args.requests, args.runtime),
    }
    parser = argparse.ArgumentParser(prog="python -m bench.sidecar", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", choices=parts, help="default: all")
    add("--rounds", type=int, default=5, help="seeds, or interleaved rounds, behind each median")
    add("--first-seed", type=int, default=1)
    add("--rate", type=int, default=600, help="requests a second, of all overload runs together")
    add("--baseline", type=Path, help="a checkout of another version, for harm, cancel and cpu")
    add("--plot", type=Path, help="the image file for the curve")
    add("--requests", type=int, default=1_000_000, help="in the soak")
    add("--runtime", choices=["native", "container"], default="native", help="of the soak")
    args = parser.parse_args()

    if args.parts != ["soak"] and not (shutil.which("haproxy") and shutil.which("wrk")):
        parser.error("the peers are missing. On Debian or Ubuntu: apt-get install haproxy wrk")
    if args.runtime == "native" and (problem := native_nginx_problem()):
        parser.error(problem)
    baselines = [Sidecar(checkout=args.baseline.resolve())] if args.baseline else []

    allow_open_files(8192)
    seeds = range(args.first_seed, args.first_seed + args.rounds)
    with ProcessPoolExecutor(_MOST_RUNS_AT_ONCE) as pool:
        runner = Runner(pool, seeds, args.rate)
        for name in args.parts or parts:
            print(f"### {name}\n\n{parts[name]()}\n", flush=True)


if __name__ == "__main__":
    main()
