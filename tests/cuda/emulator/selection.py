"""Which cases the emulator runs. Compiling a variant takes far longer than running a small case."""

import itertools
import random
from fnmatch import fnmatch

NEVER = [
    # Too many elements for fibers. tests/cuda/test_kernels.py has lighter forms.
    "*::test_*_may_pass_two_to_the_31",
    "*::test_outputs_of_many_megabytes",
    "*::test_any_thread_count_gives_the_same_bits",
]

# Of these tests' cases, enough run that any so many parameters meet with all their values. The
# first pattern that matches counts. Other tests, and all with --emulate-all, run every case.
SAMPLED = {
    "ops/test_attention.py::test_head_counts_and_widths": 1,
    "ops/test_attention.py::test_types_with_edge_fields": 1,
    "ops/test_attention.py::test_hubs": 1,
    "ops/test_attention.py::test_second_derivatives": 1,
    "ops/test_attention_dropout.py::test_values_and_gradients_use_one_draw": 1,
    "ops/test_builtins.py::*": 1,
    "ops/test_against_dgl.py::test_builtins": 1,
    "ops/test_derivatives.py::*": 1,
    "ops/test_interface.py::*": 1,
    "ops/test_layouts.py::*": 2,
    "ops/test_memory.py::*": 1,
    "ops/test_sampled_op.py::*": 1,
    "ops/test_segments.py::*": 1,
    "ops/test_edge_softmax.py::test_against_the_oracle": 1,
    "ops/test_types.py::*": 1,
    "backends/test_bounds.py::*": 1,
}


def chosen(items, everything):
    """Those of the emulated ``items`` that run."""
    tests = {}
    for item in items:
        tests.setdefault(item.nodeid.partition("[")[0], []).append(item)
    for name, cases in tests.items():
        if any(fnmatch(name, pattern) for pattern in NEVER):
            continue
        strengths = [n for pattern, n in SAMPLED.items() if fnmatch(name, "*" + pattern)]
        yield from covering(cases, strengths[0]) if strengths and not everything else cases


def covering(cases, strength):
    """A few cases, the same each time, that hold every ``strength`` values that any case holds."""
    left = []
    for case in random.Random(0).sample(cases, len(cases)):
        values = [(name, repr(value)) for name, value in case.callspec.params.items()]
        left.append((case, set(itertools.combinations(values, strength))))
    covered = set()
    for gain in range(max(len(held) for _, held in left), 0, -1):
        for case, held in left:
            if len(held - covered) >= gain:
                covered |= held
                yield case
