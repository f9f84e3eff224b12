"""The ways to run a fleet that are compared. Each has the same slots and places in all."""

from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field

from bench.sidecar.proxies import program
from sagekeel import RequestLimits
from sagekeel_harness.pods import Pod, peer_addresses
from sagekeel_harness.ports import LOOPBACK
from sagekeel_nginx.settings import Option

REFUSED = 503
"""The overflow status of every arm, since HAProxy 2.6 can retry a 503 but not a 429."""

OBJECTIVE_HEADER = "x-llm-d-inference-objective"

_HAPROXY = """
global
    nbthread 1
    maxconn 2000
defaults
    mode http
    option abortonclose
    http-reuse always
    timeout connect 60s
    timeout client 1h
    timeout server 1h
frontend clients
    bind 127.0.0.1:{port} backlog 4096
    option http-buffer-request
    {frontend}
    default_backend pods
backend pods
    balance leastconn
    {backend}
"""


@dataclass(frozen=True)
class Shape:
    pods: int
    slots: int
    places: int
    """Each pod's queue."""

    def __str__(self) -> str:
        return f"{self.pods} x ({self.slots}, {self.places})"

    @property
    def all_slots(self) -> int:
        return self.pods * self.slots

    @property
    def limits(self) -> RequestLimits:
        return RequestLimits(self.slots, self.places, REFUSED)


@dataclass(frozen=True)
class Running:
    fronts: list[tuple[str, int]]
    """The hosts and ports among which the clients' balancer picks."""
    pods: list[Pod] = field(default_factory=list)

    def total(self, metric: str) -> float:
        return sum(pod.metrics()[metric] for pod in self.pods)


@dataclass(frozen=True)
class Sidecars:
    peers: bool
    options: Mapping[str, Option] = frozendict()

    def __str__(self) -> str:
        return "Peers" if self.peers else "Pods alone"

    @contextmanager
    def before(self, shape: Shape, models: Sequence[int]) -> Iterator[Running]:
        with ExitStack() as stack:
            addresses = stack.enter_context(peer_addresses(shape.pods))
            options = dict(self.options)
            if self.peers:
                options["peers"] = [address.host for address in addresses]
            pods = []
            for address, model in zip(addresses, models, strict=True):
                upstream = f"{LOOPBACK}:{model}"
                pod = Pod(shape.limits, upstream, "native", name=None, address=address, **options)
                pods.append(stack.enter_context(pod))
            yield Running([(pod.host, pod.port) for pod in pods], pods)


@dataclass(frozen=True)
class Central:
    """One HAProxy that holds every model's cap and the whole queue."""

    queue: int | None = None
    """By default, as many places as the pods have together."""
    wait: str = "60s"
    ranked: bool = False
    """Serve the objective "chat" first, and refuse only the others."""

    def __str__(self) -> str:
        name = "Central HAProxy"
        if self.queue is not None:
            name += f", queue {self.queue}"
        if self.wait != "60s":
            name += f", {self.wait}"
        return name

    @contextmanager
    def before(self, shape: Shape, models: Sequence[int]) -> Iterator[Running]:
        queue = shape.pods * shape.places if self.queue is None else self.queue
        # It counts running and waiting requests together, so that a queue of 0 works too.
        is_full = f"{{ be_conn(pods) ge {shape.all_slots + queue} }}"
        frontend = [f"http-request deny deny_status {REFUSED} if {is_full}"]
        if self.ranked:
            is_chat = f"{{ req.hdr({OBJECTIVE_HEADER}) -m str chat }}"
            frontend[0] += f" !{is_chat}"
            frontend.append(f"http-request set-priority-class int(-1) if {is_chat}")
        backend = [f"timeout queue {self.wait}"]
        backend += [f"server m{port} {LOOPBACK}:{port} maxconn {shape.slots}" for port in models]
        with _haproxy(frontend, backend) as front:
            yield Running([front])


@dataclass(frozen=True)
class Replicated:
    """Two HAProxy replicas before pods alone. Each tries up to eight pods, least busy first."""

    options: Mapping[str, Option] = frozendict()

    def __str__(self) -> str:
        return "Two HAProxy replicas"

    @contextmanager
    def before(self, shape: Shape, models: Sequence[int]) -> Iterator[Running]:
        with Sidecars(peers=False, options=self.options).before(shape, models) as alone:
            backend = [
                f"retry-on {REFUSED}",
                f"retries {min(shape.pods, 8) - 1}",
                "option redispatch 1",
                *(f"server {host} {host}:{port}" for host, port in alone.fronts),
            ]
            with _haproxy([], backend) as first, _haproxy([], backend) as second:
                yield Running([first, second], alone.pods)


type Arm = Sidecars | Central | Replicated

PEERS = Sidecars(peers=True)
ALONE = Sidecars(peers=False)
CENTRAL = Central()
REPLICATED = Replicated()
ARMS: tuple[Arm, ...] = (PEERS, CENTRAL, REPLICATED, ALONE)


@contextmanager
def _haproxy(frontend: Sequence[str], backend: Sequence[str]) -> Iterator[tuple[str, int]]:
    with program(
        ["haproxy", "-db", "-f"],
        _HAPROXY,
        frontend="\n    ".join(frontend),
        backend="\n    ".join(backend),
    ) as running:
        yield LOOPBACK, running.port
