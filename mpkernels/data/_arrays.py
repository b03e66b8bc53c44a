"""Arrays in publishers' binary files, which are read without running code, and as tensors."""

import codecs
import copyreg
import io
import json
import pickle
from collections import OrderedDict, defaultdict
from pathlib import Path
from typing import Any

import numpy as np
import scipy.sparse
import torch
from torch import Tensor

from mpkernels._conversion.importing import entries_of
from mpkernels.data._files import within


def _load_storage(data: bytes) -> Any:
    """torch's own function of this name unpickles its argument without an allow-list."""
    return torch.load(io.BytesIO(data), map_location="cpu", weights_only=True)


# A pickle can call whatever it names. These make only containers, arrays and tensors.
_ALLOWED: dict[str, Any] = {
    "builtins:list": list,
    "builtins:object": object,
    "codecs:encode": codecs.encode,
    "collections:OrderedDict": OrderedDict,
    "collections:defaultdict": defaultdict,
    "copyreg:_reconstructor": copyreg._reconstructor,  # type: ignore[attr-defined]
    "numpy:_frombuffer": np.empty(0).__reduce_ex__(5)[0],
    "numpy:_reconstruct": np.empty(0).__reduce__()[0],
    "numpy:dtype": np.dtype,
    "numpy:ndarray": np.ndarray,
    "numpy:scalar": np.int64().__reduce__()[0],
    "scipy:coo_matrix": scipy.sparse.coo_matrix,
    "scipy:csc_matrix": scipy.sparse.csc_matrix,
    "scipy:csr_matrix": scipy.sparse.csr_matrix,
    "torch:_load_from_bytes": _load_storage,
    "torch:_rebuild_tensor_v2": torch.empty(0, device="cpu").__reduce_ex__(2)[0],
}
_OLD_PACKAGES = {"__builtin__": "builtins", "_codecs": "codecs", "copy_reg": "copyreg"}


class _AllowListUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        package = module.partition(".")[0]  # NumPy and SciPy have renamed their inner modules.
        if (key := f"{_OLD_PACKAGES.get(package, package)}:{name}") not in _ALLOWED:
            raise pickle.UnpicklingError(f"it names {module}.{name}, which is not allowed")
        return _ALLOWED[key]


def read_pickle(path: Path) -> Any:
    with within(path), path.open("rb") as file:
        return _AllowListUnpickler(file, encoding="latin1").load()


def read_npy(path: Path) -> np.ndarray:
    with within(path), path.open("rb") as file:
        return np.lib.format.read_array(file, allow_pickle=False)


def read_npz(path: Path, *names: str) -> list[np.ndarray]:
    """The named arrays. Others may be pickles, and are left unread."""
    with within(path), path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
        return [arrays[name] for name in names]


def read_sparse(path: Path) -> Any:
    with within(path), path.open("rb") as file:
        return entries_of(scipy.sparse.load_npz(file), "the reader")


def read_json(path: Path) -> Any:
    with within(path):
        return json.loads(path.read_bytes())


def dense(matrix: Any) -> np.ndarray:
    return entries_of(matrix, "the reader").toarray()


def floats(values: Any) -> Tensor:
    return torch.from_numpy(np.array(values, np.float32, order="C"))


def integers(values: Any) -> Tensor:
    return torch.from_numpy(np.array(values, np.int64, order="C"))
