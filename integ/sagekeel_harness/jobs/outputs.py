"""Takes what a job's code wrote to local S3: as plain files, or as an archive."""

import tarfile
import tempfile
from collections.abc import Sequence
from pathlib import Path

from sagekeel_harness.jobs import s3
from sagekeel_harness.jobs.hosts import files_under


class FolderSync:
    """Copies the changes in a folder to an S3 prefix, each time that it is asked."""

    def __init__(self, folder: Path, uri: str, region: str, *, deletes: bool = False) -> None:
        self._folder = folder
        self._uri = uri
        self._region = region
        self._deletes = deletes
        # A folder whose deletions count was filled from the prefix, so it starts as copied.
        self._copied = self._versions() if deletes else {}

    def sync(self) -> None:
        versions = self._versions()
        for name, version in versions.items():
            if self._copied.get(name) == version:
                continue
            try:
                s3.put_file(s3.joined(self._uri, name), self._folder / name, self._region)
            except FileNotFoundError, PermissionError:
                continue  # Running code removed it, or a container's root still owns it.
            self._copied[name] = version
        if self._deletes:
            for name in self._copied.keys() - versions.keys():
                s3.delete(s3.joined(self._uri, name))
                del self._copied[name]

    def _versions(self) -> dict[str, tuple[int, int, int]]:
        return {
            name: (status.st_ino, status.st_size, status.st_ctime_ns)
            for name, status in files_under(self._folder).items()
        }


def upload_archive(folders: Sequence[Path], uri: str, region: str) -> bool:
    """Packs the folders, merged, as one .tar.gz. If they hold nothing, it gives False instead."""
    real_folders = [folder for folder in folders if folder.is_dir() and not folder.is_symlink()]
    entries = [entry for folder in real_folders for entry in sorted(folder.iterdir())]
    if not entries:
        return False
    with tempfile.TemporaryFile() as file:
        # Weights hardly compress, and no one pays for local S3, so no time is spent on trying.
        with tarfile.open(fileobj=file, mode="w:gz", compresslevel=0) as archive:
            for entry in entries:
                archive.add(entry, entry.name)
        file.seek(0)
        s3.put(uri, file, region)
    return True
