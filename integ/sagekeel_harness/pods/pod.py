"""One pod: the real sidecar in front of a model."""

import os
from contextlib import ExitStack
from http.client import HTTPException
from typing import Any, Literal, Protocol, Self, get_args
from urllib.parse import urlsplit

from sagekeel import SagekeelError
from sagekeel_harness.pods.call import Call, Listener
from sagekeel_harness.pods.model import ScriptedModel
from sagekeel_harness.pods.model_image import ModelImage
from sagekeel_harness.pods.native import native_sidecar
from sagekeel_harness.pods.settings import Source, settings_of
from sagekeel_harness.pods.sockets import Address, PeersUnavailable
from sagekeel_harness.pods.waiting import PATIENCE, wait_until
from sagekeel_harness.ports import LOOPBACK
from sagekeel_nginx import native_nginx_problem
from sagekeel_nginx.settings import BY_NAME, Option
lazy from sagekeel_harness.pods.container import container_sidecar, model_container

type Runtime = Literal["auto", "native", "container"]
type Model = ScriptedModel | ModelImage | str | None

_RUNTIME_VARIABLE = "SAGEKEEL_POD_RUNTIME"


class _Program(Protocol):
    def log(self) -> str: ...
    def exit_status(self) -> int | None: ...
    def terminate(self) -> None: ...
    def pre_stop(self) -> None: ...
    def kill(self) -> None: ...
    def freeze(self) -> None: ...
    def thaw(self) -> None: ...


