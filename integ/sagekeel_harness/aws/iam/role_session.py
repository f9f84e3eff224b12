"""What a pipeline or a job needs of its role, and the first of those needs that is denied."""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from moto.utilities.utils import get_partition
from werkzeug import Request

from sagekeel.nested import value_at
from sagekeel.permissions.uses import uses_in
from sagekeel.pipeline.scope import places_written, split_s3_uri
from sagekeel_harness.aws.iam.policies import SAGEMAKER, Denied, NotJudged, Policies
from sagekeel_harness.aws.iam.s3_calls import accesses_of
from sagekeel_harness.aws.iam.statements import Access
from sagekeel_harness.aws.isolation import ACCOUNT_ID
lazy from sagekeel_harness.jobs.s3 import objects_under

_ECR_IMAGE = re.compile(r"(?P<account>\d{12})\.dkr\.ecr\.(?P<region>[^.]+)\.[^/]+/(?P<name>[^:@]+)")
_MOST_KEYS_JUDGED = 1000
_KEY_ACTIONS = {"s3:GetObject": "kms:Decrypt", "s3:PutObject": "kms:GenerateDataKey"}


@dataclass(frozen=True)
class RoleSession:
    """One role, as SageMaker has assumed it. Each check gives the denial, or None."""

    policies: Policies
    role_arn: str
    region: str
    on_not_judged: Callable[[str], None]

    def check_create(self, call: str, arn: str | None, passed_role: str | None) -> Denied | None:
        """A pipeline's call that makes a job or a model. `arn` is None where it is not known."""
        # Pipelines tags all that it creates.
        for action in (f"sagemaker:{call}", "sagemaker:AddTags"):
            if arn and (denied := self._denial_on_sagemaker(action, arn)):
                return denied
        if passed_role:
            context = {"iam:passedtoservice": SAGEMAKER}
            return self._first_denial([Access("iam:PassRole", passed_role, context=context)])
        return None

    def check_start(self, request: Mapping[str, Any]) -> Denied | None:
        """What a job needs before its code runs: its image, keys, inputs and checkpoints."""
        if not self._is_judged():
            return None
        for use in uses_in(request):
            denied = None
            if use.access == "image":
                denied = self._first_denial(self._pulling(str(use.value)))
            elif use.access == "key":
                denied = self._denial_of_all(self._using_key(str(use.value)))
            elif use.access == "read":
                denied = self._first_denial(self._reading(str(use.value)))
            if denied:
                return denied
        if denied := self._first_denial(map(self._listing, _listed_prefixes(request))):
            return denied
        checkpoints = value_at(request, "CheckpointConfig", "S3Uri")
        return self._first_denial(self._syncing(checkpoints)) if checkpoints else None

    def check_uploads(self, request: Mapping[str, Any]) -> Denied | None:
        """What a job needs to deliver its outputs."""
        if not self._is_judged():
            return None
        return self._first_denial(map(self._writing, places_written(request)))

    def check_s3_call(self, request: Request) -> Denied | None:
        if not self._is_judged():
            return None
        accesses = accesses_of(request, get_partition(self.region))
        if accesses is None:
            self.on_not_judged(f"the S3 call {request.method} {request.full_path}")
            return None
        return self._first_denial(accesses)

    def _is_judged(self) -> bool:
        if self.policies.knows(self.role_arn):
            return True
        self._first_denial([Access("*", "*")])  # Says why not.
        return False

    def _first_denial(self, accesses: Iterable[Access]) -> Denied | None:
        for access in accesses:
            for needed in [access, *self._bucket_key_use(access)]:
                verdict = self.policies.judge(self.role_arn, needed)
                if isinstance(verdict, Denied):
                    return verdict
                if isinstance(verdict, NotJudged):
                    self.on_not_judged(verdict.message)
        return None

    def _denial_of_all(self, alternatives: list[Access]) -> Denied | None:
        """For a need that any one of `alternatives` meets."""
        verdicts = [self.policies.judge(self.role_arn, access) for access in alternatives]
        if not verdicts or None in verdicts:
            return None
        for verdict in verdicts:
            if isinstance(verdict, NotJudged):
                self.on_not_judged(verdict.message)
                return None
        return next(verdict for verdict in verdicts if isinstance(verdict, Denied))

    def _denial_on_sagemaker(self, action: str, arn: str) -> Denied | None:
        # Each attempt has a new name.
        arn_start, _, name = arn.rpartition("/")
        family = f"{arn_start}/pipelines-*" if name.startswith("pipelines-") else f"{arn_start}/*"
        # SageMaker writes a name in lower case in some ARNs, and as given in others.
        spellings = (arn, arn.lower())
        return self._denial_of_all([Access(action, each, family=family) for each in spellings])

    def _pulling(self, image: str) -> Iterator[Access]:
        found = _ECR_IMAGE.match(image)
        # SageMaker pulls AWS's own images, which are in other accounts, without the job's role.
        if found and found["account"] in self.policies.accounts:
            repository = (
                f"arn:{get_partition(self.region)}:ecr:{found['region']}:{found['account']}"
                f":repository/{found['name']}"
            )
            yield Access("ecr:BatchGetImage", repository)
            yield Access("ecr:GetDownloadUrlForLayer", repository)

    def _using_key(self, key: str) -> list[Access]:
        """Which action a job needs depends on what the key encrypts, so any of these will do."""
        arn = self._key_arn(key)
        if arn is None:
            return []
        context = {"kms:grantisforawsresource": "true"}
        actions = ("kms:GenerateDataKey", "kms:Encrypt", "kms:CreateGrant")
        return [Access(action, arn, context=context) for action in actions]

    def _bucket_key_use(self, access: Access) -> Iterator[Access]:
        """An object in a bucket that a KMS key encrypts needs the key too."""
        if access.action in _KEY_ACTIONS:
            bucket = access.resource.partition(":::")[2].partition("/")[0]
            key = self.policies.default_key(bucket)
            if key and (arn := self._key_arn(key)):
                yield Access(_KEY_ACTIONS[access.action], arn)

    def _key_arn(self, key: str) -> str | None:
        if "alias/" in key:
            self.on_not_judged(f"the use of the key {key}, which is named by an alias")
            return None
        if not key or key.startswith("arn:"):
            return key or None
        return f"arn:{get_partition(self.region)}:kms:{self.region}:{ACCOUNT_ID}:key/{key}"

    def _reading(self, uri: str) -> list[Access]:
        bucket, prefix = split_s3_uri(uri)
        if not uri.startswith("s3://") or not bucket:
            return []
        keys = [found.name for found in objects_under(uri)[:_MOST_KEYS_JUDGED]]
        whole = Access("s3:GetObject", self._s3_arn(f"{bucket}/{prefix}"), is_prefix=True)
        each_key = [
            Access("s3:GetObject", self._s3_arn(f"{bucket}/{key}"), family=whole.shown_resource)
            for key in keys
        ]
        return each_key or [whole]

    def _writing(self, folder: str) -> Access:
        return Access("s3:PutObject", self._s3_arn(f"{folder.rstrip('/')}/"), is_prefix=True)

    def _syncing(self, folder: str) -> Iterator[Access]:
        """Checkpoints are copied in at the start, and out all the while."""
        uri = f"{folder.rstrip('/')}/"
        yield self._writing(uri)
        yield self._listing(uri)
        if objects_under(uri):
            yield from self._reading(uri)

    def _listing(self, uri: str) -> Access:
        bucket, prefix = split_s3_uri(uri)
        return Access("s3:ListBucket", self._s3_arn(bucket), context={"s3:prefix": prefix})

    def _s3_arn(self, place: str) -> str:
        return f"arn:{get_partition(self.region)}:s3:::{place.removeprefix('s3://')}"


def _listed_prefixes(value: Any) -> Iterator[str]:
    """The inputs whose objects SageMaker finds by listing a prefix."""
    if isinstance(value, list):
        for item in value:
            yield from _listed_prefixes(item)
    elif isinstance(value, Mapping):
        if value.get("S3DataType") == "S3Prefix" and "S3Uri" in value:
            yield str(value["S3Uri"])
        yield from _listed_prefixes(list(value.values()))
