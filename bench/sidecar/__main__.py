"""The sidecar beside plain nginx and HAProxy, on loopback. Needs nginx with Lua, haproxy and wrk."""

import argparse
import shutil
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from bench.sidecar import cost, overload, soak
from bench.sidecar.workloads import HELD_OUT, STORMS, VARIANTS
from sagekeel_harness.pods.sockets import allow_open_files
from sagekeel_nginx import native_nginx_problem

_MOST_RUNS_AT_ONCE = 40


def main() -> None:
    def curve() -> str:
        from bench.sidecar.curve import curve  # Only this part pays for matplotlib.

        return curve(runner, args.plot)

    parts: dict[str, Callable[[], str]] = {
        "storm": lambda: overload.storms(runner, STORMS),
        "variants": lambda: overload.storms(runner, VARIANTS + HELD_OUT, peers=()),
        "harm": lambda: overload.harms(runner),
        "curve": curve,
        "cpu": lambda: cost.cpu(args.rounds),
        "memory": lambda: cost.memory(args.rounds),
        "busy": lambda: cost.busy(args.rounds),
        "soak": lambda: soak.soak(args.requests, args.runtime),
    }
    groups = {"cost": ["cpu", "memory", "busy"]}
    parser = argparse.ArgumentParser(prog="python -m bench.sidecar", description=__doc__)
    parser.add_argument(
        "parts", nargs="*", help=f"{', '.join(parts)}; cost is cpu, memory and busy (default: all)"
    )
    parser.add_argument(
        "--rounds", type=int, default=5, help="seeds, or interleaved rounds, behind each median"
    )
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument(
        "--rate", type=int, default=600, help="requests a second, of all overload runs together"
    )
    parser.add_argument("--plot", type=Path, help="the image file for the curve")
    parser.add_argument("--requests", type=int, default=1_000_000, help="in the soak")
    parser.add_argument(
        "--runtime", choices=["native", "container"], default="native", help="of the soak"
    )
    args = parser.parse_args()

    chosen = [part for name in args.parts or parts for part in groups.get(name, [name])]
    if unknown := set(chosen) - set(parts):
        parser.error(f"there is no part {', '.join(sorted(unknown))}")
    if chosen != ["soak"] and not (shutil.which("haproxy") and shutil.which("wrk")):
        parser.error("the peers are missing. On Debian or Ubuntu: apt-get install haproxy wrk")
    if args.runtime == "native" and (problem := native_nginx_problem()):
        parser.error(problem)

    allow_open_files(8192)
    with ProcessPoolExecutor(_MOST_RUNS_AT_ONCE) as pool:
        runner = overload.Runner(
            pool, range(args.first_seed, args.first_seed + args.rounds), args.rate
        )
        for name in chosen:
            print(f"### {name}\n\n{parts[name]()}\n", flush=True)


if __name__ == "__main__":
    main()
