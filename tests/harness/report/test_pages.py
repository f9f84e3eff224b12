import html
import json
import os
import re
import shutil
import subprocess

import matplotlib
import pytest

from sagekeel import SagekeelError
from sagekeel_harness.report import rehearsal_page, sizing_page, write_page

CAPACITY = "SageMaker.CAPACITY_ERROR"
HOSTILE = '</text></svg><img src=x onerror="alert(1)">{{ 7*7 }}\x1b\ud800'


def step(name, *times, status="Succeeded", **more):
    """A step whose attempts start and end at `times`. All but the last fail."""
    attempts = [{"started": started, "ended": ended, "error": CAPACITY} for started, ended in times]
    if status != "Failed":
        attempts[-1]["error"] = None
    return {"name": name, "status": status, "attempts": attempts, **more}


def rehearsal(*steps, status="Succeeded", **more):
    return {
        "pipelines": [{"name": "nightly", "status": status, "steps": steps, **more}],
        "endpoints": [],
    }


def endpoint(name="chat"):
    requests = [
        {"outcome": "admitted", "sent": 0.0, "started": 0.001, "ended": 0.06},
        {"outcome": "queued", "sent": 0.002, "started": 0.06, "ended": 0.11},
        {"outcome": "refused", "sent": 0.004, "started": None, "ended": 0.005},
    ]
    counts = {"sent": 3, "admitted": 1, "queued": 1, "refused": 1, "overflow_status": 503}
    return {"name": name, **counts, "requests": requests}


def sizing(**changes):
    sweep = [
        {
            "concurrency": n,
            "throughput": 20 * min(n, 4),
            "p50": max(n, 4) / 80,
            "p99": max(n, 4) / 75,
        }
        | {"requests": 40, "errors": 0}
        for n in (1, 2, 4, 8, 16)
    ]
    check = {
        "offered": 160,
        "throughput": 79.5,
        "served": 330,
        "refused": 290,
        "errors": 0,
        "p50": 0.35,
        "p99": 0.37,
    }
    return {
        "url": "http://127.0.0.1:8080/invocations",
        "latency_goal": 0.5,
        "sweep": sweep,
        "limits": {"maxConcurrentRequests": 4, "maxQueueSize": 24},
        "python": "RequestLimits(max_concurrent_requests=4, max_queue_size=24)",
        "yaml": "requestLimits:\n  maxConcurrentRequests: 4\n  maxQueueSize: 24",
        "check": check | {"met": True},
        "met": True,
        "verdict": "Throughput stops growing at 4 requests at once.",
        "notes": [],
    } | changes


def text_of(page):
    return " ".join(
        html.unescape(re.sub(r"<style.*?</style>|<[^>]*>", " ", page, flags=re.DOTALL)).split()
    )


def test_the_table_gives_each_attempt_and_the_wait_before_it():
    text = text_of(rehearsal_page(rehearsal(step("Train", (0, 0), (30, 40), (100, 400)))))
    assert "Train Succeeded 3 1m 40s 0s 6m 40s" in text
    assert f"1 - 0s 0s {CAPACITY} 2 30s 30s 10s {CAPACITY} 3 1m 1m 40s 5m Succeeded" in text


def test_fast_forwarded_attempts_are_counted_and_not_taken_for_a_wait():
    skipped = {"count": 863_999, "from": 1, "to": 863_999}
    train = step(
        "Train",
        (0, 0),
        (864_000, 864_000),
        status="Failed",
        skipped_attempts=skipped,
        attempt_count=864_001,
    )
    train["attempts"][1]["number"] = 864_001
    text = text_of(rehearsal_page(rehearsal(train, status="Failed")))
    assert "Retries 864,000" in text
    assert "863,999 more failed, and were fast-forwarded. 864,001 - 10d" in text


@pytest.mark.parametrize(
    ("wait", "shown"), [(0, "0s"), (43_200 * 2**19, "717.7 years"), (1e300, "e+292 years")]
)
def test_any_wait_can_be_drawn(wait, shown):
    assert shown in text_of(rehearsal_page(rehearsal(step("Train", (0, 0), (wait, wait)))))


def test_a_pipeline_with_no_steps_or_an_unfinished_one_has_a_page():
    assert "Steps started 0" in text_of(rehearsal_page(rehearsal()))
    assert "Approve Executing 1 - 5s -" in text_of(
        rehearsal_page(rehearsal(step("Approve", (5, None), status="Executing")))
    )


def test_what_was_not_rehearsed_is_on_the_page():
    error = {"file": "weekly.json", "line": 9, "code": "SK103", "message": "MaxAttempts is 25."}
    result = rehearsal(step("Check", (0, 0), outcome=False), not_started=["Register"]) | {
        "errors": [error]
    }
    text = text_of(rehearsal_page(result))
    assert "weekly.json:9 SK103 MaxAttempts is 25." in text
    assert "Check Succeeded false" in text
    assert "Never started: Register" in text


def test_a_jobs_waits_restarts_metrics_and_log_are_on_the_page():
    train = step("Train", (0, 9000), metrics={"rmse": 0.25, "loss": None})
    train["attempts"][0] |= {
        "capacity_waits": [{"from": 0, "to": 3600}],
        "restarts": [{"at": at, "cause": "SPOT_INTERRUPTION"} for at in (4000, 5000)],
        "exit_code": 0,
        "log": "\x1b[32mepoch 1\x1b[0m\n",
    }
    text = text_of(rehearsal_page(rehearsal(train)))
    assert "rmse = 0.25 loss = not a finite number Waited 1h for capacity." in text
    assert "started again 2 times, after SPOT_INTERRUPTION" in text
    assert "Log of attempt 1 (exit code 0) epoch 1 " in text


