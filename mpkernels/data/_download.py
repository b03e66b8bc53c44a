"""Fetching a file from the web."""

import hashlib
import os
import sys
from io import BufferedRandom, BufferedReader
from typing import Any

from mpkernels._errors import DGLError
from mpkernels._files.atomic import Filename, replacing


def download(
    url: str,
    path: Filename | None = None,
    overwrite: bool = True,
    sha1_hash: str | None = None,
    retries: int = 5,
    verify_ssl: bool = True,
    log: bool = True,
) -> str:
    """Saves an HTTP or HTTPS address as a file, and returns its path.

    Only a whole download with the right hash replaces an old file.

    Args:
        url: The address.
        path: The file, or a folder in which it takes the name that it has in `url`. By default,
            the current folder.
        overwrite: If false, a file that is there stays, unless it lacks `sha1_hash`.
        sha1_hash: The hash that the file must have, in hexadecimal.
        retries: How many attempts to make.
        verify_ssl: Whether to check the server's certificate.
        log: Whether to say on standard error what is being downloaded.
    """
    path = "" if path is None else os.path.expanduser(path)
    if not os.path.basename(path) or os.path.isdir(path):
        path = os.path.join(path, file_name(url))
    if not overwrite and os.path.exists(path):
        with open(path, "rb") as old:
            if _has_hash(old, sha1_hash):
                return path

    import pooch  # slow to import, and few programs need it

    downloader = pooch.HTTPDownloader(
        chunk_size=2**20, verify=verify_ssl, timeout=30, hooks={"response": _insist_on_length}
    )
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


def check_sha1(filename: Filename, sha1_hash: str) -> bool:
    """Whether a file has this SHA-1 hash, in hexadecimal."""
    return sha1_of(filename) == sha1_hash.lower()


def sha1_of(filename: Filename) -> str:
    with open(filename, "rb") as file:
        return hashlib.file_digest(file, "sha1").hexdigest()


def file_name(url: str) -> str:
    name = url.rpartition("/")[2] if isinstance(url, str) else ""
    if name in ("", ".", ".."):
        raise DGLError(f"Expected an address, but {url!r} ends in no file name")
    return name


def _insist_on_length(response: Any, **_: object) -> None:
    """Otherwise pooch accepts a truncated response, with urllib3 before version 2."""
    response.raw.enforce_content_length = True


def _has_hash(file: BufferedReader | BufferedRandom, sha1_hash: str | None) -> bool:
    file.seek(0)
    return not sha1_hash or hashlib.file_digest(file, "sha1").hexdigest() == sha1_hash.lower()
