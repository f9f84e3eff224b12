import copy

from sagekeel import ExceptionType, RetryPolicy
from sagekeel.pipeline.definition import read_steps, walk_steps, with_default_policies
from sagekeel.resources import TRAINING_JOB, TUNING_JOB

EVERYTHING = RetryPolicy(list(ExceptionType), 60, max_attempts=3)


def test_defaults_reach_each_step_for_the_types_that_it_can_retry_and_does_not_cover(make):
    own = RetryPolicy([ExceptionType.CAPACITY_ERROR], max_attempts=0)
    others = [{"Name": kind, "Type": kind} for kind in ("Tuning", "Model", "EMR", "Newer")]
    definition = make.pipeline(
        make.condition({}, [make.training("Train", own)], [make.function()]), *others
    )
    before = copy.deepcopy(definition)

    result = with_default_policies(definition, [EVERYTHING])

    types = {
        step["Name"]: [
            [name.rpartition(".")[2] for name in p["ExceptionType"]] for p in step["RetryPolicies"]
        ]
        for _, step in walk_steps(result)
        if "RetryPolicies" in step
    }
    assert types == {
        "Train": [
            ["CAPACITY_ERROR"],
            ["SERVICE_FAULT", "THROTTLING", "JOB_INTERNAL_ERROR", "RESOURCE_LIMIT"],
        ],
        "Tuning": [["SERVICE_FAULT", "THROTTLING", "CAPACITY_ERROR", "RESOURCE_LIMIT"]],
        "Model": [["SERVICE_FAULT", "THROTTLING"]],
    }
    assert definition == before


def test_a_step_needs_what_it_names_what_it_refers_to_and_its_condition(make):
    train = make.training(
        arguments={"HyperParameters": {"a": {"Get": "Steps.A.ProcessingJobName"}}}, DependsOn=["B"]
    )
    steps = read_steps(
        make.pipeline(make.processing("A"), make.processing("B"), make.condition({}, [], [train]))
    )
    assert (steps["Train"].needs, steps["Train"].branch) == ({"A", "B", "Check"}, ("Check", False))
    assert steps["Check"].needs == set()


def test_job_names_fit_and_differ():
    for job in (TRAINING_JOB, TUNING_JOB):
        names = {job.fresh_name("_my_step" * 20) for _ in range(50)}
        assert len(names) == 50
        assert all(
            len(name) <= job.name_limit and "_" not in name and name[0] != "-" for name in names
        )