def test_a_goal_that_cannot_be_met_recommends_nothing():
    silent = [
        {"concurrency": 1, "throughput": 0, "p50": None, "p99": None, "requests": 3, "errors": 3}
    ]
    text = text_of(
        sizing_page(
            sizing(sweep=silent, met=False, limits=None, python=None, yaml=None, check=None)
        )
    )
    assert "Not met" in text
    assert "RequestLimits" not in text
    assert "None" not in text


def test_the_same_result_gives_the_same_bytes_whatever_matplotlibs_settings():
    page = sizing_page(sizing())
    with matplotlib.rc_context({"text.usetex": True, "axes.facecolor": "black"}):
        assert sizing_page(sizing()) == page


def test_a_page_that_cannot_be_written_is_a_clear_error(tmp_path):
    with pytest.raises(SagekeelError, match="could not be written"):
        write_page(tmp_path, "")


CHROMIUM_FLAGS = (
    "--headless",
    "--dump-dom",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-gpu",
    "--disable-quic",
    "--disable-sync",
)
# The pages forbid scripts, so a page around them looks at what the browser made of each.
PROBE = """<!doctype html><body><script>
onload = () => document.body.textContent = JSON.stringify(Object.fromEntries(
  [...document.querySelectorAll("iframe")].map(({name, contentDocument: page}) => {
    const all = selector => [...page.querySelectorAll(selector)];
    const cut = text => {
      const own = text.getBoundingClientRect();
      const chart = text.ownerSVGElement.getBoundingClientRect();
      return own.left < chart.left || own.right > chart.right
        || own.top < chart.top || own.bottom > chart.bottom;
    };
    return [name, {
      text: page.body.innerText,
      labels: all("svg text").map(text => text.textContent),
      cut: all("svg text").filter(cut).map(text => text.textContent),
      charts: all("svg").filter(chart => chart.getBoundingClientRect().width > 250).length,
      foreign: all("script, img, link, iframe, [src], [href]:not([href^='#'])").length,
      overflows: page.documentElement.scrollWidth > page.documentElement.clientWidth,
    }];
  })));
</script>"""


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What Chromium shows of each page."""
    chromium = shutil.which("chromium") or shutil.which("chromium-browser")
    if not chromium:
        pytest.skip("Chromium is not installed")
    names = ["训练模型", "cost $5 or $6", "Register-" * 7, "Evaluate"]
    usual = rehearsal(*(step(name, (0, 0), (30, 330)) for name in names)) | {
        "endpoints": [endpoint()]
    }
    words = {"notes": [HOSTILE], "failure_reason": HOSTILE}
    ran = step(HOSTILE, (0, 1), status="Failed", metrics={HOSTILE: 1}, **words)
    ran["attempts"][0] |= {"exit_code": 1, "log": f"{'long ' * 2000}\n{HOSTILE}"}
    hostile = rehearsal(ran, name=HOSTILE, faults=[HOSTILE], not_judged=[HOSTILE], **words)
    hostile["idle_faults"] = [HOSTILE]
    pages = {
        "usual": (rehearsal_page(usual), 1100),
        "phone": (rehearsal_page(usual), 380),
        "long": (
            rehearsal_page(
                rehearsal(*(step(f"Step{n}", (n, n), (n + 1, n + 2)) for n in range(500)))
            ),
            1100,
        ),
        "hostile": (rehearsal_page(hostile | {"endpoints": [endpoint(HOSTILE)]}), 1100),
        "sizing": (sizing_page(sizing(url=HOSTILE)), 1100),
    }
    frames = (
        f'<iframe name="{name}" width="{width}" srcdoc="{html.escape(page)}"></iframe>'
        for name, (page, width) in pages.items()
    )
    folder = tmp_path_factory.mktemp("browser")
    write_page(folder / "probe.html", '<meta charset="utf-8">' + PROBE + "".join(frames))
    command = [chromium, *CHROMIUM_FLAGS, f"--user-data-dir={folder / 'profile'}"]
    if os.geteuid() == 0:
        command.append("--no-sandbox")
    done = subprocess.run(
        [*command, (folder / "probe.html").as_uri()], capture_output=True, check=True, timeout=240
    )
    return json.loads(
        html.unescape(re.search(r"<body>(.*)</body>", done.stdout.decode(), re.DOTALL)[1])
    )


def test_in_a_browser_each_page_is_whole_and_fits(seen):
    assert {name: page["charts"] for name, page in seen.items()} == {
        "usual": 2,
        "phone": 2,
        "long": 1,
        "hostile": 2,
        "sizing": 2,
    }
    for name, page in seen.items():
        assert (name, page["foreign"], page["overflows"], page["cut"]) == (name, 0, False, [])
    assert {"训练模型", "cost $5 or $6"} <= set(seen["usual"]["labels"])
    assert {f"Step{n}" for n in range(500)} <= set(seen["long"]["labels"])
    assert "1 ran at once, 1 waited and 1 were refused" in seen["usual"]["text"]
    assert "goal 500 ms" in seen["sizing"]["labels"]
    assert "RequestLimits(max_concurrent_requests=4, max_queue_size=24)" in seen["sizing"]["text"]
    # One test, so that parallel workers do not each start a browser.
    assert seen["hostile"]["text"].count('<img src=x onerror="alert(1)">{{ 7*7 }}') == 14
