"""The named forms of ``gsddmm`` and ``gspmm``."""

from typing import Any as _Any
from typing import Protocol as _Protocol

from torch import Tensor as _Tensor

from mpkernels.ops import _general


class _Unary(_Protocol):
    def __call__(self, g: _Any, x: _Tensor) -> _Tensor: ...


class _Binary(_Protocol):
    def __call__(self, g: _Any, x: _Tensor, y: _Tensor) -> _Tensor: ...


def _named(function: _Any, name: str, message: str, reducer: str | None) -> _Any:
    function.__name__ = function.__qualname__ = f"{name}_{reducer}" if reducer else name
    where = f"destination, the {reducer} over its edges of" if reducer else "edge,"
    function.__doc__ = f"For each {where} ``{message}``."
    return function


def _copy(side: str, reducer: str | None = None) -> _Unary:
    def function(g: _Any, x: _Tensor) -> _Tensor:
        return _general.run(g, "copy_lhs", reducer, (side, x, "x"), (side, x, "x"))

    return _named(function, f"copy_{side}", f"x[{side}]", reducer)


def _binary(lhs: str, op: str, rhs: str, reducer: str | None = None) -> _Binary:
    def function(g: _Any, x: _Tensor, y: _Tensor) -> _Tensor:
        return _general.run(g, op, reducer, (lhs, x, "x"), (rhs, y, "y"))

    return _named(function, f"{lhs}_{op}_{rhs}", f"{op}(x[{lhs}], y[{rhs}])", reducer)


copy_u = _copy("u")
copy_v = _copy("v")
copy_e = _copy("e")
copy_u_sum = _copy("u", "sum")
copy_u_mean = _copy("u", "mean")
copy_u_max = _copy("u", "max")
copy_u_min = _copy("u", "min")
copy_e_sum = _copy("e", "sum")
copy_e_mean = _copy("e", "mean")
copy_e_max = _copy("e", "max")
copy_e_min = _copy("e", "min")

u_add_v = _binary("u", "add", "v")
u_add_e = _binary("u", "add", "e")
v_add_u = _binary("v", "add", "u")
v_add_e = _binary("v", "add", "e")
e_add_u = _binary("e", "add", "u")
e_add_v = _binary("e", "add", "v")
u_add_e_sum = _binary("u", "add", "e", "sum")
u_add_e_mean = _binary("u", "add", "e", "mean")
u_add_e_max = _binary("u", "add", "e", "max")
u_add_e_min = _binary("u", "add", "e", "min")

u_sub_v = _binary("u", "sub", "v")
u_sub_e = _binary("u", "sub", "e")
v_sub_u = _binary("v", "sub", "u")
v_sub_e = _binary("v", "sub", "e")
e_sub_u = _binary("e", "sub", "u")
e_sub_v = _binary("e", "sub", "v")
u_sub_e_sum = _binary("u", "sub", "e", "sum")
u_sub_e_mean = _binary("u", "sub", "e", "mean")
u_sub_e_max = _binary("u", "sub", "e", "max")
u_sub_e_min = _binary("u", "sub", "e", "min")

u_mul_v = _binary("u", "mul", "v")
u_mul_e = _binary("u", "mul", "e")
v_mul_u = _binary("v", "mul", "u")
v_mul_e = _binary("v", "mul", "e")
e_mul_u = _binary("e", "mul", "u")
e_mul_v = _binary("e", "mul", "v")
u_mul_e_sum = _binary("u", "mul", "e", "sum")
u_mul_e_mean = _binary("u", "mul", "e", "mean")
u_mul_e_max = _binary("u", "mul", "e", "max")
u_mul_e_min = _binary("u", "mul", "e", "min")

u_div_v = _binary("u", "div", "v")
u_div_e = _binary("u", "div", "e")
v_div_u = _binary("v", "div", "u")
v_div_e = _binary("v", "div", "e")
e_div_u = _binary("e", "div", "u")
e_div_v = _binary("e", "div", "v")
u_div_e_sum = _binary("u", "div", "e", "sum")
u_div_e_mean = _binary("u", "div", "e", "mean")
u_div_e_max = _binary("u", "div", "e", "max")
u_div_e_min = _binary("u", "div", "e", "min")

u_dot_v = _binary("u", "dot", "v")
u_dot_e = _binary("u", "dot", "e")
v_dot_u = _binary("v", "dot", "u")
v_dot_e = _binary("v", "dot", "e")
e_dot_u = _binary("e", "dot", "u")
e_dot_v = _binary("e", "dot", "v")
u_dot_e_sum = _binary("u", "dot", "e", "sum")
u_dot_e_mean = _binary("u", "dot", "e", "mean")
u_dot_e_max = _binary("u", "dot", "e", "max")
u_dot_e_min = _binary("u", "dot", "e", "min")

u_lshift_v = _binary("u", "lshift", "v")
u_lshift_e = _binary("u", "lshift", "e")
v_lshift_u = _binary("v", "lshift", "u")
v_lshift_e = _binary("v", "lshift", "e")
e_lshift_u = _binary("e", "lshift", "u")
e_lshift_v = _binary("e", "lshift", "v")
u_lshift_e_sum = _binary("u", "lshift", "e", "sum")
u_lshift_e_mean = _binary("u", "lshift", "e", "mean")
u_lshift_e_max = _binary("u", "lshift", "e", "max")
u_lshift_e_min = _binary("u", "lshift", "e", "min")

u_rshift_v = _binary("u", "rshift", "v")
u_rshift_e = _binary("u", "rshift", "e")
v_rshift_u = _binary("v", "rshift", "u")
v_rshift_e = _binary("v", "rshift", "e")
e_rshift_u = _binary("e", "rshift", "u")
e_rshift_v = _binary("e", "rshift", "v")
u_rshift_e_sum = _binary("u", "rshift", "e", "sum")
u_rshift_e_mean = _binary("u", "rshift", "e", "mean")
u_rshift_e_max = _binary("u", "rshift", "e", "max")
u_rshift_e_min = _binary("u", "rshift", "e", "min")
