"""A fleet of peers beside pods alone and HAProxy, on loopback. Needs nginx, haproxy and wrk."""

import argparse
import shutil
from collections.abc import Callable

from bench.fleet import cost, overload, pooling, soak
from bench.fleet.runs import Runner
from sagekeel_harness.pods.sockets import allow_open_files
from sagekeel_nginx import native_nginx_problem


def main() -> None:
    parts: dict[str, Callable[[], str]] = {
        "pooling": lambda: pooling.refusals_and_waits(runner, args.pods),
        "load": lambda: pooling.load_carried(runner),
        "storm": lambda: overload.storm_then_burst(runner),
        "flood": lambda: overload.batch_flood(runner),
        "cpu": lambda: cost.cpu(args.rounds),
        "idle": cost.idle,
        "soak": lambda: soak.soak(args.seconds, args.first_seed),
    }
    parser = argparse.ArgumentParser(prog="python -m bench.fleet", description=__doc__)
    add = parser.add_argument
    add("parts", nargs="*", choices=parts, help="default: all")
    add("--seeds", type=int, default=3, help="how many seeds are behind each figure")
    add("--first-seed", type=int, default=1)
    add("--rate", type=int, default=1500, help="requests a second, of all runs at once")
    add("--pods", type=int, nargs="+", choices=(4, 8, 32), default=(4, 8, 32), help="in pooling")
    add("--rounds", type=int, default=60, help="interleaved rounds, in cpu")
    add("--seconds", type=float, default=120, help="of the soak")
    args = parser.parse_args()

    if not (shutil.which("haproxy") and shutil.which("wrk")):
        parser.error("the peers are missing. On Debian or Ubuntu: apt-get install haproxy wrk")
    if problem := native_nginx_problem():
        parser.error(problem)
    allow_open_files(8192)
    runner = Runner(range(args.first_seed, args.first_seed + args.seeds), args.rate)
    for name in args.parts or parts:
        print(f"### {name}\n\n{parts[name]()}\n", flush=True)


if __name__ == "__main__":
    main()
