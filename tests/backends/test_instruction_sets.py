"""Choosing among the builds of the CPU kernels."""

import os
import platform
import subprocess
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


def run_with(instruction_set, code):
    return subprocess.run(
        [sys.executable, "-c", code],
        env=os.environ | {"MPKERNELS_ISA": instruction_set},
        cwd=Path(__file__).parents[2],
        capture_output=True,
        text=True,
    )


def test_the_environment_forces_one():
    result = run_with(
        "baseline", "from mpkernels._backends import cpu; print(cpu.runtime.isa.name)"
    )
    assert result.stdout.strip() == "baseline", result.stderr


def test_an_unknown_one_in_the_environment_stops_the_import():
    result = run_with("mmx", "import mpkernels")
    assert result.returncode == 1
    error = result.stderr.splitlines()[-1]
    assert [word for word in ("MPKERNELS_ISA", "mmx", "baseline") if word not in error] == []
