"""HyperPod's dependencies chart, with the device plugins and the health agent."""

import os
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import yaml
from aws_cdk import Annotations, Stack, aws_eks, aws_eks_v2
from aws_cdk.aws_s3_assets import Asset
from constructs import Construct

from sagekeel.nested import merged, plain
from sagekeel.problems import shown
from sagekeel_cdk.cluster.nag import acknowledge
from sagekeel_cdk.cluster.orchestrator import EksCluster, is_eks_v1

_AGENT = "health-monitoring-agent"
_HOW_TO_GET_IT = """AWS publishes it in no chart repository. Get it with
  git clone https://github.com/aws/sagemaker-hyperpod-cli
  helm dependency update sagemaker-hyperpod-cli/helm_chart/HyperPodHelmChart
and give that folder."""


def built_chart(given: str | os.PathLike[str] | None) -> Path:
    """The chart's folder, if Helm could install it as it is.

    No step of the deploy builds it.
    """
    if not given:
        raise ValueError(
            f"dependencies_chart must be the folder of HyperPod's Helm chart. {_HOW_TO_GET_IT}"
        )
    folder = Path(given).expanduser()
    if not (folder / "Chart.yaml").is_file():
        raise ValueError(
            f"dependencies_chart is {folder}, which holds no Chart.yaml. {_HOW_TO_GET_IT}"
        )
    present = {_read_chart(path).name for path in folder.glob("charts/*/Chart.yaml")}
    present |= {re.sub(r"-v?\d+\.\d+.*", "", path.stem) for path in folder.glob("charts/*.tgz")}
    # Helm wants every dependency to be there, even one that the values turn off.
    dependencies = _read_chart(folder / "Chart.yaml").dependencies
    if missing := [name for name in dependencies if name not in present]:
        raise ValueError(
            f"dependencies_chart is not built: {folder / 'charts'} lacks {', '.join(missing)}. "
            f"Run `helm dependency update` in {folder}."
        )
    return folder


def install_chart(
    scope: Construct, eks: EksCluster, folder: Path, values: Mapping[str, Any]
) -> Construct:
    region = Stack.of(scope).region
    # With no node to ask, the chart would take the agent's image from us-east-1.
    values = plain(merged({_AGENT: {"region": region}}, values))
    if region.startswith("cn-") and not values.get(_AGENT, {}).get("hmaimage"):
        Annotations.of(scope).add_warning_v2(
            "sagekeel:china-agent-image",
            f"AWS's chart may know no registry in {region} for the health agent, which node "
            "recovery needs. Name its image: "
            f"chart_values={shown({_AGENT: {'hmaimage': 'URI'}})}.",
        )
    asset = Asset(scope, "ChartFiles", path=str(folder))
    helm_chart: Any = aws_eks.HelmChart if is_eks_v1(eks) else aws_eks_v2.HelmChart
    # Helm must not wait: the chart goes in before there is a node to run it.
    chart: Construct = helm_chart(
        scope,
        "Chart",
        cluster=eks,
        chart_asset=asset,
        release="hyperpod-dependencies",
        namespace="kube-system",
        values=values,
    )
    if eks.node.scope is scope:  # A user's own EKS cluster is the user's to answer for.
        acknowledge(
            eks.node.find_child("KubectlProvider"),
            "IAM5",
            "CDK's grant to its kubectl handler, which reads the chart from the CDK asset bucket.",
            Action=["s3:GetObject*", "s3:GetBucket*", "s3:List*"],
            Resource=[asset.bucket.arn_for_objects("*")],
        )
    return chart


@dataclass(frozen=True)
class _Chart:
    name: str
    dependencies: list[str]


def _read_chart(path: Path) -> _Chart:
    try:
        chart = yaml.safe_load(path.read_bytes())
        name = str(chart["name"])
        return _Chart(name, [str(entry["name"]) for entry in chart.get("dependencies") or ()])
    except (OSError, yaml.YAMLError) as error:
        raise ValueError(f"{path} cannot be read: {error}") from None
    except KeyError, TypeError:
        raise ValueError(
            f"{path} is not a Helm chart's: it and each of its dependencies need a name."
        ) from None
