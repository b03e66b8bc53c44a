"""What the fuzzers share: their settings, junk arguments, odd tensors and the checks on a result.

Values are drawn by name, so that a failure prints as words and never reads a broken tensor.
"""

import math
import os
import warnings
from collections import Counter
from collections.abc import Mapping
from contextlib import contextmanager
from functools import wraps
from unittest import mock

import numpy as np
import torch
from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

import mpkernels as mp
from mpkernels import _limits

SCALE = int(os.environ.get("MPKERNELS_FUZZ", 0))
"""Above 0, a run is unseeded and tries this many times the examples."""


def fuzzed(examples, **options):
    """Settings for so many examples with ``--all``, and for the profile's percentage without."""
    percent = 100 * SCALE or settings.default.max_examples
    return settings(
        max_examples=examples * percent // 100,
        derandomize=not SCALE,
        suppress_health_check=list(HealthCheck),
        **options,
    )


_outcomes = Counter()


def count(outcome):
    """Says how an example ended, for ``at_least``."""
    _outcomes[outcome] += 1


def at_least(**shares):
    """Each outcome needs its share of the examples, so that refusing everything cannot pass."""

    def decorate(test):
        @wraps(test)
        def counting(**fixtures):
            _outcomes.clear()
            test(**fixtures)
            for outcome, share in shares.items():
                assert _outcomes[outcome] >= max(1, share * _outcomes.total()), _outcomes

        return counting

    return decorate


@contextmanager
def little_memory(free=2**26):
    """A small machine, on which what is too large is refused before it costs a test anything."""
    with mock.patch.multiple(_limits, free_memory=lambda *_: free, _UNCHECKED_BYTES=0):
        yield


def freed(x, keep=0):
    """A copy of ``x`` whose storage has only ``keep`` bytes."""
    x = x.detach().clone()
    x.untyped_storage().resize_(keep)
    return x


def _with_rows(x, rows):
    return x.new_zeros(rows, *x.shape[1:])


LAYOUTS = {
    "plain": lambda x: x,
    "strided": lambda x: torch.stack([x, x], -1)[..., 1],
    "offset": lambda x: torch.cat([x, x])[len(x) :],
    "transposed": lambda x: x.transpose(0, -1).contiguous().transpose(0, -1),
    "negative bit": lambda x: x if x.dtype == torch.bool else torch._neg_view(-x),
    "parameter": lambda x: torch.nn.Parameter(x, x.is_floating_point()),
    "subclass": lambda x: x.as_subclass(_Subclass),
}
"""The same values in other memory. No answer may depend on which."""

