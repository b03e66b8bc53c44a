"""The named forms of ``gsddmm`` and ``gspmm``, written out so that editors see each."""

from itertools import permutations as _permutations
from typing import Any as _Any
from typing import Protocol as _Protocol

from torch import Tensor as _Tensor

from mpkernels._adjacency.adjacency import Side as _Side
from mpkernels._primitives import compute as _compute


class _Unary(_Protocol):
    def __call__(self, g: _Any, x: _Tensor) -> _Tensor: ...


class _Binary(_Protocol):
    def __call__(self, g: _Any, x: _Tensor, y: _Tensor) -> _Tensor: ...


def _named(function: _Any, name: str, message: str, reducer: str | None) -> _Any:
    function.__name__ = function.__qualname__ = f"{name}_{reducer}" if reducer else name
    where = f"destination, the {reducer} over its edges of" if reducer else "edge,"
    function.__doc__ = f"For each {where} ``{message}``."
    return function


def _copy(side: _Side, reducer: str | None = None) -> _Unary:
    def function(g: _Any, x: _Tensor) -> _Tensor:
        return _compute.compute(_compute.adjacency_of(g), "copy", reducer, (side, x, "x"))

    return _named(function, f"copy_{side}", f"x[{side}]", reducer)


def _binary(lhs: _Side, op: str, rhs: _Side, reducer: str | None = None) -> _Binary:
    def function(g: _Any, x: _Tensor, y: _Tensor) -> _Tensor:
        adjacency = _compute.adjacency_of(g)
        return _compute.compute(adjacency, op, reducer, (lhs, x, "x"), (rhs, y, "y"))

    return _named(function, f"{lhs}_{op}_{rhs}", f"{op}(x[{lhs}], y[{rhs}])", reducer)


def _on_edges(op: str) -> list[_Binary]:
    return [_binary(lhs, op, rhs) for lhs, rhs in _permutations(_compute.SIDES, 2)]


def _reduced(op: str) -> list[_Binary]:
    return [_binary("u", op, "e", reducer) for reducer in _compute.REDUCERS]


copy_u, copy_v, copy_e = (_copy(side) for side in _compute.SIDES)
copy_u_sum, copy_u_mean, copy_u_max, copy_u_min = (_copy("u", r) for r in _compute.REDUCERS)
copy_e_sum, copy_e_mean, copy_e_max, copy_e_min = (_copy("e", r) for r in _compute.REDUCERS)

u_add_v, u_add_e, v_add_u, v_add_e, e_add_u, e_add_v = _on_edges("add")
u_add_e_sum, u_add_e_mean, u_add_e_max, u_add_e_min = _reduced("add")

u_sub_v, u_sub_e, v_sub_u, v_sub_e, e_sub_u, e_sub_v = _on_edges("sub")
u_sub_e_sum, u_sub_e_mean, u_sub_e_max, u_sub_e_min = _reduced("sub")

u_mul_v, u_mul_e, v_mul_u, v_mul_e, e_mul_u, e_mul_v = _on_edges("mul")
u_mul_e_sum, u_mul_e_mean, u_mul_e_max, u_mul_e_min = _reduced("mul")

u_div_v, u_div_e, v_div_u, v_div_e, e_div_u, e_div_v = _on_edges("div")
u_div_e_sum, u_div_e_mean, u_div_e_max, u_div_e_min = _reduced("div")

u_dot_v, u_dot_e, v_dot_u, v_dot_e, e_dot_u, e_dot_v = _on_edges("dot")
u_dot_e_sum, u_dot_e_mean, u_dot_e_max, u_dot_e_min = _reduced("dot")

u_lshift_v, u_lshift_e, v_lshift_u, v_lshift_e, e_lshift_u, e_lshift_v = _on_edges("lshift")
u_lshift_e_sum, u_lshift_e_mean, u_lshift_e_max, u_lshift_e_min = _reduced("lshift")

u_rshift_v, u_rshift_e, v_rshift_u, v_rshift_e, e_rshift_u, e_rshift_v = _on_edges("rshift")
u_rshift_e_sum, u_rshift_e_mean, u_rshift_e_max, u_rshift_e_min = _reduced("rshift")
