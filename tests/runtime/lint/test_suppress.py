import pytest

from sagekeel.lint import check
from sagekeel.problems import Code
from sagekeel.sources import Document
from sagekeel.sources.document import SUPPRESS_PREFIX as PREFIX

WARNING = Code("SK901", "warning").at((), "Odd.")
ERROR = Code("SK902", "error").at((), "Wrong.")


def pipeline(metadata=(), **more):
    steps = [{"Name": "Stop", "Type": "Fail", "Arguments": {"ErrorMessage": "no"}}]
    data = {"Version": "2020-12-01", "Metadata": dict(metadata), "Steps": steps}
    return Document("pipeline", "nightly", data, problems=(WARNING, ERROR), **more)


def test_with_no_suppression_every_problem_is_kept():
    assert check(pipeline()) == [WARNING, ERROR]


def test_a_warning_is_suppressed_from_the_definition_the_resource_or_the_caller():
    assert check(pipeline({PREFIX + "SK901": "fine"})) == [ERROR]
    assert check(pipeline(suppressions={"SK901": "fine"})) == [ERROR]
    assert check(pipeline(), suppress={"sk901": "fine"}) == [ERROR]


def test_a_manifests_annotation_suppresses_a_warning():
    data = {
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"annotations": {PREFIX + "SK901": "fine"}},
    }
    assert check(Document("manifest", "chat", data, problems=(WARNING,))) == []


def test_an_error_stays_and_says_that_it_cannot_be_suppressed():
    assert (
        check(pipeline({PREFIX + "SK902": "fine"}))[-1].message
        == "Wrong. An error cannot be suppressed."
    )


@pytest.mark.parametrize(
    ("code", "reason"), [("SK901", ""), ("SK901", " "), ("SK901", True), ("901", "fine")]
)
def test_a_suppression_without_a_code_or_a_reason_is_an_error_and_hides_nothing(code, reason):
    bad, *others = check(pipeline({PREFIX + code: reason}))
    assert (bad.code.id, bad.is_error, bad.path) == ("SK002", True, ("Metadata", PREFIX + code))
    assert others == [WARNING, ERROR]
