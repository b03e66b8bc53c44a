"""Where raw files live, how they get there, and what to say when they cannot be read."""

import importlib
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
    path = place(name, file_name(url), raw_dir)
    if not path.exists():
        download(url, path, retries=1)
    return path


def place(name: str, file: str, raw_dir: Filename | None) -> Path:
    """Where `fetch` finds or puts a file."""
    if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
        raise DGLError(f"Expected the name of a data set, such as 'MUTAG', got {shown(name)}")
    root = raw_dir or os.environ.get("MPKERNELS_DATA")
    path = Path(root or "").expanduser().absolute() / name / file
    if root and (path.exists() or _can_create(path)):
        return path
    import pooch  # slow to import, and few programs need it

    return pooch.os_cache("mpkernels") / name / file


class _MissingPackage(DGLError, ImportError):
    pass


def optional(module: str, purpose: str, packages: str = "'mpkernels[data]'") -> Any:
    """A module that a plain install lacks."""
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise _MissingPackage(f"{purpose} needs {module}: pip install {packages}") from error


@contextmanager
def reading(path: Path) -> Iterator[None]:
    """Turns any failure in the block into a `DGLError` that names `path`."""
    try:
        yield
    except _MissingPackage:
        raise
    except Exception as error:  # On damaged bytes, pickle and zipfile raise nearly anything.
        why = cause(error).removeprefix(f"in {path.name}, ")
        raise DGLError(
            f"Cannot read {path}: {why}. Replace it, or delete it to download it again."
        ) from error


@contextmanager
def within(path: Path) -> Iterator[None]:
    """Inside `reading` a folder or an archive, names the file in it at which a failure arose."""
    try:
        yield
    except Exception as error:
        raise ValueError(f"in {path.name}, {cause(error)}") from error


def cause(error: Exception) -> str:
    return f"found no {error}" if isinstance(error, KeyError) else str(error)


def dgl_url(file: str) -> str:
    """The address of a file on DGL's server, or on the mirror `DGL_REPO`."""
    return f"{os.environ.get('DGL_REPO', 'https://data.dgl.ai').rstrip('/')}/dataset/{file}"


def dgl_dir() -> str:
    return os.environ.get("DGL_DOWNLOAD_DIR") or str(Path.home() / ".dgl")


def get_download_dir() -> str:
    """The default `raw_dir`: `DGL_DOWNLOAD_DIR`, or else `~/.dgl`. It is made."""
    makedirs(folder := dgl_dir())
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
