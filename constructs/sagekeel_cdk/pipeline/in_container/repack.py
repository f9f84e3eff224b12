"""Copies a model.tar.gz, with new inference code as its code/ folder."""

import argparse
import tarfile
from pathlib import Path, PurePosixPath

_CODE = "code"


def _copy(source: tarfile.TarFile, entry: tarfile.TarInfo, target: tarfile.TarFile) -> None:
    target.addfile(entry, source.extractfile(entry) if entry.isfile() else None)


def _copy_model(archive: Path, target: tarfile.TarFile) -> None:
    # As a stream, so that a large model needs no room to be unpacked in.
    with tarfile.open(str(archive), "r|*") as source:
        for entry in source:
            if PurePosixPath(entry.name).parts[:1] != (_CODE,):
                _copy(source, entry, target)


def _copy_code(file: Path, target: tarfile.TarFile) -> None:
    if not file.name.endswith(".tar.gz"):
        target.add(str(file), f"{_CODE}/{file.name}")
        return
    with tarfile.open(str(file), "r|*") as source:
        for entry in source:
            entry.name = str(PurePosixPath(_CODE, entry.name))
            entry.pax_headers = {}  # They would bring a long name back as it was.
            if entry.islnk():
                entry.linkname = str(PurePosixPath(_CODE, entry.linkname))
            _copy(source, entry, target)


def _named_file(folder: Path) -> Path:
    """An input's URI is a prefix, so model.tar.gz.bak may have come along with model.tar.gz."""
    files = [path for path in folder.rglob("*") if path.is_file()]
    return min(files, key=lambda path: len(str(path)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", type=Path, help="The folder that holds the model's archive.")
    parser.add_argument("--code", type=Path, required=True, help="The folder of the code's file.")
    parser.add_argument("--output", required=True, help="The archive to write.")
    options = parser.parse_args()
    # Weights hardly compress, so the quickest level will do.
    with tarfile.open(options.output, "w:gz", compresslevel=1) as target:
        if options.model:
            _copy_model(_named_file(options.model), target)
        _copy_code(_named_file(options.code), target)


if __name__ == "__main__":
    main()
