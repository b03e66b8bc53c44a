"""Unpacking an archive into a folder, and nowhere else."""

import gzip
import shutil
import tarfile
import zipfile
from pathlib import Path
from tempfile import TemporaryDirectory

from mpkernels._errors import DGLError
from mpkernels._files.atomic import Filename
from mpkernels.data._files import reading

TAR_ENDINGS = (".tar", ".tgz", ".tar.gz", ".tar.bz2", ".tar.xz")


def extract_archive(file: Filename, target_dir: Filename, overwrite: bool = True) -> None:
    """Unpacks a zip, tar or gzip file into `target_dir`, whose other files stay.

    Without `overwrite`, nothing happens if that folder exists. A damaged archive adds nothing.
    """
    archive, target = Path(file), Path(target_dir)
    if target.exists() and not overwrite:
        return
    if not archive.name.endswith((*TAR_ENDINGS, ".zip", ".gz")):
        raise DGLError(f"Expected a .zip, .gz or {', '.join(TAR_ENDINGS)} file, got {archive}")
    # Half a folder would pass for a whole one next time, so it appears only when it is complete.
    nearby = target if target.is_dir() else target.parent
    nearby.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=nearby, prefix=".unpacking-") as scratch:
        (unpacked := Path(scratch, "files")).mkdir()
        with reading(archive):
            _unpack(archive, unpacked)
        _move(unpacked, target)


def _unpack(archive: Path, folder: Path) -> None:
    if archive.name.endswith(TAR_ENDINGS):
        with tarfile.open(archive) as tar:
            tar.extractall(folder, filter="data")
            _check_end(tar)
    elif archive.suffix == ".zip":
        with zipfile.ZipFile(archive) as members:
            members.extractall(folder)
    else:
        with gzip.open(archive) as source, (folder / archive.stem).open("wb") as copy:
            shutil.copyfileobj(source, copy)


def _check_end(tar: tarfile.TarFile) -> None:
    """tarfile treats a damaged header as the end, and never reads as far as gzip's checksum."""
    tar.fileobj.seek(tar.offset)
    if tar.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
        raise tarfile.ReadError(f"it is cut short or damaged at byte {tar.offset}")
    while tar.fileobj.read(2**20):
        pass


def _move(source: Path, target: Path) -> None:
    """Renames `source`, or merges it into a folder that is there already."""
    if source.is_dir() and not source.is_symlink() and target.is_dir():
        for child in list(source.iterdir()):
            _move(child, target / child.name)
    else:
        source.replace(target)
