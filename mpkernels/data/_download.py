"""Fetching a file from the web."""

import hashlib
import os
import sys
from io import BufferedRandom, BufferedReader
from types import ModuleType

from mpkernels._errors import DGLError
from mpkernels._graphs.files.atomic import Filename, replacing


def download(
    url: str,
    path: Filename | None = None,
    overwrite: bool = True,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
    log: bool = True,
) -> str:
    """Saves `url` as `path` in at most `retries` attempts, and returns the file's path.

    If `path` is a folder or None, the file takes the address's last part as its name, in that
    folder or the current one. Without `overwrite`, a file that is there stays, unless it lacks
    `sha1_hash`. It is replaced only by a whole download that has that hash.
    """
    path = "" if path is None else os.path.expanduser(path)
    if not path or os.path.isdir(path):
        if not (name := url.rpartition("/")[2]):
            raise DGLError(f"{url} ends in no file name, so path must give one")
        path = os.path.join(path, name)
    if not overwrite and os.path.exists(path):
        with open(path, "rb") as old:
            if _has_hash(old, sha1_hash):
                return path

    downloader = pooch().HTTPDownloader(chunk_size=2**20, verify=verify_ssl)
    if log:
        print(f"Downloading {url} to {path}", file=sys.stderr)
    for _ in range(max(retries, 1)):
        try:
            with replacing(path) as file:
                downloader(url, file, None)
                if not _has_hash(file, sha1_hash):
                    raise OSError(f"its SHA-1 hash is not {sha1_hash}")
            return path
        except OSError as error:
            failure = error
    raise DGLError(
        f"Cannot download {url} ({failure}). Fetch it another way and save it as {path}"
    ) from failure


def pooch() -> ModuleType:
    try:
        import pooch
    except ImportError as error:
        raise DGLError("Downloading data sets needs pooch: pip install pooch") from error
    return pooch


def _has_hash(file: BufferedReader | BufferedRandom, sha1_hash: str | None) -> bool:
    file.seek(0)
    return not sha1_hash or hashlib.file_digest(file, "sha1").hexdigest() == sha1_hash.lower()
