"""Gives the documents of a YAML text new values, and keeps each line that need not change."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

import yaml

from sagekeel.nested import value_at
from sagekeel.sources.parsed import Parsed, ParseError
from sagekeel.sources.yaml_text import parse_yaml
from sagekeel.sources.yaml_writer import indented, yaml_lines

# These are all the line ends that libyaml counts.
_LINE = re.compile("[^\r\n\x85\u2028\u2029]*(?:\r\n|[\r\n\x85\u2028\u2029])")
_DOCUMENT_MARKER = re.compile(r"(---|\.\.\.)\s")


class YamlEditor:
    """Edit documents from first to last, and then read `text`."""

    def __init__(self, text: str) -> None:
        self._newline = "\r\n" if "\r\n" in text else "\n"
        if not text.endswith(("\n", "\r")):
            text += self._newline
        self._lines: list[str] = _LINE.findall(text)
        self._output: list[str] = []
        self._copied_to = 0

    @property
    def text(self) -> str:
        return "".join([*self._output, *self._lines[self._copied_to :]])

    def replace(self, document: Parsed, value: object) -> bool:
        """Returns False if the document had to be written afresh, without its comments."""
        start = document.line_of(()) - 1
        end = start + 1
        while end < len(self._lines) and not _DOCUMENT_MARKER.match(self._lines[end]):
            end += 1
        lines = self._lines[start:end]
        edited = _Document(lines, self._newline).edited(document.value, value)
        # Anchors and merges tie one part to another, so an edit can change more than it means to.
        is_exact = _reads_as(edited, value)
        if not is_exact:
            marker = ["---"] if _DOCUMENT_MARKER.match(lines[0]) else []
            edited = [line + self._newline for line in (*marker, *yaml_lines(value))]
        self._output += [*self._lines[self._copied_to : start], *edited]
        self._copied_to = end
        return is_exact

    def append(self, value: object) -> None:
        """Add a document at the end."""
        self._lines += [line + self._newline for line in ("---", *yaml_lines(value))]


@dataclass
class _Node:
    """Where a value is written. Lines and columns count from 0."""

    line: int
    column: int
    end_line: int
    """The first line after it."""
    end_column: int
    children: list[_Node] = field(default_factory=list)
    """A block list's items, or a block mapping's keys and values by turns. Others have none."""


@dataclass(frozen=True)
class _Item:
    """A list's item, whose lines start with the comments above it."""

    node: _Node
    value: Any
    first_line: int
    dash_line: int
    dash_column: int


