"""SmolLM2-135M on llama.cpp, behind the sidecar, HAProxy and no proxy. It downloads 270 MB once."""

import argparse
import shutil
import tempfile
from collections.abc import Callable
from pathlib import Path

from bench.llama.overload import overload
from bench.llama.smollm2 import write_gguf
from bench.llama.streams import queued_streams


def main() -> None:
    parts: dict[str, Callable[[Path], str]] = {
        "queued": lambda model: queued_streams(model, args.streams),
        "streamed": lambda model: overload(model, args.seed, stream=True),
        "whole": lambda model: overload(model, args.seed, stream=False),
    }
    parser = argparse.ArgumentParser(prog="python -m bench.llama", description=__doc__)
    parser.add_argument("parts", nargs="*", choices=parts, help="default: all")
    parser.add_argument("--streams", type=int, default=1000, help="how many, in queued")
    parser.add_argument("--seed", type=int, default=1)
    args = parser.parse_args()

    for program in ("llama-server", "haproxy"):
        if not shutil.which(program):
            parser.error(f"{program} is not on PATH. Run scripts/setup.sh bench.")
    with tempfile.TemporaryDirectory() as folder:
        model = Path(folder, "smollm2.gguf")
        write_gguf(model)
        for name in args.parts or parts:
            print(f"### {name}\n\n{parts[name](model)}\n", flush=True)


if __name__ == "__main__":
    main()
