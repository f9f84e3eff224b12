"""A fault that never strikes has rehearsed nothing, so it must not pass."""

import pytest

NEVER = {"Type": "Equals", "LeftValue": 1, "RightValue": 2}


@pytest.mark.parametrize(
    ("faults", "why"),
    [
        (["Skipped:THROTTLING"], "Skipped made no attempt"),
        (["Train:THROTTLING:0"], "its count or time ran out"),
        (["Train:THROTTLING:2", "Train:CAPACITY_ERROR:2s"], "Train:THROTTLING:2 hid it"),
        (["ml.p5.*:CAPACITY_ERROR"], "no job asked for such an instance"),
        (["Train:SPOT_INTERRUPTION:1"], "Train does not run on spot capacity"),
    ],
)
def test_the_command_exits_with_1_and_says_why(command, make, faults, why):
    definition = make.pipeline(make.training(), make.condition(NEVER, [make.training("Skipped")]))
    flags = [f"--fault={fault}" for fault in faults]
    status, result, _ = command("rehearse", definition, *flags, "--format", "json")
    [sentence] = result["idle_faults"]
    assert (status, result["pipelines"][0]["status"]) == (1, "Succeeded")
    assert sentence.startswith(f"The fault {faults[-1]} never struck: ")
    assert why in sentence


def test_a_pattern_that_matches_no_line_never_struck(command, coded, make, tmp_path):
    status, out, _ = command(
        "rehearse",
        make.pipeline(coded.training("print('Epoch 2')")),
        *("--run=process", f"--data=s3://code/={coded.folder}", "--html", tmp_path / "page.html"),
        "--fault=Train:JOB_INTERNAL_ERROR:1@/epoch 2/",
    )
    assert status == 1
    assert "never struck: no line of Train's output matched" in out
    assert "never struck" in (tmp_path / "page.html").read_text()
