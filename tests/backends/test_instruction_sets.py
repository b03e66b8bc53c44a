"""Choosing among the builds of the CPU kernels."""

import platform
import runpy
import sys
from pathlib import Path

import pytest

from mpkernels import DGLError
from mpkernels._backends import cpu

KNOWN = ["avx512", "avx2", "baseline"]


def test_the_best_comes_first_and_the_baseline_is_always_there():
    available = list(cpu.instruction_sets())
    assert available
    assert available == KNOWN[-len(available) :]


@pytest.mark.skipif(
    (sys.platform, platform.machine()) != ("linux", "x86_64"), reason="reads Linux's x86 flags"
)
def test_the_list_agrees_with_the_processor():
    flags = set(Path("/proc/cpuinfo").read_text().split())
    available = cpu.instruction_sets()
    assert ("avx2" in available) == ({"avx2", "fma", "f16c"} <= flags)
    assert ("avx512" in available) == ({"avx512f", "avx512bw", "avx512dq", "avx512vl"} <= flags)


def test_switching_to_an_unknown_one_lists_the_choices():
    with pytest.raises(DGLError, match=r"mmx.*baseline|baseline.*mmx"):
        cpu.use("mmx")


def test_an_unknown_one_in_the_environment_stops_the_import(monkeypatch):
    """tests/cuda/test_info.py sets a known one."""
    monkeypatch.setenv("MPKERNELS_ISA", "mmx")
    with pytest.raises(DGLError, match=r"MPKERNELS_ISA.*baseline.*mmx"):
        runpy.run_path(cpu.runtime.__file__)
