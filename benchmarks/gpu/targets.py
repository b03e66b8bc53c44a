"""The speed that the project holds itself to on an H100, beside what a run measured."""

from collections.abc import Iterator

from benchmarks.gpu.results import GpuResults
from benchmarks.ops import OPS
from benchmarks.results import BOTH, FORWARD, MODES, US, mean
from benchmarks.targets import Verdict

_FUSED = ("copy_u_max", "u_mul_e_sum", "e_add_u_sum", "u_dot_v_sum")
_TARGETS = [  # the op, the mode, the peer, what the peer runs, and times its speed
    *(("copy_u_sum", mode, "torch", "cuSPARSE", 1.0) for mode in MODES),
    *(("u_dot_v", mode, "torch", "sampled_addmm", 1.5) for mode in MODES),
    *((op, BOTH, "pyg", "PyG", 4.0) for op in _FUSED),
    ("gatv2", BOTH, "pyg", "PyG", 3.0),
]
_GATV2_MEMORY = 0.2  # of PyG's
_HOST_MICROSECONDS = 30


def gpu_verdicts(results: GpuResults) -> Iterator[Verdict]:
    """One for each target that the run has the figures for."""
    for op, mode, peer, name, target in _TARGETS:
        ratios = results.speedups(op, mode, peer)
        if ratio := mean(ratios):
            cells = f"{len(ratios)} of {sum(cell.op == op for cell in results.cells)} cells"
            yield Verdict(f"{OPS[op].title}, {mode}: times {name} ({cells})", ratio, target)
    for footprint in results.footprints:
        if footprint.op == "gatv2" and "pyg" in footprint.peak:
            title = f"{OPS[footprint.op].title}, {footprint.graph}: share of PyG's peak memory"
            share = footprint.peak[US] / footprint.peak["pyg"]
            yield Verdict(title, share, _GATV2_MEMORY, at_most=True)
    if calls := [(c.seconds[FORWARD][US], c.op) for c in results.host if US in c.seconds[FORWARD]]:
        seconds, op = max(calls)
        title = f"slowest call ({OPS[op].title}): microseconds of host time"
        yield Verdict(title, seconds * 1e6, _HOST_MICROSECONDS, at_most=True)
