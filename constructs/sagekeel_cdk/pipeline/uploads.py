"""Local files as CDK assets that keep their names."""

import gzip
import hashlib
import io
import os
import re
import tarfile
from dataclasses import dataclass
from pathlib import Path, PurePosixPath

from aws_cdk import FileAssetPackaging, Stack, Stage

_NOT_CODE = {"__pycache__", "cdk.out", "node_modules"}
_ARCHIVE = "sourcedir.tar.gz"


@dataclass(frozen=True)
class Upload:
    """A file for the asset bucket."""

    name: str
    content: bytes

    @classmethod
    def of_file(cls, path: Path) -> Upload:
        return cls(re.sub(r"[^A-Za-z0-9_.-]", "_", path.name), path.read_bytes())

    @classmethod
    def of_archive(cls, path: Path) -> Upload:
        """A file or a folder as a .tar.gz. No time or owner goes in, so that step caching works."""
        root = path if path.is_dir() else path.parent
        files = _files_under(path) if path.is_dir() else [path]
        packed = io.BytesIO()
        with (
            gzip.GzipFile(fileobj=packed, mode="wb", mtime=0) as zipped,
            tarfile.open(None, "w", zipped) as archive,
        ):
            for file in files:
                content = file.read_bytes()
                entry = tarfile.TarInfo(file.relative_to(root).as_posix())
                entry.size = len(content)
                entry.mode = 0o755
                archive.addfile(entry, io.BytesIO(content))
        return cls(_ARCHIVE, packed.getvalue())

    def publish(self, stack: Stack) -> str:
        """Add it to the stack's assets, and give its S3 URI."""
        name = PurePosixPath(self.name)
        stage = Stage.of(stack)
        assert stage is not None  # A stack makes itself an app if it is given none.
        digest = hashlib.sha256(self.content).hexdigest()
        staged = Path(stage.asset_outdir, f"asset.{digest}{name.suffix}")
        staged.parent.mkdir(parents=True, exist_ok=True)
        staged.write_bytes(self.content)
        # CDK names the object for the hash, but entry points and Clarify need the file's name.
        location = stack.synthesizer.add_file_asset(
            source_hash=f"{digest}/{name.stem}",
            file_name=os.path.relpath(staged, stage.outdir),
            packaging=FileAssetPackaging.FILE,
            display_name=self.name,
        )
        return f"s3://{location.bucket_name}/{location.object_key}"


def is_packed(path: Path) -> bool:
    """Whether a folder's archive takes this entry. Hidden ones, such as .env, may be secret."""
    return (
        not path.name.startswith(".")
        and path.name not in _NOT_CODE
        and not (path / "pyvenv.cfg").exists()
    )


def _files_under(folder: Path, above: frozenset[Path] = frozenset()) -> list[Path]:
    if (real := folder.resolve()) in above:
        raise ValueError(
            f"code has a link that leads back to a folder above it: {folder}. Remove the link."
        )
    files = []
    for entry in sorted(filter(is_packed, folder.iterdir())):
        if entry.is_dir():
            files += _files_under(entry, above | {real})
        else:
            files.append(entry)
    return files
