"""Gathers the documents of one file, whether they stand alone or are text inside something else."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from pathlib import PurePath
from typing import Any

from sagekeel.nested import value_at
from sagekeel.problems import Path, shown
from sagekeel.sources import stand_ins
from sagekeel.sources.document import Document, Kind, Loaded, Skipped, StandIn
from sagekeel.sources.files import parse_text
from sagekeel.sources.parsed import (
    MAX_DOCUMENTS,
    TOO_MANY_DOCUMENTS,
    Parsed,
    ParseError,
    count_values,
)
from sagekeel.tokens import is_unresolved

MAX_VALUES_IN_A_DOCUMENT = 400_000

# Where a template's string can be a YAML block: by itself, or as the text of an Fn::Sub.
_BLOCK_PATHS: tuple[Path, ...] = ((), ("Fn::Sub",), ("Fn::Sub", 0))


@dataclass(frozen=True)
class Collector:
    """Adds to `loaded` what one file holds. `within` gives the collector for one resource."""

    loaded: Loaded
    file: str
    parse_file: Callable[[str], list[Parsed]]
    uses_stand_ins: bool
    origin: tuple[str, ...]
    resource: str = ""
    address: str = ""
    suppressions: Mapping[str, str] = field(default_factory=dict)
    stand_ins: Mapping[str, StandIn] = field(default_factory=dict)
    """Those that were chosen on the way to this resource."""
    fix_for_tokens: str = (
        "Write its text in the template, with only single values left to a deploy."
    )

    def within(self, resource: str, **changes: Any) -> Collector:
        return replace(self, resource=resource, origin=(*self.origin, resource), **changes)

    def pipeline(self, parsed: Parsed, properties: Mapping[str, Any] = frozendict()) -> None:
        given = {key: value for key, value in properties.items() if value is not None}
        self._add("pipeline", parsed, given.get("PipelineName"), given)

    def pipeline_text(
        self, place: Parsed, text: object, properties: Mapping[str, Any] = frozendict()
    ) -> None:
        """A definition held as the string `text`, which is what `place` resolves to."""
        if isinstance(text, dict):
            self.pipeline(replace(place, value=text), properties)
            return
        for parsed in self.embedded(place, text, "definition", ".json"):
            if isinstance(parsed.value, dict):
                self.pipeline(parsed, properties)
            else:
                found = shown(parsed.value)
                self.error(place, f"The definition is {found}; it must be a JSON object.")

    def manifests(self, parsed: Parsed) -> None:
        """One Kubernetes object, or a list of them in JSON's form or in Kubernetes' own."""
        value = parsed.value
        if isinstance(value, list):
            for item in parsed.items():
                self.manifests(item)
        elif str(value_at(value, "kind")).endswith("List") and isinstance(value.get("items"), list):
            self.manifests(parsed.part("items"))
        elif isinstance(value, dict):
            self._add("manifest", parsed, value_at(value, "metadata", "name"), {})

    def embedded(self, place: Parsed, text: object, what: str, suffix: str) -> list[Parsed]:
        """The values in `text`, with lines of the file around it. If none, it records why."""
        if not isinstance(text, str) or not text.strip():
            self.error(place, f"The {what} is {shown(text)}; it must be text that is not empty.")
            return []
        first_line = next(filter(None, map(place.block_line, _BLOCK_PATHS)), None)

        def line_in_file(line: int) -> int:
            if first_line is None:
                return place.line_of(())
            return first_line + line - 1

        def placed_in_file(inner: Parsed) -> Parsed:
            return Parsed(
                inner.value,
                line_of=lambda path: line_in_file(inner.line_of(path)),
                problems=inner.problems,
                json_text=inner.json_text,
            )

        quoted = stand_ins.quote_bare_tokens(text) if suffix == ".json" else text
        try:
            values = parse_text(quoted, suffix)
        except ParseError as error:
            if quoted == text:
                where = self._place(line_in_file(error.line))
                self.loaded.errors.append(f"{where}: The {what} cannot be read. {error}")
            else:
                reason = f"The {what} is put together from parts known only at deploy time."
                self.skip(place, reason, self.fix_for_tokens)
            return []
        if any(is_unresolved(inner.value) for inner in values):
            self.skip_token(place, what)
            return []
        return [placed_in_file(inner) for inner in values]

    def skip(self, place: Parsed, reason: str, fix: str) -> None:
        self.loaded.skipped.append(Skipped(self._place(place.line_of(())), reason, fix))

    def skip_token(self, place: Parsed, what: str) -> None:
        self.skip(place, f"The whole {what} is known only at deploy time.", self.fix_for_tokens)

    def skip_s3_definition(self, place: Parsed) -> None:
        reason = "The definition is in S3, and sagekeel reads only local files."
        self.skip(place, reason, "Give the definition inline, or check a local copy.")

    def error(self, place: Parsed, why: str) -> None:
        self.loaded.errors.append(f"{self._place(place.line_of(()))}: {why}")

    def _place(self, line: int) -> str:
        if self.resource:
            return f"{self.file}:{line}: {self.resource}"
        return f"{self.file}:{line}"

    def _add(self, kind: Kind, parsed: Parsed, name: object, properties: Mapping[str, Any]) -> None:
        if len(self.loaded.documents) == MAX_DOCUMENTS:
            raise ParseError(TOO_MANY_DOCUMENTS)
        if count_values(parsed.value) > MAX_VALUES_IN_A_DOCUMENT:
            limit = f"{MAX_VALUES_IN_A_DOCUMENT:,}"
            self.error(parsed, f"The {kind} holds over {limit} values, which is the limit.")
            return
        if not isinstance(name, str) or not name or is_unresolved(name):
            name = self.resource or PurePath(self.file).stem.strip("<>")
        used = dict(self.stand_ins)
        data = stand_ins.fill(parsed.value, used) if self.uses_stand_ins else parsed.value
        document = Document(
            kind,
            name,
            data,
            file=self.file,
            line_of=parsed.line_of,
            problems=parsed.problems,
            suppressions=self.suppressions,
            properties=properties,
            origin=self.origin,
            address=self.address,
            json_text=None if used else parsed.json_text,
            stand_ins=tuple(used.values()),
        )
        self.loaded.documents.append(document)