class Pod(Listener):
    """The sidecar on loopback, in front of a model. As a context manager, it is entered when ready.

    Args:
        settings: `RequestLimits`, an `Endpoint`, SAGEKEEL_* variables, or the path of a manifest,
            template or cdk.out.
        model: A `ScriptedModel` (started here if it is not running), a `ModelImage`, or the address
            of a running server. By default the pod has a `ScriptedModel` of its own, `pod.model`.
        runtime: "auto" is what $SAGEKEEL_POD_RUNTIME says; failing that, this machine's nginx if
            it has Lua, else the container.
        name: Which endpoint, if the path has several.
        address: Where to listen, from `peer_addresses`. By default, on free ports of 127.0.0.1.
        options: The sidecar's settings by name, such as `queue_timeout=1` or `shed_late=False`.
    """

    def __init__(
        self,
        settings: Source,
        model: Model = None,
        runtime: Runtime = "auto",
        *,
        name: str | None = None,
        address: Address | None = None,
        **options: Option | None,
    ) -> None:
        super().__init__()
        self.settings = settings_of(settings, name, options)
        self.runtime, self._why_not_native = _choose_runtime(runtime)
        self._model = _host_and_port(model) if isinstance(model, str) else model
        self._address = address
        self._programs: dict[str, _Program] = {}
        self._last_log = ""

    def __enter__(self) -> Self:
        with ExitStack() as stack:
            upstream = self._start_model(stack)
            self._start_sidecar(stack, upstream)
            stack.callback(self._close)
            self._wait_for_answer("/live", PATIENCE)
            if isinstance(self._model, ModelImage):
                self._wait_for_answer("/ready", self._model.startup_timeout)
            self._stack = stack.pop_all()
        return self

    def __exit__(self, *error: object) -> None:
        self._stack.close()

    def __repr__(self) -> str:
        return f"<Pod {self.runtime} {self.url if self._programs else 'not running'}>"

    @property
    def model(self) -> ScriptedModel:
        if not isinstance(self._model, ScriptedModel):
            raise AttributeError("This pod's model is not a ScriptedModel.")
        return self._model

    @property
    def admin_url(self) -> str:
        return f"http://{self.host}:{self.admin_port}"

    @property
    def active(self) -> int:
        """Requests at the model, by the sidecar's count."""
        return self._load()[0]

    @property
    def queued(self) -> int:
        return self._load()[1]

    def admin(self, path: str) -> Call:
        """GET from the admin port: /ready, /live or /metrics. The answer has been read."""
        call = Call(self.admin_port, "GET", path, host=self.host)
        _ = call.body
        return call

    def metrics(self) -> dict[str, float]:
        """Each sample's value, by its name with the labels as they are printed."""
        lines = self.admin("/metrics").body.decode().splitlines()
        samples = (line.rpartition(" ") for line in lines if line and not line.startswith("#"))
        return {name: float(value) for name, _, value in samples}

    def wait_for(self, *, active: int | None = None, queued: int | None = None) -> None:
        """Return once the sidecar counts exactly so many requests."""

        def counts_them() -> bool:
            active_now, queued_now = self._load()
            return active in (None, active_now) and queued in (None, queued_now)

        wait_until(counts_them, f"active={active} and queued={queued}")

    def arrive(self, path: str = "/invocations", **request: Any) -> Call:
        """`send`, and return once the request has a slot, a place in the queue or an answer.

        Hold the model first, and those of its peers.
        """
        before = self._taken()
        call = self.send(path, **request)
        wait_until(lambda: self._taken() > before or call.answered, f"the sidecar to count {path}")
        return call

    def occupy(self, count: int, path: str = "/invocations", **request: Any) -> list[Call]:
        """Fill slots, then the queue, with `count` requests that arrive in order: ?n=0, ?n=1…"""
        __tracebackhide__ = True
        before = self._taken()
        separator = "&" if "?" in path else "?"
        calls = [self.arrive(f"{path}{separator}n={n}", **request) for n in range(count)]
        taken = self._taken() - before
        if taken != count:
            raise AssertionError(
                f"Only {taken} of {count} requests are at the model or in the queue. "
                "The others were refused or, unless model.hold() came first, answered."
            )
        if isinstance(self._model, ScriptedModel):
            active = self.active
            wait_until(
                lambda: self.model.active >= active, "the admitted requests to reach the model"
            )
        return calls

    def log(self) -> str:
        """What nginx, and a model's container, have written. It outlasts the pod."""
        if not self._programs:
            return self._last_log
        if len(self._programs) == 1:
            return self._programs["sidecar"].log()
        return "".join(f"[{name}]\n{program.log()}" for name, program in self._programs.items())

    def pre_stop(self) -> None:
        """Run the preStop hook without its wait: answers soon say `Connection: close`."""
        self._programs["sidecar"].pre_stop()

    def terminate(self) -> None:
        """Send the sidecar SIGTERM, as Kubernetes does, without waiting for it to drain."""
        self._programs["sidecar"].terminate()

    def kill(self) -> None:
        """End the sidecar at once, as the loss of its node would."""
        self._programs["sidecar"].kill()
        self.wait()

    def freeze(self) -> None:
        """Stop the sidecar until `thaw`. Its ports still take connections, and answer none."""
        self._programs["sidecar"].freeze()

    def thaw(self) -> None:
        self._programs["sidecar"].thaw()

    def wait(self, timeout: float = PATIENCE) -> int | None:
        """The sidecar's exit status, once it has ended."""
        sidecar = self._programs["sidecar"]
        wait_until(lambda: sidecar.exit_status() is not None, "the sidecar to end", timeout)
        return sidecar.exit_status()

    def _load(self) -> tuple[int, int]:
        metrics = self.metrics()
        return int(metrics["sagekeel_active_requests"]), int(metrics["sagekeel_queued_requests"])

    def _taken(self) -> int:
        """The requests that run here, wait, or run on a peer."""
        metrics = self.metrics()
        states = ("active", "queued", "relayed")
        return sum(int(metrics[f"sagekeel_{state}_requests"]) for state in states)

    def _start_model(self, stack: ExitStack) -> tuple[str, int]:
        self._model = self._model or ScriptedModel()
        model = self._model
        if isinstance(model, tuple):
            return model
        if isinstance(model, ScriptedModel):
            if not model.is_entered:
                stack.enter_context(model)
            model.health_path = self.settings.get(
                BY_NAME["health_path"].variable, model.health_path
            )
            return LOOPBACK, model.port
        container = stack.enter_context(model_container(model))
        self._programs["model"] = container
        return LOOPBACK, container.port

    def _start_sidecar(self, stack: ExitStack, upstream: tuple[str, int]) -> None:
        if self.runtime == "native":
            address = self._start_native(stack, upstream)
        else:
            address = self._start_container(stack, upstream)
        self.host = address.host
        self.port = address.port
        self.admin_port = address.admin_port

    def _start_native(self, stack: ExitStack, upstream: tuple[str, int]) -> Address:
        sidecar = stack.enter_context(native_sidecar(self.settings, upstream, self._address))
        self.pid = sidecar.process.pid
        self._programs["sidecar"] = sidecar
        return sidecar.address

    def _start_container(self, stack: ExitStack, upstream: tuple[str, int]) -> Address:
        try:
            sidecar = stack.enter_context(container_sidecar(self.settings, upstream, self._address))
        except SagekeelError as error:
            if not self._why_not_native or isinstance(error, PeersUnavailable):
                raise
            raise SagekeelError(
                f"A pod needs nginx with Lua, or Docker. {self._why_not_native} {error}"
            ) from None
        self.container = sidecar.wrapped
        self._programs["sidecar"] = sidecar
        return sidecar.address

    def _wait_for_answer(self, path: str, timeout: float) -> None:
        def answers() -> bool:
            for name, program in self._programs.items():
                if (status := program.exit_status()) is not None:
                    raise SagekeelError(
                        f"The {name} stopped with status {status}:\n{program.log().strip()}"
                    )
            try:
                return self.admin(path).status == 200
            except ConnectionError, HTTPException:
                return False

        try:
            wait_until(answers, f"the pod's {path} to answer 200", timeout)
        except TimeoutError as error:
            raise SagekeelError(f"{error}\n{self.log()}") from None

    def _close(self) -> None:
        self._last_log = self.log()
        self._programs.clear()
        self.hang_up()


def _choose_runtime(runtime: str) -> tuple[str, str | None]:
    """The runtime, and why not nginx if that is the reason for the container."""
    choices = get_args(Runtime.__value__)
    rule = f"it must be one of {', '.join(choices)}."
    if runtime not in choices:
        raise ValueError(f"runtime is {runtime!r}; {rule}")
    if runtime == "auto":
        runtime = os.environ.get(_RUNTIME_VARIABLE, "").lower() or "auto"
        if runtime not in choices:
            raise SagekeelError(f"{_RUNTIME_VARIABLE} is {runtime!r}; {rule}")
    if runtime == "container":
        return "container", None
    problem = native_nginx_problem()
    if problem is None:
        return "native", None
    if runtime == "native":
        raise SagekeelError(problem)
    return "container", problem


def _host_and_port(server: str) -> tuple[str, int]:
    url = urlsplit(server if "://" in server else f"http://{server}")
    if url.scheme != "http" or not url.hostname:
        raise ValueError(
            f"model is {server!r}; it must be HOST:PORT or an http:// URL, as it is inside a pod."
        )
    return url.hostname, url.port or 80
