"""What a message calls a field: its path, or the option that wrote it."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from sagekeel.lint.findings import dotted
from sagekeel.problems import Path

type NameOf = Callable[[Path], str]


@dataclass(frozen=True)
class FieldNames:
    """Names a field from the nearest option above it, as in liveness_probe.httpGet.port."""

    options: Mapping[Path, str]

    def __call__(self, path: Path) -> str:
        for length in range(len(path), 0, -1):
            if option := self.options.get(path[:length]):
                return dotted((option, *path[length:]))
        return dotted(path)
