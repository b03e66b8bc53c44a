"""Which cases run. Without ``--all``, a test runs a sample of its product of parameters.

In the sample, any two parameters meet with all their values, and a row of one ``parametrize`` is
one value. So a test with one or two parameters runs whole. ``-k`` and ``-m`` choose before the
sample is drawn, and the same choice always gives the same sample.
"""

import random
from collections import defaultdict
from itertools import combinations
from pathlib import Path

CUDA_TESTS = Path(__file__).parent / "cuda"


def sample(items):
    """Those of the ``items`` that run without ``--all``, in their order."""
    tests, kept = defaultdict(list), set()
    for item in items:
        marks = {mark.name for mark in item.iter_markers()}
        if "slow" in marks or {"emulated", "slow_to_emulate"} <= marks:
            continue
        if "unsampled" in marks and "emulated" not in marks:
            kept.add(item)
        else:
            tests[item.parent, item.originalname, strength_of(item)].append(item)
    for (*_, strength), cases in tests.items():
        kept.update(covering(cases, strength))
    return [item for item in items if item in kept]


def strength_of(item):
    """How many parameters meet with all their values.

    The emulator compiles each variant of a kernel, which takes far longer than a small case. In
    the tests that it has in common with the CPU, it only meets each value of the other parameters.
    """
    emulated = params_of(item).get("device") == "emulated"
    costly = emulated and not item.path.is_relative_to(CUDA_TESTS)
    return 1 if costly or item.get_closest_marker("costly") else 2


def params_of(item):
    return item.callspec.params if hasattr(item, "callspec") else {}


def values_of(case):
    """One for each ``parametrize`` and one for each fixture, by identity, since some are lists."""
    params, values = dict(params_of(case)), []
    for mark in case.iter_markers("parametrize"):
        names = mark.args[0]
        names = names.replace(",", " ").split() if isinstance(names, str) else names
        values.append(tuple((name, id(params.pop(name))) for name in names))
    return values + [(name, id(value)) for name, value in params.items()]


def covering(cases, strength):
    """A few of the cases, which hold every ``strength`` values that any of them holds together."""
    if len(values_of(cases[0])) <= strength:
        return cases
    shuffled = random.Random(0).sample(cases, len(cases))
    held = {case: set(combinations(values_of(case), strength)) for case in shuffled}
    chosen, covered = [], set()
    for gain in range(len(held[cases[0]]), 0, -1):
        for case, own in held.items():
            if len(own - covered) >= gain:
                covered |= own
                chosen.append(case)
    return chosen
