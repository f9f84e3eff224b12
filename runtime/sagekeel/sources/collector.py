"""Gathers the documents of one file, whether they stand alone or are held as text inside something else."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any, Literal

from sagekeel.nested import value_at
from sagekeel.problems import Path, shown
from sagekeel.sources import stand_ins
from sagekeel.sources.document import Document, Loaded
from sagekeel.sources.files import parse_text
from sagekeel.sources.parsed import Parsed, ParseError
from sagekeel.tokens import is_unresolved

_BLOCKS: tuple[Path, ...] = ((), ("Fn::Sub",), ("Fn::Sub", 0))


@dataclass(frozen=True)
class Collector:
    """Adds to `loaded` what one file holds. `replace` gives one that knows more, such as the resource's name."""

    loaded: Loaded
    file: str
    uses_stand_ins: bool
    name: str = ""
    address: str = ""
    suppressions: Mapping[str, str] = field(default_factory=dict)
    guessed: Mapping[str, Any] = field(default_factory=dict)

    def pipeline(self, parsed: Parsed, name: object = None, parallelism: object = None) -> None:
        limit = str(parallelism)
        self._add(
            "pipeline", parsed, name, int(limit) if limit.isdecimal() and len(limit) < 10 else None
        )

    def pipeline_text(
        self, place: Parsed, text: object, name: object = None, parallelism: object = None
    ) -> None:
        """A definition held as the string `text`, which is what `place` resolves to."""
        if isinstance(text, dict):
            self.pipeline(replace(place, value=text), name, parallelism)
            return
        for parsed in self.embedded(place, text, "definition", ".json"):
            if isinstance(parsed.value, dict):
                self.pipeline(parsed, name, parallelism)
            else:
                self.error(
                    place, f"The definition is {shown(parsed.value)}; it must be a JSON object."
                )

    def manifests(self, parsed: Parsed) -> None:
        """One Kubernetes object, or a list of them in JSON's form or in Kubernetes' own."""
        value = parsed.value
        if isinstance(value, list):
            for index in range(len(value)):
                self.manifests(parsed.part(index))
        elif str(value_at(value, "kind")).endswith("List") and isinstance(value.get("items"), list):
            self.manifests(parsed.part("items"))
        elif isinstance(value, dict):
            self._add("manifest", parsed, value_at(value, "metadata", "name"))

    def embedded(self, place: Parsed, text: object, what: str, suffix: str) -> list[Parsed]:
        """The values in `text`, with lines that point into the file around it. Why there are none is recorded."""
        if not isinstance(text, str) or not text.strip():
            self.error(place, f"The {what} is {shown(text)}; it must be text that is not empty.")
            return []
        first_line = next(filter(None, map(place.block_line, _BLOCKS)), None)

        def outer(line: int) -> int:
            return place.line_of(()) if first_line is None else first_line + line - 1

        def placed(inner: Parsed) -> Parsed:
            return Parsed(inner.value, lambda path: outer(inner.line_of(path)), inner.problems)

        quoted = stand_ins.quote_bare_tokens(text) if suffix == ".json" else text
        try:
            values = parse_text(quoted, suffix)
        except ParseError as error:
            if quoted == text:
                self._record(
                    self.loaded.errors, outer(error.line), f"The {what} cannot be read. {error}"
                )
            else:
                self.skip(
                    place,
                    f"The {what} is put together from parts that are known only at deploy time.",
                )
            return []
        if any(is_unresolved(inner.value) for inner in values):
            self.skip(place, f"The whole {what} is known only at deploy time.")
            return []
        return [placed(inner) for inner in values]

    def skip(self, place: Parsed, why: str) -> None:
        self._record(self.loaded.skipped, place.line_of(()), why)

    def skip_s3_definition(self, place: Parsed) -> None:
        self.skip(
            place, "The definition is in S3, and sagekeel reads only local files. Give it a copy."
        )

    def error(self, place: Parsed, why: str) -> None:
        self._record(self.loaded.errors, place.line_of(()), why)

    def _record(self, messages: list[str], line: int, why: str) -> None:
        messages.append(
            f"{self.file}:{line}: {self.name}: {why}" if self.name else f"{self.file}:{line}: {why}"
        )

    def _add(
        self,
        kind: Literal["pipeline", "manifest"],
        parsed: Parsed,
        name: object,
        parallelism: int | None = None,
    ) -> None:
        if not isinstance(name, str) or not name or is_unresolved(name):
            name = self.name or PurePath(self.file).stem.strip("<>")
        used = dict(self.guessed)
        data = stand_ins.fill(parsed.value, used) if self.uses_stand_ins else parsed.value
        described = stand_ins.described(used)
        place = self.file, parsed.line_of, parsed.problems
        document = Document(
            kind, name, data, *place, self.suppressions, parallelism, described, self.address
        )
        self.loaded.documents.append(document)
