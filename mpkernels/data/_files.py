"""Where raw files live, how they get there, and what to say when they cannot be read."""

import os
import pickle
import re
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from mpkernels._errors import DGLError, shown
from mpkernels._files.atomic import Filename, replacing
from mpkernels.data._download import download, file_name


def fetch(url: str, name: str, raw_dir: Filename | None = None) -> Path:
    """The path of a file of the data set ``name``, which is downloaded from ``url`` if missing.

    It is ``ROOT/name/FILE``, where the root is ``raw_dir`` or else ``MPKERNELS_DATA``, and the
    file is named as in ``url``. The user's cache serves when there is no root, and for what a
    read-only root lacks. DGL has no such function.
    """
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
        raise DGLError(f"Expected the name of a data set, such as 'MUTAG', got {shown(name)}")
    relative = Path(name, file_name(url))
    root = raw_dir or os.environ.get("MPKERNELS_DATA")
    path = Path(root or "").expanduser().absolute() / relative
    if not (root and (path.exists() or _can_create(path))):
        import pooch  # slow to import, and few programs need it

        path = pooch.os_cache("mpkernels") / relative
    if not path.exists():
        download(url, path, retries=1)
    return path


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns any failure in the block into a `DGLError` that names `path`."""
    try:
        yield
    except Exception as error:  # On damaged bytes, pickle and zipfile raise nearly anything.
        raise DGLError(
            f"Cannot read {path}: {error}. Replace it, or delete it to download it again."
        ) from error


def get_download_dir() -> str:
    """The folder for users' own data sets: `DGL_DOWNLOAD_DIR`, or else `~/.dgl`. It is made."""
    folder = os.environ.get("DGL_DOWNLOAD_DIR") or str(Path.home() / ".dgl")
    makedirs(folder)
    return folder


def makedirs(path: Filename) -> None:
    """Makes a folder and those above it, where they are missing."""
    Path(path).expanduser().mkdir(parents=True, exist_ok=True)


def save_info(path: Filename, info: Any) -> None:
    """Pickles `info`. A failure leaves an old file as it was."""
    with replacing(path) as file:
        pickle.dump(info, file)


def load_info(path: Filename) -> Any:
    """What `save_info` wrote. A pickle can run code, so load only files that you trust."""
    with open(path, "rb") as file, reading(Path(path)):
        return pickle.load(file)


def _can_create(path: Path) -> bool:
    return os.access(next(folder for folder in path.parents if folder.exists()), os.W_OK)
