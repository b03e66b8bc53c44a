"""Writing a file so that it is never seen half written."""

import errno
import os
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from io import BufferedRandom, FileIO
from pathlib import Path

Filename = str | os.PathLike[str]
_BUFFER_SIZE = 2**18


@contextmanager
def replacing(filename: Filename) -> Iterator[BufferedRandom]:
    """A new file, which takes the place of ``filename`` if the block ends without an error.

    Missing folders are made. A link is followed, and an old file passes on its permissions.
    """
    path = Path(os.path.realpath(filename))
    old = _replaceable(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary = path.with_name(f".{path.name[:40]}.{secrets.token_hex(8)}.tmp")
    mode = 0o666 if old is None else 0o600  # the old file may be private
    try:
        raw = FileIO(temporary, "x+", opener=partial(os.open, mode=mode))
        with BufferedRandom(raw, _BUFFER_SIZE) as file:
            yield file
            file.flush()
            if old is not None:
                _copy_permissions(old, file.fileno())
            os.fsync(file.fileno())
        temporary.replace(path)
    finally:
        temporary.unlink(missing_ok=True)


def _replaceable(path: Path) -> os.stat_result | None:
    """The status of the old file. A rename would replace even a device or a read-only file."""
    try:
        status = path.stat()
    except FileNotFoundError:
        return None
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    if not os.access(path, os.W_OK):
        raise OSError(errno.EACCES, os.strerror(errno.EACCES), str(path))
    return status


def _copy_permissions(old: os.stat_result, descriptor: int) -> None:
    # The group comes first: its members may set it, but only the superuser may set the owner.
    with suppress(OSError):
        os.fchown(descriptor, -1, old.st_gid)
        os.fchown(descriptor, old.st_uid, -1)
    os.fchmod(descriptor, stat.S_IMODE(old.st_mode))
