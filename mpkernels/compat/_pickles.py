"""Reads DGL's pickles of graphs, builtins and layers, through stand-ins for what they name."""

from dataclasses import astuple
from typing import Any

from torch import Tensor

from mpkernels import function
from mpkernels._conversion.construct import EdgeList
from mpkernels._conversion.real_dgl import translated_state
from mpkernels._errors import DGLError
from mpkernels._graphs.pickling import State
from mpkernels._passing.multi_update import CROSS_REDUCERS

_CSR = 2


def _new_object(cls: type) -> object:
    return object.__new__(cls)


class Frame:
    """The fields of one type."""


class Column:
    """One field."""

    storage: Tensor

    @property
    def data(self) -> Tensor:
        return self.storage


class Scheme:
    """A field's shape and type, which its tensor has too."""

    @staticmethod
    def _reconstruct_scheme(shape: object, dtype: object) -> None:
        return None


class HeteroPickleStates:
    """A graph's structure: a version, a header in bytes, and the arrays of all relations."""

    def __setstate__(self, state: tuple[int, bytes, list[Tensor]]) -> None:
        self.state = state


class HeteroGraphIndex:
    def __setstate__(self, state: HeteroPickleStates) -> None:
        self.structure = state


def _become(stand_in: Any, builtin: Any) -> None:
    stand_in.__class__ = type(builtin)
    stand_in.__setstate__(astuple(builtin))


class CopyMessageFunction(function._Message):
    __slots__ = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        make = getattr(function, f"copy_{'uve'[state['target']]}")
        _become(self, make(state["in_field"], state["out_field"]))


class BinaryMessageFunction(function._Message):
    __slots__ = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        make = getattr(
            function, f"{'uve'[state['lhs']]}_{state['binary_op']}_{'uve'[state['rhs']]}"
        )
        _become(self, make(state["lhs_field"], state["rhs_field"], state["out_field"]))


class SimpleReduceFunction(function._Reduce):
    __slots__ = ()

    def __setstate__(self, state: dict[str, Any]) -> None:
        _become(self, getattr(function, state["_name"])(state["msg_field"], state["out_field"]))


def _agg_func(parts: list[Tensor], ntype: str, fn: str) -> Tensor:
    return CROSS_REDUCERS[fn](parts)


AGGREGATES = {f"_{name}_reduce_func": name for name in ("sum", "mean", "max", "min")} | {
    "_stack_agg_func": "stack",
    "_agg_func": _agg_func,
}
"""The functions that a pickled ``HeteroGraphConv`` names. Ours takes their names in their place."""


def read_state(attributes: dict[str, Any], is_block: bool) -> State:
    """Our state of a graph from DGL's. Restoring it checks the ids and the fields."""
    try:
        version, header, arrays = attributes["_graph"].structure.state
        if version not in (0, 1, 2):  # They differ in the start of the header, which is not read.
            raise ValueError(f"its structure has version {version!r:.20}")
        edges = _edges(header, list(arrays), len(attributes["_canonical_etypes"]))
        return translated_state(attributes, edges, is_block)
    except (LookupError, TypeError, ValueError, AttributeError, RuntimeError) as error:
        raise DGLError(
            f"this pickled graph is damaged, or of a DGL that is not known here: {error!r}. "
            "Load it with DGL, and write it with save_graphs"
        ) from error


def _edges(header: bytes, arrays: list[Tensor], num_relations: int) -> list[tuple[Tensor, Tensor]]:
    """The header ends in a record for each relation, which this reads from the last one back.

    A record is the format as an int32, and then two bytes of flags for COO or one for CSR.
    """
    edges, end = [], len(header)
    for _ in range(num_relations):
        if header[end - 5] == _CSR:
            *arrays, offsets, columns, edge_ids = arrays
            expanded = EdgeList.checked(("csr", (offsets, columns, edge_ids)), None, None)
            src, dst, end = expanded.src.to(columns.dtype), expanded.dst.to(columns.dtype), end - 5
        else:
            *arrays, src, dst = arrays
            end -= 6
        edges.append((src, dst))
    if arrays:
        raise ValueError("it has more arrays than its relations need")
    return edges[::-1]