class _Document:
    """Each method gives the lines that replace those of one node."""

    def __init__(self, lines: list[str], newline: str) -> None:
        self._lines = lines
        self._newline = newline

    def edited(self, old: object, new: object) -> list[str]:
        events = yaml.parse("".join(self._lines), yaml.CSafeLoader)
        try:
            first = next(event for event in events if isinstance(event, yaml.NodeEvent))
            root = _node(first, events)
        except yaml.YAMLError:  # It needs a %TAG directive above it.
            return []
        lines = self._collection(root, old, new, moved={})
        if lines is None:
            return []
        return [*self._lines[: root.line], *lines, *self._lines[root.end_line :]]

    def _collection(
        self, node: _Node, old: object, new: object, moved: Mapping[str, _Item]
    ) -> list[str] | None:
        """None if the node cannot be edited part by part."""
        if not (node.children and new):
            return None
        if isinstance(old, list) and isinstance(new, list):
            return self._list(node, old, new, moved)
        if isinstance(old, dict) and isinstance(new, dict):
            has_each_key_once = len(node.children) == 2 * len(old)
            if has_each_key_once and old.keys() <= new.keys():
                return self._mapping(node, old, new)
        return None

    def _mapping(self, node: _Node, old: dict[str, Any], new: dict[str, Any]) -> list[str]:
        key_nodes = dict(zip(old, node.children[::2], strict=True))
        value_nodes = dict(zip(old, node.children[1::2], strict=True))
        moved = self._moved_items(value_nodes, old, new)
        lines = []
        copied_to = node.line
        for key, value_node in value_nodes.items():
            if old[key] == new[key]:
                continue
            key_node = key_nodes[key]
            edited = self._collection(value_node, old[key], new[key], moved)
            if edited is None:
                entry = self._entry(key, new[key], key_node.column, moved)
                edited = self._in_place_of(entry, key_node.line, key_node.column, value_node)
                lines += self._lines[copied_to : key_node.line]
            else:
                lines += self._lines[copied_to : value_node.line]
            lines += edited
            copied_to = value_node.end_line
        lines += self._lines[copied_to : node.end_line]
        for key in new:
            if key not in old:
                lines += self._entry(key, new[key], node.column, moved)
        return lines

    def _list(
        self, node: _Node, old: list[Any], new: list[Any], moved: Mapping[str, _Item]
    ) -> list[str]:
        """Items that stay keep their order, and new ones follow them."""
        staying = [item for item in self._items(node, old) if not _is_among(item, moved)]
        lines = []
        for item, value in zip(staying, new, strict=False):
            lines += self._item(item, value)
        return lines + self._added_items(new[len(staying) :], node.column, moved)

    def _item(self, item: _Item, value: object) -> list[str]:
        node = item.node
        if item.value == value:
            return self._lines[item.first_line : node.end_line]
        edited = self._collection(node, item.value, value, moved={})
        if edited is not None:
            return [*self._lines[item.first_line : node.line], *edited]
        fresh = self._fresh([value], item.dash_column)
        replaced = self._in_place_of(fresh, item.dash_line, item.dash_column, node)
        return [*self._lines[item.first_line : item.dash_line], *replaced]

    def _entry(self, key: str, value: Any, column: int, moved: Mapping[str, _Item]) -> list[str]:
        lines = self._fresh({key: value}, column)
        if isinstance(value, list) and value:
            return [lines[0], *self._added_items(value, column + 2, moved)]
        return lines

    def _added_items(self, values: list[Any], column: int, moved: Mapping[str, _Item]) -> list[str]:
        lines = []
        for value in values:
            if item := moved.get(_name(value)):
                lines += indented(self._item(item, value), column - item.dash_column)
            else:
                lines += self._fresh([value], column)
        return lines

    def _moved_items(
        self, nodes: Mapping[str, _Node], old: dict[str, Any], new: dict[str, Any]
    ) -> dict[str, _Item]:
        """The named items that leave one of a mapping's lists for another."""
        names = {key: set(map(_name, each)) for key, each in new.items() if isinstance(each, list)}
        all_names = set().union(*names.values()) - {""}
        moved = {}
        for key in names.keys() & old.keys():
            if isinstance(old[key], list) and old[key] != new[key] and nodes[key].children:
                for item in self._items(nodes[key], old[key]):
                    name = _name(item.value)
                    if name in all_names and name not in names[key]:
                        moved[name] = item
        return moved

    def _items(self, node: _Node, values: list[Any]) -> Iterator[_Item]:
        first_line = node.line
        for child, value in zip(node.children, values, strict=False):
            dash_line = first_line
            while dash_line < child.line and not self._lines[dash_line].lstrip().startswith("-"):
                dash_line += 1
            yield _Item(child, value, first_line, dash_line, node.column)
            first_line = child.end_line

    def _fresh(self, value: object, column: int) -> list[str]:
        return [line + self._newline for line in indented(yaml_lines(value), column)]

    def _in_place_of(self, fresh: list[str], line: int, column: int, old: _Node) -> list[str]:
        """`fresh`, with the dash that stood before the old text and the comment after it."""
        first = self._lines[line][:column] + fresh[0][column:]
        if old.end_column:
            first = first.rstrip("\r\n") + self._lines[old.end_line - 1][old.end_column :]
        return [first, *fresh[1:]]


def _node(event: Any, events: Iterator[Any]) -> _Node:
    """The node that starts with `event`."""
    start = event.start_mark
    children = []
    last_event = event
    if isinstance(event, yaml.CollectionStartEvent):
        while not isinstance(last_event := next(events), yaml.CollectionEndEvent):
            children.append(_node(last_event, events))
    if children and not event.flow_style:
        # The end event of a block stands at whatever follows it.
        node = _Node(start.line, start.column, children[-1].end_line, children[-1].end_column)
        if not (event.anchor or event.tag):
            node.children = children
        return node
    end = last_event.end_mark
    end_line = end.line + 1 if end.column else end.line
    return _Node(start.line, start.column, end_line, end.column)


def _name(item: object) -> str:
    return str(value_at(item, "name") or "")


def _is_among(item: _Item, moved: Mapping[str, _Item]) -> bool:
    other = moved.get(_name(item.value))
    return other is not None and other.node is item.node


def _reads_as(lines: list[str], value: object) -> bool:
    try:
        return [parsed.value for parsed in parse_yaml("".join(lines))] == [value]
    except ParseError:
        return False
