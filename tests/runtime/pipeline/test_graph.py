"""The order of the steps, and the forms of DependsOn."""

import pytest

from sagekeel.lint.pipeline import check_pipeline
from sagekeel.pipeline.definition import read_steps


def codes_in(definition):
    return [problem.code.id for problem in check_pipeline(definition)]


def test_a_step_that_waits_for_both_branches_through_other_steps_is_reported_once(make):
    always = {"Type": "Equals", "LeftValue": 1, "RightValue": 1}
    gate = make.condition(always, [make.training("Full")], [make.training("Quick")])
    after = make.training("After", DependsOn=["Full", "Check"])
    join = make.training("Join", DependsOn=["After", "Quick"])
    last = make.training("Last", DependsOn=["Join"])
    (problem,) = check_pipeline(make.pipeline(last, join, after, gate))
    assert problem.code.id == "SK251"
    assert problem.message.startswith("Join: It waits for both branches of Check")


@pytest.mark.parametrize(
    ("dependency", "codes"),
    [
        ({"Step": "Prepare"}, []),
        ({"Step": "Prepare", "Trigger": "Completed"}, []),
        ({"Step": "Prepare", "Trigger": "Failed"}, ["SK207"]),
        ({"Step": "Reject", "Trigger": "Any"}, ["SK207"]),
        ({"Step": "Reject"}, ["SK251"]),
        ({"Step": "Prepare", "Trigger": "Done"}, ["SK201"]),
        ({"Step": "Gone"}, ["SK241"]),
        ({"Name": "Prepare"}, ["SK201"]),
    ],
)
def test_a_dependency_may_be_an_object_with_a_trigger(make, dependency, codes):
    train = make.training(DependsOn=[dependency])
    assert codes_in(make.pipeline(make.processing(), make.fail(), train)) == codes


def test_a_dependency_given_as_an_object_orders_the_steps(make):
    train = make.training(DependsOn=[{"Step": "Prepare"}])
    assert read_steps(make.pipeline(make.processing(), train))["Train"].needs == {"Prepare"}


def test_the_steps_in_a_loop_may_refer_to_each_other(make):
    inner = {"Get": "Steps.First.TrainingJobName"}
    body = [make.training("First"), make.training(arguments={"Environment": {"FIRST": inner}})]
    arguments = {
        "IterableItems": [1],
        "ForEachBody": body,
        "Selector": {"Pick": "MaxBy", "Field": inner},
    }
    definition = make.pipeline({"Name": "Each", "Type": "ForEach", "Arguments": arguments})
    assert codes_in(definition) == ["SK207"]
    assert read_steps(definition)["Each"].needs == set()
