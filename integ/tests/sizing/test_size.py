import json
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
    """Steps of a few requests, for tests that do not depend on the figures."""
    monkeypatch.setattr(run, "_STEPS_IN_A_RUN", 10_000)
    monkeypatch.setattr(run, "_SHORTEST_CHECK", 0.5)


def test_it_sweeps_then_checks_through_the_sidecar_and_shares_no_secret(size, brief, tmp_path):
    page, body = tmp_path / "size.html", '{"input": "你好"}'
    with ScriptedModel(Reply(latency=0.05), slots=1) as model:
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
