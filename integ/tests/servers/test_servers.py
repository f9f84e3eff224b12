"""The sidecar, with default settings, between the OpenAI SDK and real model servers."""

import json
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from sagekeel_cli import main
from sagekeel_harness.pods import wait_until

WHOLE_ANSWER = (8, "length")
ENDLESS = 30_000
PYTHON_STACKS = ["uvicorn", "aiohttp", "blocking"]

either_way = pytest.mark.parametrize("stream", [True, False], ids=["streamed", "whole"])


def only(*stacks):
    return pytest.mark.parametrize("server", stacks, indirect=True)


def body(prompt, words=8, stream=False):
    messages = [{"role": "user", "content": prompt}]
    return {"messages": messages, "max_tokens": words, "stream": stream}


def outcome(chat, prompt="Hi", *, stream):
    try:
        return chat.ask(prompt, stream=stream)
    except openai.APIStatusError as error:
        return error.status_code


@pytest.fixture
def users():
    threads = ThreadPoolExecutor(6)
    yield threads
    threads.shutdown(wait=False, cancel_futures=True)


@either_way
def test_queued_requests_are_all_answered_and_none_counts_as_giving_up(start_chat, users, stream):
    chat = start_chat(2, 8)
    outcomes = Counter(users.map(lambda _: outcome(chat, stream=stream), range(100)))
    assert outcomes == {WHOLE_ANSWER: 100}
    chat.pod.wait_for(active=0, queued=0)
    assert chat.pod.metrics()["sagekeel_give_ups_total"] == 0


@either_way
def test_a_full_pod_refuses_the_next_and_a_drain_answers_the_rest(
    start_chat, server, users, stream
):
    chat = start_chat(2, 3)
    with server.frozen():
        answers = [users.submit(outcome, chat, stream=stream) for _ in range(5)]
        chat.pod.wait_for(active=2, queued=3)
        with pytest.raises(openai.RateLimitError):
            chat.ask(stream=stream)
        chat.pod.terminate()
    assert [answer.result() for answer in answers] == [WHOLE_ANSWER] * 5
    assert chat.pod.wait() == 0


def test_stopping_a_stream_gives_its_slot_to_the_next_in_line(start_chat, users):
    chat = start_chat(1, 1)
    with chat.begin(words=ENDLESS, stream=True) as stream:
        next(stream)
        waiter = users.submit(outcome, chat, stream=True)
        chat.pod.wait_for(active=1, queued=1)
    assert waiter.result(30) == WHOLE_ANSWER


@only("llama.cpp")
def test_llama_cpp_stops_a_stream_when_its_client_leaves(start_chat, server):
    """It notices that a whole answer's client has left only in a second with no other request."""

    def busy_slots():
        slots = chat.client.get(f"{server.url}/slots", cast_to=object)
        return sum(slot["is_processing"] for slot in slots)

    chat = start_chat(1)
    wait_until(lambda: busy_slots() == 0, "earlier tests' work to end")
    call = chat.pod.send("/v1/chat/completions", body=body("Hi", ENDLESS, stream=True))
    wait_until(lambda: busy_slots() == 1, "the work to begin")
    call.hang_up()
    chat.pod.wait_for(active=0)
    wait_until(lambda: busy_slots() == 0, "the work to stop")
    slots = chat.client.get(f"{server.url}/slots", cast_to=object)
    written = [token["n_decoded"] for slot in slots for token in slot.get("next_token", ())]
    assert max(written) < ENDLESS


@only(*PYTHON_STACKS)
def test_a_waiter_who_leaves_never_reaches_the_model(start_chat, server, users):
    chat = start_chat(1, 2)
    first = users.submit(outcome, chat, "wait", stream=False)
    chat.pod.wait_for(active=1)
    leaver = chat.pod.arrive("/v1/chat/completions", body=body("leaver"))
    leaver.hang_up()
    chat.pod.wait_for(active=1, queued=0)
    server.let_go()
    assert first.result() == WHOLE_ANSWER
    assert chat.ask("last", stream=False) == WHOLE_ANSWER
    assert server.journal() == ["began wait", "ended wait", "began last", "ended last"]


@only(*PYTHON_STACKS)
def test_hang_ups_do_not_take_a_server_that_works_on_past_the_cap(start_chat, server):
    pod = start_chat(2, 8).pod
    for count in range(1, 3):
        call = pod.send("/invocations", body=body("wait"))
        wait_until(lambda count=count: len(server.journal()) == count, "the work to begin")
        call.hang_up()
    waiters = [pod.send("/invocations", body=body("Hi")) for _ in range(2)]
    wait_until(
        lambda: pod.queued == 2 or any(waiter.answered for waiter in waiters),
        "the waiters to queue",
    )
    server.let_go()
    assert [waiter.status for waiter in waiters] == [200, 200]
    assert server.peak() == 2


@only(*PYTHON_STACKS)
def test_a_quarter_of_streams_stopped_part_way_starts_no_overtaking(start_chat, server):
    pod = start_chat(1, 50).pod
    with server.frozen():
        calls = [
            pod.arrive(
                "/v1/chat/completions", body=body(f"{n}", ENDLESS if n % 4 == 0 else 8, True)
            )
            for n in range(40)
        ]

    def read(number):
        events = calls[number].events()
        next(events)
        if number % 4:
            _ = next(event for event in events if event == "[DONE]")
        calls[number].hang_up()  # As the SDK does, without waiting for the body's end.

    with ThreadPoolExecutor(len(calls)) as readers:
        list(readers.map(read, range(len(calls))))
    began = [line for line in server.journal() if line.startswith("began")]
    assert began == [f"began {n}" for n in range(40)]


@only("uvicorn", "aiohttp")
def test_a_handlers_exception_costs_no_other_request(start_chat, users):
    chat = start_chat(2, 8)
    prompts = ["fail", "Hi", "Hi"] * 40
    outcomes = users.map(lambda prompt: outcome(chat, prompt, stream=False), prompts)
    assert Counter(outcomes) == {500: 40, WHOLE_ANSWER: 80}


def test_a_full_pod_still_lists_its_models(start_chat):
    chat = start_chat(1)
    with chat.begin(words=ENDLESS, stream=True) as stream:
        next(stream)
        assert len(chat.client.models.list().data) == 1


@only("llama.cpp")
def test_size_measures_llama_cpps_streams(server, capsys):
    mix = "\n".join(json.dumps(body("Hi", words, stream=True)) for words in (8, 16))
    url = f"{server.url}/v1/chat/completions"
    arguments = ["--latency=1ms", "--time=24", "--max-concurrency=1", "--format=json"]
    main(["size", url, "--body", mix, *arguments])
    [point] = json.loads(capsys.readouterr().out)["sweep"]
    assert point["errors"] == 0 < point["requests"]


@only("one-worker")
def test_a_busy_worker_is_ready_and_a_dead_one_is_not(start_chat, server):
    pod = start_chat(1).pod
    assert pod.admin("/ready").status == 200
    pod.send("/invocations", body=body("wait"))
    wait_until(server.journal, "the work to begin")
    assert pod.admin("/ready").status == 200
    server.process.kill()
    server.process.wait()
    assert pod.admin("/ready").status == 503
