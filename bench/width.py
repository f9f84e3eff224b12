"""Every command and Python entry point, at its usual size and at ten times that: time and peak memory.

A command is timed as a whole process, and an entry point as one call. Memory is the largest process's peak RSS.
Words given as arguments choose the rows, as in `python -m bench.width rehearse`.
"""

import os
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory, TemporaryFile

from bench import entry_points
from bench.inputs import write_definition, write_manifests, write_template
from bench.timing import table

ROUNDS = 3
_RSS_PER_MB = 2**20 if sys.platform == "darwin" else 2**10
_FAULTS = ("--fault=*:THROTTLING:1", "--fault=*:RESOURCE_LIMIT:1", "--fault=*:CAPACITY_ERROR:1")
_MODEL = """
import sys
from sagekeel_harness.pods import Reply, ScriptedModel
with ScriptedModel(Reply(latency=0.05), slots=int(sys.argv[1])) as model:
    print(model.url, flush=True)
    sys.stdin.read()
"""

Measure = Callable[[int], tuple[float, float]]
"""From a size, to seconds and megabytes."""


def main(words: list[str]) -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    rows = []
    with TemporaryDirectory() as scratch:
        for name, unit, usual, measure in _cases(Path(scratch)):
            if all(word in name for word in words):
                print(name, file=sys.stderr)
                rows.append(_row(name, unit, usual, measure))
    print(
        table(("What", "Usual size", "Seconds", "MB", "At 10x: seconds", "MB", "Time grows"), rows)
    )


def _cases(scratch: Path) -> Iterator[tuple[str, str, int, Measure]]:
    definition, manifests = partial(write_definition, scratch), partial(write_manifests, scratch)
    page = scratch / "page.html"
    yield "sagekeel --help", "", 0, lambda size: _command("--help")
    yield "sagekeel lint: definition", "steps", 50, lambda size: _command("lint", definition(size))
    yield (
        "sagekeel lint: template",
        "steps",
        50,
        lambda size: _command("lint", write_template(scratch, size)),
    )
    yield "sagekeel lint: YAML", "manifests", 50, lambda size: _command("lint", manifests(size))
    yield "sagekeel explain", "steps", 50, lambda size: _command("explain", definition(size))
    yield (
        "sagekeel rehearse, 3 faults a step",
        "steps",
        50,
        lambda size: _command("rehearse", definition(size), *_FAULTS),
    )
    yield (
        "sagekeel rehearse --html",
        "steps",
        50,
        lambda size: _command("rehearse", definition(size), *_FAULTS, "--html", page),
    )
    yield (
        "sagekeel rehearse: burst",
        "slots",
        10,
        lambda size: _command("rehearse", manifests(1, cap=size)),
    )
    yield (
        "sagekeel rehearse: endpoints",
        "endpoints",
        2,
        lambda size: _command("rehearse", manifests(size)),
    )
    yield "sagekeel local -- true", "", 0, lambda size: _command("local", "--", "true")
    yield "sagekeel size --time 30", "slots", 4, _size
    for name, case in entry_points.CASES.items():
        yield name, case.unit, case.usual, partial(_entry_point, name)


def _row(name: str, unit: str, usual: int, measure: Measure) -> list[str]:
    sizes = (usual, 10 * usual) if usual else (0,)
    rounds = [[measure(size) for size in sizes] for _ in range(1 if measure is _size else ROUNDS)]
    medians = [
        [median(figures) for figures in zip(*runs, strict=True)]
        for runs in zip(*rounds, strict=True)
    ]
    cells = [
        text for seconds, megabytes in medians for text in (f"{seconds:.3g}", f"{megabytes:.0f}")
    ]
    if not usual:
        return [name, "", *cells, "", "", ""]
    return [name, f"{usual} {unit}", *cells, f"{medians[1][0] / medians[0][0]:.1f}x"]


def _command(*arguments: object) -> tuple[float, float]:
    start = time.perf_counter()
    _, megabytes = _python("sagekeel_cli", *arguments)
    return time.perf_counter() - start, megabytes


def _entry_point(name: str, size: int) -> tuple[float, float]:
    output, megabytes = _python(entry_points.__name__, name, size)
    return float(output), megabytes


def _size(slots: int) -> tuple[float, float]:
    # The model has a process of its own, since a child's peak RSS starts from its parent's.
    command = [sys.executable, "-c", _MODEL, str(slots)]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as model:
        assert model.stdout
        return _command("size", model.stdout.readline().strip(), "--latency=1", "--time=30")


def _python(module: str, *arguments: object) -> tuple[str, float]:
    """The module's output, and its peak megabytes."""
    command = [sys.executable, "-m", module, *map(str, arguments)]
    with (
        TemporaryFile() as errors,
        subprocess.Popen(command, stdout=subprocess.PIPE, stderr=errors) as child,
    ):
        assert child.stdout
        output = child.stdout.read().decode()
        _, status, usage = os.wait4(child.pid, 0)
        if status:
            errors.seek(0)
            raise SystemExit(f"{command} failed:\n{output[-2000:]}{errors.read().decode()[-2000:]}")
    return output, usage.ru_maxrss / _RSS_PER_MB


if __name__ == "__main__":
    main(sys.argv[1:])
