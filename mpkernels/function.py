"""The builtin message and reduce functions of ``update_all`` and ``apply_edges``.

A builtin is a spec, not a computation: ``e_add_u("w", "h", "m")`` records an operator, two
operands and an output name. ``u`` is an edge's source, ``v`` its destination and ``e`` the edge.
"""

from collections.abc import Callable as _Callable
from dataclasses import dataclass as _dataclass
from itertools import permutations as _permutations
from math import log as _log
from typing import Any as _Any
from typing import NamedTuple as _NamedTuple
from typing import Protocol as _Protocol

from torch import Tensor as _Tensor

from mpkernels._adjacency.adjacency import Side as _Side
from mpkernels._errors import DGLError as _DGLError
from mpkernels._pickles import publish as _publish


class _Rule(_NamedTuple):
    """An operand's gradient is the sum of ``op(grad, other)`` over the terms that used it.

    ``other`` names an operand. Or it is a function of both, whose result is stored for each edge.
    What depends on the operand alone is factored out of the sum: each operator in ``then`` is
    applied to the sum and the operand, and ``factor`` multiplies it. Forward mode reads the rule
    backwards: the operand's tangent is scaled first, and then takes the gradient's place.
    """

    op: str = "copy"
    other: str | _Callable[[_Any, _Any], _Any] | None = None
    then: tuple[str, ...] = ()
    factor: float = 1


# The registry: each functor of csrc/core/operators.h, with a rule for each of its operands.
_OPERATORS: dict[str, tuple[_Rule, ...]] = {
    "copy": (_Rule(),),
    "add": (_Rule(), _Rule()),
    "sub": (_Rule(), _Rule(factor=-1)),
    "mul": (_Rule("mul", "rhs"), _Rule("mul", "lhs")),
    "div": (_Rule("div", "rhs"), _Rule("mul", "lhs", ("div", "div"), -1)),
    "lshift": (_Rule("lshift", "rhs"), _Rule("mul", "lhs", ("lshift",), _log(2))),
    "rshift": (_Rule("rshift", "rhs"), _Rule("mul", "lhs", ("rshift",), -_log(2))),
}


class BuiltinFunction:
    """A message or reduce function that runs on the fused kernels."""

    __slots__ = ()


class _Spec(BuiltinFunction):
    """Models make two in every call, so it is not frozen: that would double what they cost."""

    __slots__ = ()

    name: str

    def _fields(self) -> tuple[str, ...]:
        raise NotImplementedError

    def __repr__(self) -> str:
        return f"{self.name}({', '.join(map(repr, self._fields()))})"

    def __reduce__(self) -> tuple[_Any, ...]:
        return globals()[self.name], self._fields()

    def __setstate__(self, state: _Any) -> None:
        """For pickles of version 0.1, which hold the attributes."""
        type(self).__init__(self, *state)


@_dataclass(unsafe_hash=True, slots=True, repr=False)
class _Message(_Spec):
    name: str
    _op: str
    _operands: tuple[tuple[_Side, str], ...]  # the side and the field of each
    out_field: str

    def _fields(self) -> tuple[str, ...]:
        return *(field for _, field in self._operands), self.out_field


@_dataclass(unsafe_hash=True, slots=True, repr=False)
class _Reduce(_Spec):
    name: str
    msg_field: str
    out_field: str

    def _fields(self) -> tuple[str, ...]:
        return self.msg_field, self.out_field


class _BinaryBuiltin(_Protocol):
    def __call__(self, lhs_field: str, rhs_field: str, out: str) -> _Message: ...


def _field(name: str) -> str:
    if type(name) is not str and isinstance(name, _Tensor):  # the cheap test first
        raise _DGLError("A builtin takes the names of fields. For tensors, see mpkernels.ops")
    return name


def _builtin(lhs: _Side, op: str, rhs: _Side) -> _BinaryBuiltin:
    name = f"{lhs}_{op}_{rhs}"

    def builtin(lhs_field: str, rhs_field: str, out: str) -> _Message:
        return _Message(name, op, ((lhs, _field(lhs_field)), (rhs, _field(rhs_field))), out)

    builtin.__name__ = builtin.__qualname__ = name
    builtin.__doc__ = f"The message ``out = {op}({lhs}[lhs_field], {rhs}[rhs_field])``."
    return builtin


def _binary(op: str) -> list[_BinaryBuiltin]:
    sides: tuple[_Side, ...] = ("u", "v", "e")
    return [_builtin(lhs, op, rhs) for lhs, rhs in _permutations(sides, 2)]


def copy_u(u: str, out: str) -> _Message:
    """The message ``out`` is the source's field ``u``."""
    return _Message("copy_u", "copy", (("u", _field(u)),), out)


def copy_e(e: str, out: str) -> _Message:
    """The message ``out`` is the edge's field ``e``."""
    return _Message("copy_e", "copy", (("e", _field(e)),), out)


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


# Written out, so that editors and type checkers see each name.
u_add_v, u_add_e, v_add_u, v_add_e, e_add_u, e_add_v = _binary("add")
u_sub_v, u_sub_e, v_sub_u, v_sub_e, e_sub_u, e_sub_v = _binary("sub")
u_mul_v, u_mul_e, v_mul_u, v_mul_e, e_mul_u, e_mul_v = _binary("mul")
u_div_v, u_div_e, v_div_u, v_div_e, e_div_u, e_div_v = _binary("div")
u_dot_v, u_dot_e, v_dot_u, v_dot_e, e_dot_u, e_dot_v = _binary("dot")
u_lshift_v, u_lshift_e, v_lshift_u, v_lshift_e, e_lshift_u, e_lshift_v = _binary("lshift")
u_rshift_v, u_rshift_e, v_rshift_u, v_rshift_e, e_rshift_u, e_rshift_v = _binary("rshift")

_publish(__name__)
