"""A throwaway virtual environment on top of this Python's.

A job's code finds all the packages that are installed here. What it installs, such as its
requirements.txt, goes into the layer, and the developer's environment stays as it was.
"""

import os
import shlex
import site
import sys
import sysconfig
import venv
from contextlib import suppress
from pathlib import Path


def make_python_layer(folder: Path) -> Path:
    venv.create(folder, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder}))
    lines = [f"import site; site.addsitedir({str(each)!r})" for each in _site_packages()]
    # uv makes environments with no pip. Python's own wheel of it runs without being installed.
    lines += map(str, Path(sysconfig.get_path("stdlib"), "ensurepip").glob("_bundled/pip-*.whl"))
    (packages / "machine.pth").write_text("\n".join(lines), encoding="utf-8")
    for name in ("pip", "pip3"):
        program = folder / "bin" / name
        program.write_text(f'#!/bin/sh\nexec {shlex.quote(f"{folder}/bin/python")} -m pip "$@"\n')
        program.chmod(0o755)
    return folder


def python_folders() -> list[Path]:
    """The folders that this Python and its packages are in, parents first."""
    entries = {Path(each).absolute() for each in (sys.prefix, sys.base_prefix, *sys.path) if each}
    return sorted(entry for entry in entries if entry.is_dir())


def bytecode_caches() -> dict[Path, Path]:
    """For each folder of installed modules, a lasting one in which jobs may keep their bytecode.

    uv installs packages without bytecode, and jobs cannot write beside them, so each job would
    compile all that it imports. A job's own code is not cached: Python tells its versions apart by
    time and size, and archives often give every file the same time.
    """
    root = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache", "sagekeel/bytecode")
    caches = {}
    for folder in map(Path, (sysconfig.get_path("stdlib"), *_site_packages())):
        cache = root.absolute() / folder.relative_to("/")
        with suppress(OSError):  # With no home to write to, jobs are only slower.
            cache.mkdir(parents=True, exist_ok=True)
            caches[folder] = cache
    return caches


def _site_packages() -> list[str]:
    users = [site.getusersitepackages()] if site.ENABLE_USER_SITE else []
    return [*users, *site.getsitepackages()]
