"""Where raw files live, how they get there, and what to say when they cannot be read."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType

from mpkernels._errors import DGLError

Folder = str | os.PathLike[str]


def fetch(url: str, dataset: str, raw_dir: Folder | None) -> Path:
    """The local copy of `url`, downloaded if there is none.

    It is `ROOT/dataset/FILE`, where the root is `raw_dir` or else `MPKERNELS_DATA`. The user's
    cache serves when there is no root, and for what a read-only root lacks.
    """
    relative = Path(dataset, url.rpartition("/")[2])
    if root := raw_dir or os.environ.get("MPKERNELS_DATA"):
        path = Path(root).expanduser().absolute() / relative
        if path.exists() or _can_create(path):
            return _download_if_missing(url, path)
    return _download_if_missing(url, _pooch().os_cache("mpkernels") / relative)


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Blame `path` for whatever fails in the block."""
    try:
        yield
    except Exception as error:  # On damaged bytes, pickle and zipfile raise nearly anything.
        raise DGLError(
            f"Cannot read {path}: {error}. Replace it, or delete it to download it again."
        ) from error


def _download_if_missing(url: str, path: Path) -> Path:
    if not path.exists():
        try:
            _pooch().retrieve(url, known_hash=None, fname=path.name, path=path.parent)
        except OSError as error:
            raise DGLError(
                f"Cannot download {url} ({error}). Fetch it another way and save it as {path}"
            ) from error
    return path


def _can_create(path: Path) -> bool:
    return os.access(next(folder for folder in path.parents if folder.exists()), os.W_OK)


def _pooch() -> ModuleType:
    try:
        import pooch
    except ImportError as error:
        raise DGLError("Downloading data sets needs pooch: pip install pooch") from error
    return pooch
