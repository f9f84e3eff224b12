"""The account that a pipeline is deployed to, and the ARNs of things in it."""

from collections.abc import Callable
from dataclasses import dataclass

from sagekeel.tokens import is_unresolved


def _select_part(text: str, separator: str, index: int) -> str:
    parts = text.split(separator)
    return parts[index] if index < len(parts) else "*"


@dataclass(frozen=True)
class Account:
    """Any part may be a token."""

    partition: str
    region: str
    id: str
    select_part: Callable[[str, str, int], str] = _select_part
    """Splits text at a separator and takes one part. The constructs give one that splits tokens."""

    def arn(self, service: str, resource: str) -> str:
        return f"arn:{self.partition}:{service}:{self.region}:{self.id}:{resource}"

    def s3_arn(self, path: str) -> str:
        return f"arn:{self.partition}:s3:::{path}"

    def sagemaker(self, arn_type: str, *names: str) -> list[str]:
        """The ARNs of SageMaker resources, with each name as given and in lower case.

        SageMaker lowers the name in some ARNs and not in others, and IAM minds the case.
        """
        spellings = []
        for name in names:
            spellings.append(name)
            if not is_unresolved(name):
                spellings.append(name.lower())
        return [self.arn("sagemaker", f"{arn_type}/{name}") for name in dict.fromkeys(spellings)]
