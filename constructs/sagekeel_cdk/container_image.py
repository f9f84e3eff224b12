"""AWS's own images, whose URIs differ from region to region."""

import re
from dataclasses import dataclass

from aws_cdk import Aws, CfnMapping, Fn, Stack
from constructs import Construct

from sagekeel.problems import did_you_mean, shown
from sagekeel.tokens import is_unresolved
from sagekeel_cdk.image_accounts import ACCOUNTS, MAPPING_PREFIX

_CPU_PYTHON_3 = "-cpu-py3"
# Each version, and what follows it in the image's tag.
_XGBOOST_VERSIONS = {
    **dict.fromkeys(["0.90-1", "0.90-2", "1.0-1"], _CPU_PYTHON_3),
    **dict.fromkeys(["1.2-1", "1.2-2", "1.3-1", "1.5-1", "1.7-1", "3.0-5", "3.2-0"], ""),
}
_SKLEARN_VERSIONS = dict.fromkeys(
    ["0.20.0", "0.23-1", "1.0-1", "1.2-1", "1.4-2", "1.4-2-py312", "1.9-0"], _CPU_PYTHON_3
)
_REPOSITORY = re.compile(r"[a-z0-9]+([._/-][a-z0-9]+)*")
_TAG = re.compile(r"\w[\w.-]{0,127}", re.ASCII)


@dataclass(frozen=True)
class ContainerImage:
    """One of AWS's images, in the region of whichever stack uses it.

    Make it with the methods below.
    """

    publisher: str
    repository: str
    tag: str | None

    @classmethod
    def xgboost(cls, version: str) -> ContainerImage:
        """XGBoost, such as "1.7-1": the built-in algorithm or, with `code`, your own script."""
        tag = _framework_tag("XGBoost", version, _XGBOOST_VERSIONS)
        return cls("Frameworks", "sagemaker-xgboost", tag)

    @classmethod
    def sklearn(cls, version: str) -> ContainerImage:
        """scikit-learn, such as "1.2-1"."""
        tag = _framework_tag("scikit-learn", version, _SKLEARN_VERSIONS)
        return cls("Frameworks", "sagemaker-scikit-learn", tag)

    @classmethod
    def deep_learning(cls, repository: str, tag: str) -> ContainerImage:
        """A Deep Learning Container, such as ("pytorch-training", "2.8.0-gpu-py312").

        AWS adds these every week, so only the form of the names is checked.
        """
        _check_form("repository", repository, _REPOSITORY, "pytorch-training")
        _check_form("tag", tag, _TAG, "2.8.0-gpu-py312")
        return cls("DeepLearning", repository, tag)

    @classmethod
    def model_monitor(cls) -> ContainerImage:
        """Model Monitor's analyzer, for a QualityCheckStep."""
        return cls("ModelMonitor", "sagemaker-model-monitor-analyzer", tag=None)

    @classmethod
    def clarify(cls) -> ContainerImage:
        """Clarify's processing image, for a ClarifyCheckStep."""
        return cls("Clarify", "sagemaker-clarify-processing", "1.0")

    def uri(self, scope: Construct) -> str:
        """The image's URI in the region of `scope`'s stack."""
        stack = Stack.of(scope)
        region = stack.region
        if is_unresolved(region):
            account = self._account_at_deploy_time(stack)
        else:
            account = self._account_in(region)
        repository = f"{account}.dkr.ecr.{region}.{Aws.URL_SUFFIX}/{self.repository}"
        return f"{repository}:{self.tag}" if self.tag else repository

    def _account_in(self, region: str) -> str:
        accounts = ACCOUNTS[self.publisher]
        if region not in accounts:
            raise ValueError(
                f"sagekeel knows of no {self.repository} image in {region}. "
                "If AWS has published one there, give its URI."
            )
        return accounts[region]

    def _account_at_deploy_time(self, stack: Stack) -> str:
        name = MAPPING_PREFIX + self.publisher
        if stack.node.try_find_child(name) is None:
            rows = {
                region: {"Account": account} for region, account in ACCOUNTS[self.publisher].items()
            }
            CfnMapping(stack, name, mapping=rows).override_logical_id(name)
        return Fn.find_in_map(name, Aws.REGION, "Account")


def _framework_tag(framework: str, version: str, versions: dict[str, str]) -> str:
    if not isinstance(version, str) or version not in versions:
        raise ValueError(
            f"version is {shown(version)}; AWS's {framework} images are {', '.join(versions)}."
            f"{did_you_mean(str(version), versions)} For a newer one, give its URI."
        )
    return version + versions[version]


def _check_form(option: str, value: str, form: re.Pattern[str], example: str) -> None:
    if not isinstance(value, str) or not (form.fullmatch(value) or is_unresolved(value)):
        raise ValueError(f'{option} is {shown(value)}; it must be a name such as "{example}".')
