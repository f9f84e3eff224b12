"""SageMaker's calls about pipelines and their versions. moto keeps the pipelines themselves."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from botocore.exceptions import ClientError
from moto.utilities.utils import get_partition

from sagekeel.lint.pipeline import check_pipeline
from sagekeel.lint.pipeline.structure import FRAGMENT
from sagekeel.pipeline.step_cache import StepCache
from sagekeel_harness.aws.isolation import ACCOUNT_ID
from sagekeel_harness.aws.sagemaker.protocol import ApiCall, Operation, Refusal, Reply, page
from sagekeel_harness.aws.storage import definition_in_s3

_MOST_ALIASES = 10
_VERSION_LABELS = ("PipelineVersionDisplayName", "PipelineVersionDescription")


@dataclass
class Version:
    id: int
    text: str
    created: float
    aliases: list[str] = field(default_factory=list)
    labels: dict[str, str] = field(default_factory=dict)


@dataclass
class History:
    """What moto does not keep about one pipeline."""

    versions: list[Version] = field(default_factory=list)
    cache: StepCache = field(default_factory=StepCache)

    def version_for(self, call: ApiCall) -> Version:
        """The version that a call names, or else the latest."""
        number = call.body.get("PipelineVersionId")
        alias = call.body.get("PipelineVersionAlias")
        if number is not None and alias is not None:
            message = "Give PipelineVersionId or PipelineVersionAlias, not both."
            raise Refusal("ValidationException", message)
        if number is None and alias is None:
            return self.versions[-1]
        for version in self.versions:
            if version.id == number or alias in version.aliases:
                return version
        raise Refusal("ResourceNotFound", f"The pipeline has no version {alias or number}.")

    def refuse_taken(self, aliases: list[str], owner: Version | None = None) -> None:
        for version in self.versions:
            taken = set(aliases) & set(version.aliases)
            if taken and version is not owner:
                message = f"Version {version.id} has the alias {min(taken)}. Remove it there first."
                raise Refusal("ConflictException", message)


class Pipelines:
    """`on_delete` is given the ARN of a pipeline that is about to go, and may refuse."""

    def __init__(
        self,
        client: Callable[[str, str], Any],
        date: Callable[[], float],
        on_delete: Callable[[str], None],
    ) -> None:
        self._client = client
        self._date = date
        self._on_delete = on_delete
        self._histories: dict[tuple[str, str], History] = {}

    def operations(self) -> Iterator[tuple[str, Operation]]:
        yield "CreatePipeline", Operation(_refuse_invalid, amends=self._start_history)
        yield "UpdatePipeline", Operation(self._update, amends=self._with_version_id)
        yield "DeletePipeline", Operation(self._delete)
        yield "DescribePipeline", Operation(lambda call: None, amends=self._with_version)
        yield "ListPipelineVersions", Operation(self._list_versions)
        yield "UpdatePipelineVersion", Operation(self._update_version)

    def describe(self, call: ApiCall) -> dict[str, Any]:
        name = _name_in(call)
        try:
            return dict(self._client("sagemaker", call.region).describe_pipeline(PipelineName=name))
        except ClientError:
            raise _not_found(call) from None

    def history(self, call: ApiCall) -> History:
        try:
            return self._histories[call.region, _name_in(call)]
        except KeyError:
            raise _not_found(call) from None

    def _start_history(self, call: ApiCall) -> dict[str, Any]:
        aliases = list(call.body.get("PipelineVersionAliases", []))
        first = Version(1, _definition_in(call) or "", self._date(), aliases)
        self._histories[call.region, _name_in(call)] = History([first])
        return {}

    def _update(self, call: ApiCall) -> Reply:
        history = self.history(call)
        _refuse_invalid(call)
        text = _definition_in(call)
        aliases = list(call.body.get("PipelineVersionAliases", []))
        if text is not None and text != history.versions[-1].text:
            history.refuse_taken(aliases)
            history.versions.append(Version(len(history.versions) + 1, text, self._date(), aliases))
        elif aliases:
            message = "An update takes PipelineVersionAliases only if it changes the definition."
            raise Refusal("ValidationException", message)
        return None

    def _delete(self, call: ApiCall) -> Reply:
        self._on_delete(self.describe(call)["PipelineArn"])
        self._histories.pop((call.region, _name_in(call)), None)
        return None

    def _with_version_id(self, call: ApiCall) -> dict[str, Any]:
        return {"PipelineVersionId": self.history(call).versions[-1].id}

    def _with_version(self, call: ApiCall) -> dict[str, Any]:
        version = self.history(call).version_for(call)
        keys = {"PipelineDefinition": version.text, "PipelineVersionAliases": version.aliases}
        return keys | version.labels

    def _list_versions(self, call: ApiCall) -> Reply:
        arn = self.describe(call)["PipelineArn"]
        rows = [
            {
                "PipelineArn": arn,
                "PipelineVersionId": version.id,
                "PipelineVersionAliases": version.aliases,
                "CreationTime": version.created,
                **version.labels,
            }
            for version in self.history(call).versions
            if call.is_between(version.created, "CreatedAfter", "CreatedBefore")
        ]
        return page(call, "PipelineVersionSummaries", rows)

    def _update_version(self, call: ApiCall) -> Reply:
        history = self.history(call)
        version = history.version_for(call)
        changes = call.body.get("PipelineVersionAliasOperations", {})
        added = changes.get("Add", [])
        history.refuse_taken(added, owner=version)
        kept = [alias for alias in version.aliases if alias not in changes.get("Remove", [])]
        aliases = list(dict.fromkeys([*kept, *added]))
        if len(aliases) > _MOST_ALIASES:
            raise Refusal("ValidationException", f"A version has at most {_MOST_ALIASES} aliases.")
        version.aliases = aliases
        version.labels |= {key: call.body[key] for key in _VERSION_LABELS if key in call.body}
        return {"PipelineArn": call["PipelineArn"], "PipelineVersionId": version.id}


def _name_in(call: ApiCall) -> str:
    """A pipeline may be given by its name or its ARN."""
    return str(call.body.get("PipelineArn") or call["PipelineName"]).rpartition("/")[2]


def _not_found(call: ApiCall) -> Refusal:
    message = f"The pipeline {_name_in(call)} does not exist in {call.region}."
    return Refusal("ResourceNotFound", message)


def _definition_in(call: ApiCall) -> str | None:
    if location := call.body.get("PipelineDefinitionS3Location"):
        return definition_in_s3(location, ACCOUNT_ID, get_partition(call.region))
    return call.body.get("PipelineDefinition")


def _refuse_invalid(call: ApiCall) -> Reply:
    """moto stores any text as a definition; AWS checks it first."""
    text = _definition_in(call)
    if text is None:
        return None
    try:
        definition = json.loads(text)
    except (ValueError, RecursionError) as error:
        message = f"Unable to parse pipeline definition: {error}"
        raise Refusal("ValidationException", message) from None
    errors = [
        f"{problem.code.id}: {problem.message}"
        for problem in check_pipeline(definition if isinstance(definition, Mapping) else {})
        if problem.is_error and problem.code != FRAGMENT
    ]
    if errors:
        message = f"Unable to parse pipeline definition. {' '.join(errors[:10])}"
        raise Refusal("ValidationException", message)
    return None
