"""The builtin message and reduce functions of ``update_all`` and ``apply_edges``.

A builtin is a spec, not a computation: ``e_add_u("w", "h", "m")`` records an operator, two
operands and an output name. ``u`` is an edge's source, ``v`` its destination and ``e`` the edge.
"""

from dataclasses import dataclass as _dataclass
from typing import TYPE_CHECKING as _TYPE_CHECKING
from typing import Protocol as _Protocol

from mpkernels._adjacency.adjacency import Side as _Side
from mpkernels._errors import refuse_other_names as _refuse_other_names


class BuiltinFunction:
    """A message or reduce function that runs on the fused kernels."""

    __slots__ = ()


@_dataclass(frozen=True, slots=True, repr=False)
class _Message(BuiltinFunction):
    name: str
    _op: str
    _operands: tuple[tuple[_Side, str], ...]  # the side and the field of each
    out_field: str

    def __repr__(self) -> str:
        fields = [field for _, field in self._operands] + [self.out_field]
        return f"{self.name}({', '.join(map(repr, fields))})"


@_dataclass(frozen=True, slots=True, repr=False)
class _Reduce(BuiltinFunction):
    name: str
    msg_field: str
    out_field: str

    def __repr__(self) -> str:
        return f"{self.name}({self.msg_field!r}, {self.out_field!r})"


class _BinaryBuiltin(_Protocol):
    def __call__(self, lhs_field: str, rhs_field: str, out: str) -> _Message: ...


def _binary(lhs: _Side, op: str, rhs: _Side) -> _BinaryBuiltin:
    name = f"{lhs}_{op}_{rhs}"

    def builtin(lhs_field: str, rhs_field: str, out: str) -> _Message:
        return _Message(name, op, ((lhs, lhs_field), (rhs, rhs_field)), out)

    builtin.__name__ = builtin.__qualname__ = name
    builtin.__doc__ = f"The message ``out = {op}({lhs}[lhs_field], {rhs}[rhs_field])``."
    return builtin


def copy_u(u: str, out: str) -> _Message:
    """The message ``out`` is the source's field ``u``."""
    return _Message("copy_u", "copy", (("u", u),), out)


def copy_e(e: str, out: str) -> _Message:
    """The message ``out`` is the edge's field ``e``."""
    return _Message("copy_e", "copy", (("e", e),), out)


def sum(msg: str, out: str) -> _Reduce:
    """A node's field ``out`` is the sum of its incoming messages ``msg``, or 0 if none."""
    return _Reduce("sum", msg, out)


def mean(msg: str, out: str) -> _Reduce:
    """A node's field ``out`` is the mean of its incoming messages ``msg``, or 0 if none."""
    return _Reduce("mean", msg, out)


def max(msg: str, out: str) -> _Reduce:
    """A node's field ``out`` is the largest of its incoming messages ``msg``, or 0 if none."""
    return _Reduce("max", msg, out)


def min(msg: str, out: str) -> _Reduce:
    """A node's field ``out`` is the smallest of its incoming messages ``msg``, or 0 if none."""
    return _Reduce("min", msg, out)


u_add_v = _binary("u", "add", "v")
u_add_e = _binary("u", "add", "e")
v_add_u = _binary("v", "add", "u")
v_add_e = _binary("v", "add", "e")
e_add_u = _binary("e", "add", "u")
e_add_v = _binary("e", "add", "v")

u_sub_v = _binary("u", "sub", "v")
u_sub_e = _binary("u", "sub", "e")
v_sub_u = _binary("v", "sub", "u")
v_sub_e = _binary("v", "sub", "e")
e_sub_u = _binary("e", "sub", "u")
e_sub_v = _binary("e", "sub", "v")

u_mul_v = _binary("u", "mul", "v")
u_mul_e = _binary("u", "mul", "e")
v_mul_u = _binary("v", "mul", "u")
v_mul_e = _binary("v", "mul", "e")
e_mul_u = _binary("e", "mul", "u")
e_mul_v = _binary("e", "mul", "v")

u_div_v = _binary("u", "div", "v")
u_div_e = _binary("u", "div", "e")
v_div_u = _binary("v", "div", "u")
v_div_e = _binary("v", "div", "e")
e_div_u = _binary("e", "div", "u")
e_div_v = _binary("e", "div", "v")

u_dot_v = _binary("u", "dot", "v")
u_dot_e = _binary("u", "dot", "e")
v_dot_u = _binary("v", "dot", "u")
v_dot_e = _binary("v", "dot", "e")
e_dot_u = _binary("e", "dot", "u")
e_dot_v = _binary("e", "dot", "v")

u_lshift_v = _binary("u", "lshift", "v")
u_lshift_e = _binary("u", "lshift", "e")
v_lshift_u = _binary("v", "lshift", "u")
v_lshift_e = _binary("v", "lshift", "e")
e_lshift_u = _binary("e", "lshift", "u")
e_lshift_v = _binary("e", "lshift", "v")

u_rshift_v = _binary("u", "rshift", "v")
u_rshift_e = _binary("u", "rshift", "e")
v_rshift_u = _binary("v", "rshift", "u")
v_rshift_e = _binary("v", "rshift", "e")
e_rshift_u = _binary("e", "rshift", "u")
e_rshift_v = _binary("e", "rshift", "v")

if not _TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
