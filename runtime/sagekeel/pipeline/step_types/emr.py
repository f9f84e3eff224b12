"""EMR: a step on an EMR cluster, which may be made for it."""

from sagekeel.pipeline.fields import Fields, Problems, at_most_one, exactly_one, refused, required
from sagekeel.pipeline.step_type import CALL_ERRORS, StepType

_MANAGED = "here, since the step names, starts and ends the cluster"


class Emr(StepType):
    needs_arguments = True
    exception_types = CALL_ERRORS
    cache_keys = (("Arguments", "ClusterId"), ("Arguments", "StepConfig"))

    def step_rules(self, step: Fields) -> Problems:
        arguments = step["Arguments"]
        yield from exactly_one(arguments, "ClusterId", "ClusterConfig")
        if arguments:
            yield from required(arguments, "StepConfig", "to know what to run")
        if cluster := arguments["ClusterConfig"]:
            yield from _cluster_problems(cluster)


def _cluster_problems(cluster: Fields) -> Problems:
    for key in ("Name", "Steps", "AutoTerminationPolicy"):
        yield from refused(cluster, key, _MANAGED)
    yield from required(cluster, "Instances", "to start a cluster")
    instances = cluster["Instances"]
    for key in ("KeepJobFlowAliveWhenNoSteps", "TerminationProtected"):
        yield from refused(instances, key, _MANAGED)
    yield from at_most_one(instances, "InstanceGroups", "InstanceFleets")


STEP_TYPE = Emr("EMR")
