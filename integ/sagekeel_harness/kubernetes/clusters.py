"""The clusters that stacks deploy to."""

from collections.abc import Callable

from sagekeel_harness.kubernetes.memory import MemoryCluster
from sagekeel_harness.kubernetes.objects import Cluster, Manifest
lazy from sagekeel_harness.kubernetes.kubectl import Server, ServerCluster


class Clusters:
    """Each cluster's objects are kept in memory. With a server, kubectl also sends them there."""

    def __init__(self, note: Callable[[str], None]) -> None:
        self.server: Server | None = None
        self._note = note
        self._in_memory: dict[str, MemoryCluster] = {}

    def named(self, name: str) -> Cluster:
        own = self._in_memory.setdefault(name, MemoryCluster(self._note))
        if self.server is None:
            return own
        others = [cluster for cluster in self._in_memory.values() if cluster is not own]
        return ServerCluster(self.server, own, others, self._note)

    def objects(self) -> list[Manifest]:
        return [manifest for cluster in self._in_memory.values() for manifest in cluster.objects()]
