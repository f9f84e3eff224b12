"""Several pods behind one address."""

import asyncio
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from random import Random
from typing import Literal, Self, get_args

from sagekeel_harness.pods.call import Listener
from sagekeel_harness.pods.loop import background_loop, run_in
from sagekeel_harness.pods.pod import Pod
from sagekeel_harness.pods.sockets import BACKLOG
from sagekeel_harness.pods.waiting import PATIENCE
from sagekeel_harness.ports import LOOPBACK
from sagekeel_nginx.settings import BY_NAME

type Balancing = Literal["round_robin", "random"]


class Service(Listener):
    """Spreads connections over running pods. Use it as a context manager.

    Like a Kubernetes Service it knows no HTTP: a connection stays with its pod for as long as it
    is open, and nothing is retried.

    Args:
        balancing: "round_robin" takes the pods in turn, from the first. "random" picks one for
            each connection, as kube-proxy does.
        seed: Makes the random picks repeatable.
    """

    def __init__(
        self, pods: Iterable[Pod], *, balancing: Balancing = "round_robin", seed: int = 0
    ) -> None:
        choices = get_args(Balancing.__value__)
        if balancing not in choices:
            raise ValueError(f"balancing is {balancing!r}; it must be {' or '.join(choices)}.")
        super().__init__()
        self.pods = list(pods)
        """The pods that get new connections. Append to it to scale up."""
        self._balancing = balancing
        self._random = Random(seed)
        self._connections = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._loop = stack.enter_context(background_loop())
            self._choosing = asyncio.Lock()
            listening = asyncio.start_server(self._relay, LOOPBACK, 0, backlog=BACKLOG)
            server = run_in(self._loop, listening)
            self.port = server.sockets[0].getsockname()[1]
            stack.callback(self._loop.call_soon_threadsafe, server.close)
            stack.callback(self.hang_up)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def remove(self, pod: Pod) -> None:
        """Give a pod no new connections. Those that it has stay open."""
        run_in(self._loop, self._remove(pod))

    def drain(self, pod: Pod, timeout: float = PATIENCE) -> int | None:
        """Retire a pod as a rollout does: remove it, stop it gently, and give its exit status."""
        self.remove(pod)
        pod.pre_stop()
        # In place of a preStop sleep. Once this is answered, nginx has accepted every connection
        # that was made before it.
        _ = pod.send(BY_NAME["health_path"].value_in(pod.settings), method="GET").body
        pod.terminate()
        return pod.wait(timeout)

    async def _remove(self, pod: Pod) -> None:
        async with self._choosing:
            self.pods = [other for other in self.pods if other is not pod]

    def _next_pod(self) -> Pod:
        if self._balancing == "random":
            return self._random.choice(self.pods)
        pod = self.pods[self._connections % len(self.pods)]
        self._connections += 1
        return pod

    async def _relay(
        self, from_client: asyncio.StreamReader, to_client: asyncio.StreamWriter
    ) -> None:
        with closing(to_client), suppress(OSError, asyncio.CancelledError):
            async with self._choosing:
                if not self.pods:
                    return
                pod = self._next_pod()
                from_pod, to_pod = await asyncio.open_connection(pod.host, pod.port)
            with closing(to_pod):
                await asyncio.gather(_copy(from_client, to_pod), _copy(from_pod, to_client))


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with closing(target), suppress(OSError):
        while data := await source.read(2**16):
            target.write(data)
            await target.drain()
