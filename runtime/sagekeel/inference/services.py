"""Which Services lead to a workload's pods, and to which of their ports."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sagekeel.nested import items_at, mapping_at, value_at
from sagekeel.problems import Path
from sagekeel.sources.document import Document

type _Label = tuple[str, str]

_SERVICE_SELECTOR = ("spec", "selector")


class SelectorIndex:
    """Objects that select pods by their labels, indexed so that a search does not read all."""

    def __init__(self, objects: Iterable[Any], selector_path: Path) -> None:
        selecting = [(each, _pairs(mapping_at(each, *selector_path))) for each in objects]
        uses = Counter(label for _, selector in selecting for label in selector)
        # A pod must have every label of a selector, so the rarest one is enough to find it by.
        # An empty selector takes every pod, and goes under None.
        self._by_label: dict[_Label | None, list[tuple[Any, set[_Label]]]] = defaultdict(list)
        for manifest, selector in selecting:
            rarest = min(sorted(selector), key=uses.__getitem__, default=None)
            self._by_label[rarest].append((manifest, selector))

    def selecting(self, workload: object) -> list[Any]:
        labels = _pairs(pod_labels(workload))
        return [
            manifest
            for label in (None, *sorted(labels))
            for manifest, selector in self._by_label.get(label, ())
            if selector <= labels and _may_share_namespace(manifest, workload)
        ]


class Services(SelectorIndex):
    """The Services among some Kubernetes objects."""

    def __init__(self, objects: Iterable[Any]) -> None:
        super().__init__(filter(_is_service, objects), _SERVICE_SELECTOR)


class ServicesByFile:
    """Finds the Services that go with a workload, among the documents of many files."""

    def __init__(self, documents: Iterable[Document]) -> None:
        files: dict[str, list[Any]] = defaultdict(list)
        for document in documents:
            files[document.file].append(document.data)
        self._in_file = {file: Services(objects) for file, objects in files.items()}
        self._anywhere = Services(each for objects in files.values() for each in objects)

    def beside(self, workload: Document) -> Services:
        """Those of its own file, if one leads to it: another file may be another environment."""
        own = self._in_file.get(workload.file)
        if own and own.selecting(workload.data):
            return own
        return self._anywhere


def pod_labels(workload: object) -> dict[str, Any]:
    return mapping_at(workload, "spec", "template", "metadata", "labels")


def _may_share_namespace(one: object, other: object) -> bool:
    """An object that names no namespace goes wherever it is applied."""
    namespace = value_at(one, "metadata", "namespace")
    other_namespace = value_at(other, "metadata", "namespace")
    return not namespace or not other_namespace or namespace == other_namespace


def is_headless(service: object) -> bool:
    """Callers of such a Service reach a pod directly, at whichever port they choose."""
    return bool(value_at(service, "spec", "clusterIP") == "None")


def target_ports(service: object) -> Iterator[tuple[Path, Any]]:
    """Each of a Service's TCP ports, with the number or the name of the pod's port behind it."""
    for path, port in items_at(service, "spec", "ports"):
        if value_at(port, "protocol") in (None, "TCP"):
            yield path, value_at(port, "targetPort") or value_at(port, "port")


def _is_service(manifest: object) -> bool:
    is_core_service = (
        value_at(manifest, "kind") == "Service" and value_at(manifest, "apiVersion") == "v1"
    )
    return is_core_service and bool(mapping_at(manifest, *_SERVICE_SELECTOR))


def _pairs(labels: Mapping[str, Any]) -> set[_Label]:
    return {(key, str(value)) for key, value in labels.items()}
