import json
import re
import time

import pytest
import yaml

from sagekeel import RequestLimits
from sagekeel_cli import main
from sagekeel_harness.pods import Reply, ScriptedModel
from sagekeel_harness.pods import pod as pod_module
from sagekeel_harness.sizing import run


@pytest.fixture
def size(capsys):
    def call(*arguments):
        try:
            status = main(["size", *map(str, arguments)])
        except SystemExit as refusal:
            status = refusal.code
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def brief(monkeypatch):
    """Points of a few requests, for tests that do not depend on the figures."""
    monkeypatch.setattr(run, "_POINTS_IN_A_RUN", 10_000)
    monkeypatch.setattr(run, "_SHORTEST_CHECK", 0.5)


def test_it_sweeps_then_checks_through_the_sidecar_and_shares_no_secret(size, brief, tmp_path):
    page, body = tmp_path / "size.html", '{"input": "你好"}'
    with ScriptedModel(Reply(latency=0.02), slots=1) as model:
        url = f"http://user:secret@127.0.0.1:{model.port}/v1/embeddings?key=secret"
        status, out, _ = size(
            url,
            "--latency=3",
            "--max-concurrency=4",
            "--format=json",
            "--html",
            page,
            "--body",
            body,
        )
    result = json.loads(out)
    check = result["check"]
    assert (status, result["met"]) == (0, True)
    assert {1, 2, 4} <= {step["concurrency"] for step in result["sweep"]}
    assert check["refused"] > 0
    assert check["sent"] == check["served"] + check["refused"]
    assert 0.5 < check["p50"] <= check["p99"] <= 3
    assert eval(result["python"]) == RequestLimits.from_json(
        yaml.safe_load(result["yaml"])["requestLimits"]
    )
    assert result["python"] in page.read_text("utf-8")
    assert "secret" not in out + page.read_text("utf-8")
    assert {
        (seen.path, seen.headers["Host"], seen.headers["Authorization"], seen.body)
        for seen in model.seen
    } == {
        (
            "/v1/embeddings?key=secret",
            f"127.0.0.1:{model.port}",
            "Basic dXNlcjpzZWNyZXQ=",
            body.encode(),
        )
    }


def test_it_says_so_when_no_setting_can_meet_the_goal(size, brief, scripted_model):
    scripted_model.reply = Reply(latency=0.05)
    status, out, _ = size(scripted_model.url, "--latency", "10ms")
    assert status == 1
    assert "No setting meets a p99 of 0.01s: a lone caller's is already" in out
    assert "RequestLimits" not in out


def test_a_goal_for_the_first_byte_leaves_out_the_rest_of_a_stream(size, brief, scripted_model):
    scripted_model.reply = Reply(events=["a", "b"], interval=0.3)
    _, out, _ = size(scripted_model.url, "--latency=0.000001", "--first-byte", "--format=json")
    [step] = json.loads(out)["sweep"]
    assert 1 / step["throughput"] - step["p50"] > 0.1


def test_limits_that_fail_the_check_are_not_recommended(brief, scripted_model):
    def swamped(doing):
        if doing.startswith("overload"):
            scripted_model.reply = Reply(status=500)

    scripted_model.reply = Reply(latency=0.01)
    result = run.size(
        run.Target(scripted_model.url), 0.5, seconds=180, most=1, progress=swamped
    ).to_json()
    assert (result["met"], result["limits"], result["check"]["met"]) == (False, None, False)
    assert result["verdict"].startswith("No setting that was tried")


def test_with_no_sidecar_to_be_had_the_advice_is_marked_unchecked(
    size, brief, scripted_model, monkeypatch
):
    monkeypatch.setenv("SAGEKEEL_POD_RUNTIME", "native")
    monkeypatch.setattr(pod_module, "native_nginx_problem", lambda: "There is no nginx.")
    status, out, _ = size(scripted_model.url, "--latency=30", "--max-concurrency=1")
    assert status == 0
    for words in (
        "not checked under overload",
        "There is no nginx.",
        "Raise --max-concurrency",
        "← cap",
    ):
        assert words in out


def test_a_server_that_is_already_behind_a_limit_is_noticed(size, brief, start_pod, monkeypatch):
    monkeypatch.setattr(run._Run, "check", lambda *_: None)
    pod = start_pod(RequestLimits(1))
    pod.model.reply = Reply(latency=0.05)
    assert "At 2 at once, requests failed: it answered 429" in size(pod.url, "--latency=30")[1]


def test_a_server_that_never_answers_takes_no_longer_than_the_bound(size, scripted_model):
    scripted_model.hold()
    began = time.monotonic()
    status, _, err = size(scripted_model.url, "--latency=1", "--time=0.3")
    assert (status, "too slowly to be measured in 0.3s" in err) == (2, True)
    assert time.monotonic() - began < 20


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_request_that_the_server_refuses_is_sent_once_and_its_reason_shown(
    size, scripted_model, tmp_path, encoding
):
    scripted_model.reply = Reply(status=422, body=b'{"detail": "model\x1b[2J is missing"}')
    (tmp_path / "body.json").write_text('{"input": "é"}', encoding)
    status, _, err = size(
        scripted_model.url, "--latency=1", "--body", tmp_path / "body.json", "--header", "x-key: 1"
    )
    assert status == 2
    assert "it answered 422" in err
    assert " is missing" in err
    assert "\x1b" not in err
    assert [(seen.body.decode(), seen.headers["X-Key"]) for seen in scripted_model.seen] == [
        ('{"input": "é"}', "1")
    ]


