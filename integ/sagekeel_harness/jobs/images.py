"""Gets a job's image onto this machine's Docker engine, never with the user's registry logins."""

import json
import os
import re
import shutil
import subprocess
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from threading import Event, Lock
from typing import Any

from docker.errors import APIError  # type: ignore[import-untyped]

from sagekeel.sources.files import read_values
from sagekeel_harness.janitor import if_killed
from sagekeel_harness.jobs.spec import CannotRun, JobSpec, Stopped

_PRIVATE_ECR = re.compile(r"[^/]*\.dkr[.-]ecr[.-][^/]*/")
_BUILD_OPTIONS = {
    "dockerBuildSsh": "--ssh",
    "dockerBuildTarget": "--target",
    "dockerFile": "--file",
    "networkMode": "--network",
    "platform": "--platform",
}
_BUILD_MAPS = {"dockerBuildArgs": "--build-arg", "dockerBuildContexts": "--build-context"}

# Steps that run side by side often share an image, which is then built once.
_GETTING: defaultdict[str, Lock] = defaultdict(Lock)


@dataclass(frozen=True)
class Images:
    spec: JobSpec
    engine: Any
    workspace: Path
    stop: Event

    def get(self, uri: str) -> str:
        """The name of a local image to run for the one that the request names."""
        wanted = self.spec.image or uri
        with _GETTING[wanted]:
            if self._has(wanted):
                return wanted
            tag = wanted.rpartition(":")[2]
            for assembly in self.spec.assemblies:
                for folder, source in _assets_tagged(tag, Path(assembly)):
                    return self._build(folder, source, f"sagekeel-asset:{tag}")
            if _PRIVATE_ECR.match(wanted):
                raise self._unavailable(wanted, "and nothing is pulled from ECR.")
            self._say(f"sagekeel: pulling the image {wanted}")
            succeeded, output = self._run(["docker", "pull", "--quiet", "--", wanted])
            if not succeeded:
                raise self._unavailable(wanted, f"and cannot be pulled ({output[-300:]}).")
            return wanted

    def _has(self, name: str) -> bool:
        try:
            self.engine.images.get(name)
        except APIError:  # It is absent, or it is not a name at all.
            return False
        return True

    def _unavailable(self, name: str, why: str) -> CannotRun:
        return CannotRun(
            f"The image {name} is not on this machine, {why} Pull or build it yourself, name a "
            f"local image with --image {self.spec.name}=IMAGE (in pytest, image=), or use "
            "--run process."
        )

    def _build(self, folder: Path, source: Mapping[str, Any], name: str) -> str:
        if self._has(name):  # Its tag is the hash of what it is built from.
            return name
        self._say("sagekeel: building the step's image asset; this is done once for each change")
        if "executable" in source:  # A tarball asset: the command loads it, and prints its name.
            succeeded, output = self._run(source["executable"], folder)
            if succeeded and self._has(output):
                self.engine.images.get(output).tag(name)
        else:
            command = ["docker", "build", "--force-rm", "--tag", name, *_build_options(source), "."]
            _, output = self._run(command, folder / source["directory"])
        if not self._has(name):
            raise CannotRun(
                f"Its image asset could not be built. Mend it, or name a local image with "
                f"--image {self.spec.name}=IMAGE.\n{output[-2000:]}"
            )
        return name

    def _run(self, command: Sequence[str], folder: Path | None = None) -> tuple[bool, str]:
        if not shutil.which("docker"):
            raise CannotRun("Its image must be pulled or built, which needs the docker command.")
        if folder and not folder.is_dir():
            raise CannotRun(f"Its image asset is not in {folder}. Run cdk synth again.")
        configuration = _configuration_without_logins(self.workspace / "docker")
        with (
            if_killed("sh", "-c", "kill 0") as group,
            subprocess.Popen(
                command,
                cwd=folder,
                env={**os.environ, "DOCKER_CONFIG": str(configuration)},
                stdin=subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                process_group=group,
            ) as docker,
        ):
            try:
                while not self.stop.is_set():
                    with suppress(subprocess.TimeoutExpired):
                        output, _ = docker.communicate(timeout=0.1)
                        return docker.returncode == 0, output.decode(errors="replace").strip()
                raise Stopped
            finally:
                docker.kill()

    def _say(self, line: str) -> None:
        if self.spec.on_line:
            self.spec.on_line(line)


def _assets_tagged(tag: str, assembly: Path) -> Iterator[tuple[Path, Mapping[str, Any]]]:
    for manifest in assembly.glob("*.assets.json"):
        for asset in read_values(manifest)[0].get("dockerImages", {}).values():
            if any(each["imageTag"] == tag for each in asset["destinations"].values()):
                yield assembly, asset["source"]
    for stage in assembly.glob("assembly-*"):
        yield from _assets_tagged(tag, stage)


def _build_options(source: Mapping[str, Any]) -> Iterator[str]:
    for key, flag in _BUILD_OPTIONS.items():
        if key in source:
            yield f"{flag}={source[key]}"
    for key, flag in _BUILD_MAPS.items():
        for name, value in source.get(key, {}).items():
            yield f"{flag}={name}={value}"
    for name, value in source.get("dockerBuildSecrets", {}).items():
        yield f"--secret=id={name},{value}"
    if "networkMode" not in source and (network := os.environ.get("SAGEKEEL_BUILD_NETWORK")):
        yield f"--network={network}"


def _configuration_without_logins(folder: Path) -> Path:
    """The user's Docker configuration, with its contexts and plugins but no credentials."""
    own = Path(os.environ.get("DOCKER_CONFIG") or Path.home() / ".docker").absolute()
    folder.mkdir()
    settings = {}
    if (own / "config.json").is_file():
        settings = read_values(own / "config.json")[0]
    for name in ("buildx", "cli-plugins", "contexts"):
        if (own / name).exists():
            (folder / name).symlink_to(own / name)
    kept = {key: value for key, value in settings.items() if not key.startswith("cred")}
    kept["auths"] = {"none.invalid": {}}  # With no entry, Docker would turn to the keychain.
    (folder / "config.json").write_text(json.dumps(kept))
    return folder
