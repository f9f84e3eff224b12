"""Several pods behind one address."""

import asyncio
from collections.abc import Iterable
from contextlib import ExitStack, closing, suppress
from typing import Self

from sagekeel_harness.pods.call import Listener
from sagekeel_harness.pods.loop import background_loop, run_in
from sagekeel_harness.pods.pod import Pod
from sagekeel_harness.pods.sockets import BACKLOG, LOOPBACK
from sagekeel_harness.pods.waiting import PATIENCE


class Service(Listener):
    """Spreads connections over running pods. Use it as a context manager.

    Like a Kubernetes Service it knows no HTTP: a connection stays with its pod for as long as it is open, and nothing
    is retried. Unlike one it takes the pods in turn, from the first, so that tests are repeatable.
    """

    def __init__(self, pods: Iterable[Pod]) -> None:
        super().__init__()
        self.pods = list(pods)
        """The pods that get new connections. Append to it to scale up."""
        self._connections = 0

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            self._loop = stack.enter_context(background_loop())
            self._choosing = asyncio.Lock()
            server = run_in(
                self._loop, asyncio.start_server(self._relay, LOOPBACK, 0, backlog=BACKLOG)
            )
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
        """Retire a pod as a rollout does: remove it, send it SIGTERM, and return its exit status once it has ended."""
        self.remove(pod)
        # In place of a preStop sleep: once this is answered, nginx has accepted every connection made before it.
        _ = pod.send(pod.settings.get("SAGEKEEL_HEALTH_PATH", "/ping"), method="GET").body
        pod.terminate()
        return pod.wait(timeout)

    async def _remove(self, pod: Pod) -> None:
        async with self._choosing:
            self.pods = [other for other in self.pods if other is not pod]

    async def _relay(
        self, caller_reader: asyncio.StreamReader, caller: asyncio.StreamWriter
    ) -> None:
        with closing(caller), suppress(OSError, asyncio.CancelledError):
            async with self._choosing:
                if not self.pods:
                    return
                chosen = self.pods[self._connections % len(self.pods)]
                self._connections += 1
                pod_reader, pod = await asyncio.open_connection(LOOPBACK, chosen.port)
            with closing(pod):
                await asyncio.gather(_copy(caller_reader, pod), _copy(pod_reader, caller))


async def _copy(source: asyncio.StreamReader, target: asyncio.StreamWriter) -> None:
    with closing(target), suppress(OSError):
        while data := await source.read(2**16):
            target.write(data)
            await target.drain()
