"""Rules on the instances that a job asks for: their types, counts and storage."""

from collections.abc import Iterable

from sagekeel.pipeline.fields import Fields, Problems, distinct, refused, required
from sagekeel.pipeline.instances import has_local_storage, local_storage_gb
from sagekeel.pipeline.request_codes import LOCAL_STORAGE, NOT_ALLOWED
from sagekeel.problems import Code

_LISTS_OF_INSTANCES = ("InstancePreferences", "InstanceGroups", "InstanceConfigs", "InstancePools")


def instance_types(resources: Fields) -> list[str | None]:
    """Every type that the job may get, with None for one that is not known."""
    holders = [resources] if resources.has("InstanceType") else []
    for key in _LISTS_OF_INSTANCES:
        holders += resources.each(key)
    return [holder.text("InstanceType") for holder in holders]


def local_storage_problems(resources: Fields, key: str) -> Problems:
    """`key` is a setting of the EBS volume, which an instance with its own disks does not have."""
    if not resources.has(key):
        return
    for instance_type in instance_types(resources):
        if instance_type and has_local_storage(instance_type):
            yield resources.problem(
                LOCAL_STORAGE,
                key,
                f"cannot be given for {instance_type}, which has its own encrypted disks and no "
                "EBS volume. Leave it out.",
            )
            return


def volume_size_problems(resources: Fields, code: Code = LOCAL_STORAGE) -> Problems:
    """An instance with its own disks has no more room than they hold."""
    size = resources.number("VolumeSizeInGB") or 0
    for instance_type in instance_types(resources):
        room = local_storage_gb(instance_type or "")
        if room and size > room:
            yield resources.problem(
                code,
                "VolumeSizeInGB",
                f"is {size}, but {instance_type} has only its own disks, of {room} GB. "
                "Lower it, or choose a larger instance.",
            )
            return


def cluster_problems(resources: Fields) -> Problems:
    """What a training job's ResourceConfig and a processing job's ClusterConfig share."""
    yield from local_storage_problems(resources, "VolumeKmsKeyId")
    for key in ("SelectedInstanceType", "SelectedInstanceCount"):
        yield from refused(resources, key, "in a request, since SageMaker sets it")
    if resources.has("InstanceType") and resources.number("InstanceCount") == 0:
        yield resources.problem(NOT_ALLOWED, "InstanceCount", "is 0; SageMaker needs 1 or more.")
    if preferences := resources.each("InstancePreferences"):
        yield from distinct(preferences, "InstanceType")
        yield from _count_problems(resources, preferences)


def _count_problems(resources: Fields, preferences: Iterable[Fields]) -> Problems:
    """The count is on the job or on every preference, never both."""
    for preference in preferences:
        if resources.has("InstanceCount"):
            yield from refused(preference, "InstanceCount", "when the job has its own")
        else:
            yield from required(preference, "InstanceCount", "on every preference, or on the job")
