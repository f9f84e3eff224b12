"""What the tests of deployed endpoints share, on an API server and on a node."""

import json
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest

RELEASE = "e4719ec"
SERVING_APP = Path(__file__).with_name("serving_app.py")


@pytest.fixture(scope="session")
def released_source(root, tmp_path_factory):
    """The released version's packages, from the repository's history."""
    folder = tmp_path_factory.mktemp("released")
    packages = ["runtime", "constructs", "nginx"]
    archive = subprocess.check_output(["git", "archive", RELEASE, *packages], cwd=root)
    subprocess.run(["tar", "-x", "-C", folder], input=archive, check=True)
    return [str(folder / package) for package in packages]


@pytest.fixture
def serving_app(request, tmp_path_factory):
    """Synthesizes serving_app.py, with today's constructs or the released ones, into a cdk.out."""

    def synthesize(released=False, **stacks):
        folder = tmp_path_factory.mktemp("cdk.out")
        if released:
            path = os.pathsep.join(request.getfixturevalue("released_source"))
            command = [sys.executable, SERVING_APP, folder, json.dumps(stacks)]
            subprocess.run(command, env=os.environ | {"PYTHONPATH": path}, check=True)
        else:
            runpy.run_path(SERVING_APP)["synthesize"](folder, stacks)
        return folder

    return synthesize


class Kubectl:
    """The real kubectl, in one namespace."""

    def __init__(self, kubeconfig, namespace):
        self.namespace = namespace
        cache = Path(kubeconfig).with_name("kubectl-cache")
        self._command = ["kubectl", f"--kubeconfig={kubeconfig}", f"--cache-dir={cache}"]

    def __call__(self, *arguments, stdin=""):
        command = [*self._command, f"--namespace={self.namespace}", *arguments]
        done = subprocess.run(command, input=stdin, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr
        return done.stdout

    def get(self, *arguments):
        return json.loads(self("get", *arguments, "--output=json"))

    def uids(self, types):
        """An object that was deleted and made again has another uid."""
        return {
            (item["kind"], item["metadata"]["name"]): item["metadata"]["uid"]
            for item in self.get(types)["items"]
            if "deletionTimestamp" not in item["metadata"]
        }

    def watch_replicas(self, name):
        """Gives a function that lists every count that the Deployment has had from now on."""
        path = f"/apis/apps/v1/namespaces/{self.namespace}/deployments"
        path += f"?fieldSelector=metadata.name={name}"
        start = json.loads(self("get", "--raw", path))

        def counts():
            version = start["metadata"]["resourceVersion"]
            replay = f"{path}&watch=1&timeoutSeconds=1&resourceVersion={version}"
            events = [json.loads(line) for line in self("get", "--raw", replay).splitlines()]
            versions = [*start["items"], *(event["object"] for event in events)]
            return [version["spec"]["replicas"] for version in versions]

        return counts


@pytest.fixture(scope="session")
def kubectl_for():
    return Kubectl
