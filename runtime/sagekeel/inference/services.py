"""Which Services lead to a workload's pods, and to which of their ports."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

from sagekeel.nested import items_at, mapping_at, value_at
from sagekeel.problems import Path
from sagekeel.sources.document import Document


class Services:
    """The Services among some Kubernetes objects, indexed so that a search does not read all."""

    def __init__(self, objects: Iterable[Any]) -> None:
        services = [each for each in objects if _is_service(each)]
        uses: dict[tuple[str, str], int] = defaultdict(int)
        for service in services:
            for label in _pairs(_selector(service)):
                uses[label] += 1
        # A pod must have every label of a selector, so the rarest one is enough to find it by.
        self._by_label: dict[tuple[str, str], list[Any]] = defaultdict(list)
        for service in services:
            rarest = min(_pairs(_selector(service)), key=uses.__getitem__)
            self._by_label[rarest].append(service)

    def selecting(self, workload: object) -> list[Any]:
        labels = _pairs(pod_labels(workload))
        return [
            service
            for label in sorted(labels)
            for service in self._by_label.get(label, ())
            if _pairs(_selector(service)) <= labels and may_share_namespace(service, workload)
        ]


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


def may_share_namespace(one: object, other: object) -> bool:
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
    return is_core_service and bool(_selector(manifest))


def _selector(service: object) -> dict[str, Any]:
    return mapping_at(service, "spec", "selector")


def _pairs(labels: Mapping[str, Any]) -> set[tuple[str, str]]:
    return {(key, str(value)) for key, value in labels.items()}