def test_a_server_that_closes_after_each_stream_is_measured_without_errors(
    size, brief, scripted_model, monkeypatch
):
    monkeypatch.setattr(run._Run, "_check_under_overload", lambda *_: None)
    scripted_model.reply = Reply(events=["a", "[DONE]"], interval=0.005, close_after=0.05)
    _, out, _ = size(scripted_model.url, "--latency=30", "--max-concurrency=2", "--format=json")
    assert [point["errors"] for point in json.loads(out)["sweep"]] == [0, 0]


def test_a_few_served_requests_meet_no_p99(size, brief, scripted_model, tmp_path):
    scripted_model.reply = Reply(latency=0.1)
    page = tmp_path / "size.html"
    arguments = ["--latency=0.9", "--time=4", "--max-concurrency=1", "--html", page]
    status, out, _ = size(scripted_model.url, *arguments)
    assert status == 1
    assert re.search(r"Too few samples to tell .* --time \d+ would do", out)
    assert "Too few samples</span>" in page.read_text("utf-8")


@pytest.mark.parametrize(("encoding", "newline"), [("utf-8", "\n"), ("utf-16", "\r\n")])
def test_a_file_of_requests_is_sent_evenly_and_in_mixed_order(
    size, scripted_model, tmp_path, encoding, newline
):
    requests = [f'{{"input": "é\u2028{number}"}}' for number in range(4)]
    (tmp_path / "mix").write_text("\n\n".join(requests) + "\n", encoding, newline=newline)
    scripted_model.reply = Reply(latency=0.05)
    size(scripted_model.url, "--latency=1ms", "--time=48", "--body", tmp_path / "mix")
    sent = [seen.body.decode() for seen in scripted_model.seen]
    assert sorted(sent[:4]) == requests
    assert set(sent) == set(requests)
    assert sent[:4] != requests


@pytest.mark.parametrize(
    ("content_type", "body"),
    [
        ("application/json", '{\n  "inputs": [\n1\n]}\n'),
        ("application/x-ndjson", '{"a": 1}\n{"a": 2}\n'),
        ("text/csv", "1\n2\n"),
    ],
)
def test_one_request_of_several_lines_stays_whole(
    size, scripted_model, tmp_path, content_type, body
):
    scripted_model.reply = Reply(status=422)
    (tmp_path / "body").write_text(body)
    header = f"--header=Content-Type: {content_type}"
    size(scripted_model.url, "--latency=1", header, "--body", tmp_path / "body")
    assert [seen.body.decode() for seen in scripted_model.seen] == [body]


def test_the_request_of_a_mix_that_the_server_refuses_is_named(size, scripted_model):
    scripted_model.reply = lambda seen: Reply(status=422 if seen.body == b"[2]" else 200)
    _, out, err = size(scripted_model.url, "--latency=1", "--body", "[1]\n[2]\n[3]")
    assert "it answered 422 to request 2 of --body" in out + err


def test_a_server_that_is_down_is_an_error_and_proxy_variables_are_ignored(
    size, scripted_model, monkeypatch
):
    monkeypatch.setenv("http_proxy", scripted_model.url)
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name)
    with ScriptedModel() as down:
        down.stop()
        status, _, err = size(down.url, "--latency=1")
    assert (status, "Cannot connect" in err, scripted_model.seen) == (2, True, [])


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["--latency=0"], "must be seconds above 0"),
        (["--latency=nan"], "must be seconds above 0"),
        (["--max-concurrency=0"], "1 to 4096"),
        (["--header", "Bearer secret"], "'Name: value'"),
        (["--header", "A: b\r\nC: d"], "one line"),
        (["--body", "{'a': 1}"], "--body is not JSON"),
        (["--body", '{"a": 1}\n\n{"a": 2'], "line 3 is not JSON"),
        (["--body", '{\n"a": 1,\n"b"}'], "line 3 column 4"),
        (["--body", "/dev/zero"], "larger than 256 MiB"),
        (["--body", "missing.json"], "No such file"),
        (["--html", "missing/size.html"], "folder does not exist"),
    ],
)
def test_a_bad_call_is_refused_before_any_request(size, scripted_model, arguments, words):
    status, _, err = size(scripted_model.url, "--latency=1", *arguments)
    assert (status, words in err, scripted_model.seen) == (2, True, [])


@pytest.mark.parametrize(
    "url", ["ftp://127.0.0.1", "http://", "http://127.0.0.1:99999", "http://[::1"]
)
def test_a_bad_url_is_refused(size, url):
    status, _, err = size(url, "--latency=1")
    assert (status, "must be an http or https URL" in err) == (2, True)
