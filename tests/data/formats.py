"""The bytes of arrays, tables and archives."""

import io
import tarfile
import zipfile
from functools import partial

import numpy as np
import scipy.io
import scipy.sparse


def written(write, *args, **kwargs):
    write(file := io.BytesIO(), *args, **kwargs)
    return file.getvalue()


npy, npz = partial(written, np.save), partial(written, np.savez)
sparse, mat = partial(written, scipy.sparse.save_npz), partial(written, scipy.io.savemat)


def lines(rows, separator="\t"):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def packed(content, url):
    if not isinstance(content, dict):
        return content
    files = {name: c.encode() if isinstance(c, str) else c for name, c in content.items()}
    file = io.BytesIO()
    if url.endswith(".tgz"):
        with tarfile.open(fileobj=file, mode="w:gz") as tar:
            for name, data in files.items():
                (member := tarfile.TarInfo(name)).size = len(data)
                tar.addfile(member, io.BytesIO(data))
    else:
        with zipfile.ZipFile(file, "w") as archive:
            for name, data in files.items():
                archive.writestr(name, data)
    return file.getvalue()