ODD = {
    "meta": lambda x: x.to("meta"),
    "sparse": lambda x: x.to_sparse(),
    "sparse rows": lambda x: x.reshape(len(x), math.prod(x.shape[1:])).to_sparse_csr(),
    "nested": lambda x: torch.nested.as_nested_tensor([x, x]),
    "complex": lambda x: x.to(torch.complex64),
    "conjugate bit": lambda x: x.to(torch.complex128).conj(),
    "bool": lambda x: x.bool(),
    "uint8": lambda x: x.to(torch.uint8),
    "uint16": lambda x: x.to(torch.uint16),
    "int64": lambda x: x.long(),
    "float8": lambda x: x.to(torch.float8_e4m3fn),
    "bfloat16": lambda x: x.bfloat16(),
    "NaN": lambda x: torch.full(x.shape, math.nan),
    "negative": lambda x: -1 - x.long().abs(),
    "large": lambda x: x.long() + 2**32,
    "lazy zeros": lambda x: torch._efficientzerotensor(x.shape, dtype=x.dtype),
    "expanded": lambda x: x.new_ones(()).expand(x.shape),
    "endless rows": lambda x: x.new_ones(()).expand(2**31 - 1, *x.shape[1:]),
    "endless width": lambda x: x.new_ones(()).expand(*x.shape[: max(x.dim() - 1, 1)], 2**40),
    "no rows": lambda x: _with_rows(x, 0),
    "no width": lambda x: x.new_zeros(len(x), 0),
    "one more row": lambda x: _with_rows(x, len(x) + 1),
    "one row less": lambda x: x[1:],
    "one more dimension": lambda x: torch.stack([x, x, x], -1),
    "no dimension": lambda x: x.new_ones(()),
    "freed": freed,
    "cut short": lambda x: freed(x, x.nbytes // 2),
}
"""Each makes of a good tensor one that a call may refuse, but must survive."""

EDITS = {
    "freed": lambda x: x.untyped_storage().resize_(0),
    "cut short": lambda x: x.untyped_storage().resize_(x.nbytes // 2),
    "emptied": lambda x: x.set_(),
    "shrunk": lambda x: x.set_(x[1:].clone()),
    "grown": lambda x: x.set_(_with_rows(x, len(x) + 1)),
    "widened": lambda x: setattr(x, "data", torch.stack([x, x], -1)),
    "narrower type": lambda x: setattr(x, "data", x.data.half()),
}
"""What may happen to a tensor after it was stored as a field or saved for backward."""

JUNK = {
    "None": lambda: None,
    "True": lambda: True,
    "-1": lambda: -1,
    "0": lambda: 0,
    "1": lambda: 1,
    "7": lambda: 7,
    "2**31 - 2": lambda: 2**31 - 2,
    "2**31": lambda: 2**31,
    "10**12": lambda: 10**12,
    "2**63": lambda: 2**63,
    "-10**400": lambda: -(10**400),
    "10**400": lambda: 10**400,
    "0.5": lambda: 0.5,
    "nan": lambda: math.nan,
    "inf": lambda: math.inf,
    "1j": lambda: 1j,
    "string": lambda: "junk",
    "bytes": lambda: b"\x00\x01",
    "object": object,
    "function": lambda: lambda *args: None,
    "slice": lambda: slice(1, None),
    "dtype": lambda: torch.float32,
    "[]": list,
    "()": tuple,
    "{}": dict,
    "set": lambda: {0, 1},
    "[0, 0]": lambda: [0, 0],
    "(0, 1)": lambda: (0, 1),
    "[None]": lambda: [None],
    "[0.5]": lambda: [0.5],
    "[2**63]": lambda: [2**63],
    "[2**70]": lambda: [2**70],
    "['junk']": lambda: ["junk"],
    "ragged": lambda: [[0], [0, 1]],
    "pairs": lambda: [(0, 1), (1, 0)],
    "{'junk': 1}": lambda: {"junk": 1},
    "{0: None}": lambda: {0: None},
    "iterator": lambda: iter([0, 1]),
    "endless range": lambda: range(10**12),
    "array": lambda: np.array([1, 0]),
    "reversed array": lambda: np.arange(2)[::-1],
    "big-endian array": lambda: np.array([1, 0], ">i4"),
    "endless array": lambda: np.broadcast_to(np.int64(0), 10**12),
    "NumPy integer": lambda: np.int8(1),
    "tensor": lambda: torch.tensor([1, 0]),
    "float tensor": lambda: torch.ones(2, requires_grad=True),
    "scalar tensor": lambda: torch.tensor(1),
    "meta scalar": lambda: torch.tensor(1, device="meta"),
    "list of tensors": lambda: [torch.tensor(0), torch.ones(2, requires_grad=True)],
    "graph": lambda: mp.graph(([0], [1])),
}
"""Each makes a value that may be passed for any argument."""

layouts, odd, edits, junk = (st.sampled_from(list(table)) for table in (LAYOUTS, ODD, EDITS, JUNK))


class _Subclass(torch.Tensor):
    pass


def made_odd(name, x):
    """``ODD[name](x)``, or ``x`` if torch cannot make that of it."""
    try:
        with warnings.catch_warnings(action="ignore"):
            return ODD[name](x)
    except (RuntimeError, TypeError, IndexError):
        return x


class Refused:
    """What ``attempt`` gives for a call that raised ``DGLError``."""


def attempt(call, *args, **kwargs):
    """The result of a call, or ``Refused``. Any error but a ``DGLError`` fails the test."""
    try:
        with warnings.catch_warnings(action="ignore"), little_memory():
            return call(*args, **kwargs)
    except mp.DGLError:
        return Refused


def answered(result):
    """Whether ``attempt`` gave a result. It counts as the example's outcome."""
    count("refused" if result is Refused else "answered")
    return result is not Refused


def fingerprint(g):
    """Equal before and after a call only if that left the graph alone."""
    tables = [
        (table.name, list(table.rows.lengths), {name: id(x) for name, x in table.fields.items()})
        for table in g._tables()
    ]
    return tables, [(r.adjacency.src.tolist(), r.adjacency.dst.tolist()) for r in g._relations]


def check_sound(result):
    """Every graph within ``result`` has the ids and the counts that kernels take on trust."""
    if isinstance(result, Mapping):
        check_sound(list(result.values()))
    elif isinstance(result, list | tuple):
        for item in result:
            check_sound(item)
    elif isinstance(result, mp.DGLGraph):
        for adjacency, edges, src, dst in result._relations:
            tables = result._nodes[src], result._nodes[dst], edges
            assert adjacency.counts == [table.rows.total for table in tables]
            assert all(type(size) is int and size < 2**31 for size in adjacency.counts)
            for ids, limit in zip((adjacency.src, adjacency.dst), adjacency.counts, strict=False):
                assert (ids.dtype, ids.shape) == (torch.int32, (adjacency.num_edges,))
                assert ids.is_contiguous() and not ids.is_neg()
                assert not len(ids) or (ids.data_ptr() and 0 <= ids.min() <= ids.max() < limit)
