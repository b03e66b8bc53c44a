"""A sparse matrix's pickled state: a format version, plain containers and tensors."""

import pickle
from typing import Any

import torch
from torch import Tensor

from mpkernels._errors import DGLError
from mpkernels._graphs.queries import endpoints
from mpkernels._sparse.pattern import Pattern, checked_shape

State = dict[str, Any]


def get_state(pattern: Pattern, val: Tensor, attributes: State) -> State:
    is_diagonal = pattern.form == "diag"
    indices = None if is_diagonal else torch.stack(endpoints(pattern.to_columns, pattern.idtype))
    parts = {"shape": pattern.shape, "indices": indices, "val": val, "attributes": attributes}
    return {"format": 1} | parts


def read_state(state: State) -> tuple[Pattern, Tensor, State]:
    """A file may be damaged, so this checks all that a constructor does."""
    match state:
        case {
            "format": 1,
            "shape": shape,
            "indices": None | Tensor(shape=(2, _)) as indices,
            "val": Tensor() as val,
            "attributes": dict(attributes),
        }:
            if indices is None:
                pattern = Pattern.diagonal(checked_shape(shape), val.device)
            else:
                pattern = Pattern.checked(indices[0], indices[1], checked_shape(shape))
            pattern.check_values(val)
            return pattern, val, dict(attributes)
    raise DGLError("this pickled sparse matrix is damaged, or is from a later mpkernels")


def reduce_for_process(matrix: Any) -> tuple[Any, ...]:
    """By value. In shared memory, the copy of the indices would be freed before it was read."""
    return pickle.loads, (pickle.dumps(matrix),)
