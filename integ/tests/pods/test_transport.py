"""The client transport, on both libraries, plain and asynchronous, against real pods."""

import asyncio
import gzip
import io
import json
import threading
import time

import httpcore
import httpx
import httpx2
import openai
import pytest

from sagekeel import RequestLimits
from sagekeel.inference import AsyncOverflowTransport, OverflowTransport, RetryBudget
from sagekeel_harness.pods import Reply

REFUSAL = json.dumps(
    {
        "error": "Too many concurrent requests",
        "max_concurrent": 1,
        "max_queue_size": 0,
        "current": 1,
    }
)
OVERFLOW = Reply(status=503, body=REFUSAL.encode())
CHUNKS = [
    json.dumps({"choices": [{"index": 0, "delta": {"content": word}}]}) for word in ("Hel", "lo")
]


class Caller:
    def __init__(self, library, runner):
        self.library = library
        self.runner = runner
        self.clients = []

    def client(self, **options):
        """A function that posts through one transport."""
        options = {"backoff": 0.001, **options}
        if self.runner:
            client = self.library.AsyncClient(
                transport=AsyncOverflowTransport(**options), timeout=30
            )
        else:
            client = self.library.Client(transport=OverflowTransport(**options), timeout=30)
        self.clients.append(client)
        return lambda url, **request: self.finish(client.post(url, **request))

    def finish(self, result):
        return self.runner.run(result) if self.runner else result

    def stream_of(self, data):
        async def produce():
            yield data

        return produce() if self.runner else iter([data])


@pytest.fixture(params=["httpx", "httpx-async", "httpx2", "httpx2-async"])
def caller(request):
    with asyncio.Runner() as runner:
        caller = Caller(
            httpx2 if "2" in request.param else httpx, runner if "async" in request.param else None
        )
        yield caller
        for client in caller.clients:
            caller.finish(client.aclose() if caller.runner else client.close())


@pytest.fixture
def one_full_pod_of_two(start_service):
    service = start_service(RequestLimits(1, 0, 503))
    service.pods[0].model.hold()
    service.pods[0].occupy(1)
    return service


def test_an_overflow_is_retried_on_another_pod_after_the_wait_that_it_asks_for(one_full_pod_of_two):
    full, free = one_full_pod_of_two.pods
    began = time.monotonic()
    with httpx.Client(transport=OverflowTransport(), timeout=20) as client:
        assert client.post(one_full_pod_of_two.url, json={"n": 1}).status_code == 200
    [seen] = free.model.seen
    assert json.loads(seen.body) == {"n": 1}
    assert seen.started - began >= 1
    assert float(seen.headers["X-Request-Timeout"]) <= 19
    assert len(full.model.seen) == 1
    assert "queue_full" in full.log()


def test_a_caller_with_a_second_to_spare_still_fails_over(caller, one_full_pod_of_two):
    """The read time-out stays long, so that a slow machine cannot fail the test."""
    response = caller.client()(one_full_pod_of_two.url, headers={"X-Request-Timeout": "1"})
    assert response.status_code == 200
    [seen] = one_full_pod_of_two.pods[1].model.seen
    assert float(seen.headers["X-Request-Timeout"]) < 1


def test_the_openai_sdk_streams_from_another_pod_as_events_come(one_full_pod_of_two):
    model = one_full_pod_of_two.pods[1].model
    model.reply = Reply(events=[*CHUNKS, "[DONE]"])
    model.hold()
    http = openai.DefaultHttpxClient(transport=OverflowTransport())
    with openai.OpenAI(
        base_url=one_full_pod_of_two.url, api_key="none", http_client=http, max_retries=0
    ) as client:
        stream = client.chat.completions.create(model="chat", messages=[], stream=True)
        assert next(stream).choices[0].delta.content == "Hel"
        model.release()
        assert [chunk.choices[0].delta.content for chunk in stream] == ["lo"]


def test_the_async_openai_sdk_streams_after_an_overflow(scripted_model):
    scripted_model.script(OVERFLOW, Reply(events=[*CHUNKS, "[DONE]"]))

    async def chat():
        http = openai.DefaultAsyncHttpxClient(transport=AsyncOverflowTransport(backoff=0))
        async with openai.AsyncOpenAI(
            base_url=scripted_model.url, api_key="none", http_client=http
        ) as client:
            stream = await client.chat.completions.create(model="chat", messages=[], stream=True)
            return "".join([chunk.choices[0].delta.content async for chunk in stream])

    assert asyncio.run(chat()) == "Hello"


def test_an_sdk_does_not_add_its_own_retries_to_ours(scripted_model):
    scripted_model.reply = OVERFLOW
    http = openai.DefaultHttpxClient(transport=OverflowTransport(backoff=0))
    client = openai.OpenAI(base_url=scripted_model.url, api_key="none", http_client=http)
    with client, pytest.raises(openai.InternalServerError) as raised:
        client.chat.completions.create(model="chat", messages=[])
    assert raised.value.response.text == REFUSAL
    assert len(scripted_model.seen) == 4


def test_each_retry_has_a_fresh_connection_and_the_last_refusal_is_returned(caller, scripted_model):
    scripted_model.script(*[OVERFLOW] * 4)
    post = caller.client()
    response = post(scripted_model.url, content=b"prompt")
    assert (response.status_code, response.text) == (503, REFUSAL)
    assert [post(scripted_model.url, content=b"prompt").status_code for _ in range(2)] == [200, 200]
    *refused, served, again = [seen.connection for seen in scripted_model.seen]
    assert len({*refused, served}) == 5
    assert again == served
    assert {seen.body for seen in scripted_model.seen} == {b"prompt"}


def test_what_the_model_may_have_begun_is_never_sent_again(caller, start_pod):
    pod = start_pod(RequestLimits(1, 0, 503))
    budget = RetryBudget(ratio=0, minimum=1)
    post = caller.client(budget=budget)
    busy = b'{"error": "The model is busy"}'
    pod.model.script(
        Reply(status=503, body=busy, headers={"Retry-After": "0"}),
        Reply(status=429),
        Reply(reset=True),
    )
    assert post(pod.url).content == busy
    assert [post(pod.url).status_code for _ in range(2)] == [429, 502]
    assert len(pod.model.seen) == 3
    pod.model.hold()
    with pytest.raises(caller.library.ReadTimeout):
        post(pod.url, timeout=caller.library.Timeout(30, read=0.2))
    assert [budget.take_retry(), budget.take_retry()] == [True, False]


def test_a_connection_that_breaks_after_the_request_is_not_retried(caller, scripted_model):
    scripted_model.reply = Reply(reset=True)
    with pytest.raises(caller.library.TransportError):
        caller.client()(scripted_model.url, content=b"prompt")
    assert len(scripted_model.seen) == 1


def test_a_failure_to_connect_is_retried_and_then_raised(caller, scripted_model):
    scripted_model.stop()
    budget = RetryBudget(ratio=0, minimum=4)
    with pytest.raises(caller.library.ConnectError):
        caller.client(budget=budget)(scripted_model.url)
    assert [budget.take_retry(), budget.take_retry()] == [True, False]


def test_the_declared_time_out_is_the_shorter_of_the_callers_two(caller, scripted_model):
    post = caller.client()
    post(scripted_model.url, timeout=12.5)
    post(scripted_model.url, headers={"x-request-timeout": "2"})
    post(scripted_model.url, timeout=None)
    assert [seen.headers.get("X-Request-Timeout") for seen in scripted_model.seen] == [
        "12.500",
        "2.000",
        None,
    ]


def test_a_wait_longer_than_the_caller_has_is_not_begun(caller, scripted_model):
    scripted_model.reply = Reply(status=429, body=REFUSAL.encode(), headers={"Retry-After": "25"})
    assert caller.client()(scripted_model.url, timeout=20).status_code == 429
    assert len(scripted_model.seen) == 1


def test_a_lasting_overload_gets_only_the_budgets_share_of_retries(caller, scripted_model):
    scripted_model.reply = OVERFLOW
    post = caller.client(budget=RetryBudget(ratio=0.25, minimum=2, window=300))
    for _ in range(20):
        post(scripted_model.url)
    assert len(scripted_model.seen) == 20 + 2 + 5


def test_an_upload_is_sent_again_whole_and_a_body_of_unknown_length_only_once(
    caller, scripted_model
):
    post = caller.client()
    scripted_model.script(OVERFLOW, Reply(), OVERFLOW)
    assert post(scripted_model.url, files={"file": io.BytesIO(b"audio")}).status_code == 200
    assert post(scripted_model.url, content=caller.stream_of(b"live")).status_code == 503
    first, second, third = [seen.body for seen in scripted_model.seen]
    assert b"audio" in second
    assert (first, third) == (second, b"live")


def test_a_compressed_refusal_is_recognised_and_a_compressed_error_still_reads(
    caller, scripted_model
):
    zipped = [
        Reply(status=503, body=gzip.compress(text.encode()), headers={"Content-Encoding": "gzip"})
        for text in (REFUSAL, "out of memory")
    ]
    scripted_model.script(*zipped)
    assert caller.client()(scripted_model.url).text == "out of memory"


def test_a_retried_stream_keeps_the_whole_time_out_for_its_later_reads(scripted_model, monkeypatch):
    timeouts = []
    read = httpcore._backends.sync.SyncStream.read
    monkeypatch.setattr(
        httpcore._backends.sync.SyncStream,
        "read",
        lambda self, max_bytes, timeout=None: (
            timeouts.append(timeout) or read(self, max_bytes, timeout)
        ),
    )
    scripted_model.script(OVERFLOW, Reply(events=["a", "b"]))
    with httpx.Client(transport=OverflowTransport(backoff=0), timeout=20) as client:
        scripted_model.hold()
        threading.Thread(target=scripted_model.release, args=[1]).start()
        with client.stream("POST", scripted_model.url) as response:
            assert timeouts[-1] < 20
            scripted_model.release()
            assert response.read() == b"data: a\n\ndata: b\n\n"
    assert timeouts[-1] == 20


def test_a_misspelt_option_is_refused_at_once():
    with pytest.raises(TypeError, match="Did you mean max_retries"):
        OverflowTransport(max_retry=1)
