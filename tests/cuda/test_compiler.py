"""NVRTC's errors and the disk cache, on a header of two lines."""

import multiprocessing
import re
import sys
from types import SimpleNamespace

import pytest

from mpkernels import DGLError
from mpkernels._backends.cuda import compiler
from mpkernels._backends.cuda.source import Kernel

HEADER = """namespace mpk { struct Call { int* out; };
template <int n> void fill(const Call& call) { *call.out = n; } }"""
FILL = Kernel("cuda/fill.cuh", "fill<1>")


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    for name, text in {"cuda/fill.cuh": '#include "core/fill.h"', "core/fill.h": HEADER}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(compiler, "ROOT", tmp_path)
    monkeypatch.setenv("MPKERNELS_CACHE", str(tmp_path / "cache"))
    compiler._headers.cache_clear()
    yield tmp_path / "cache"
    compiler._headers.cache_clear()


def test_a_kernel_is_compiled_once(monkeypatch):
    cubin = compiler.cubin_for(FILL, 90)
    assert cubin.startswith(b"\x7fELF")
    monkeypatch.delattr(compiler, "compile_kernel")
    assert compiler.cubin_for(FILL, 90) == cubin


def test_every_input_is_in_the_key(cache, tmp_path, monkeypatch):
    compiler.cubin_for(FILL, 90)
    compiler.cubin_for(FILL, 75)
    compiler.cubin_for(FILL._replace(function="fill<2>"), 90)
    (tmp_path / "core/fill.h").write_text(HEADER.replace("= n", "= -n"))
    compiler._headers.cache_clear()
    compiler.cubin_for(FILL, 90)
    monkeypatch.setattr(compiler, "_OPTIONS", (*compiler._OPTIONS, "--fmad=false"))
    compiler.cubin_for(FILL, 90)
    monkeypatch.setattr(compiler, "nvrtc_version", lambda: (12, 0))
    compiler.cubin_for(FILL, 90)
    assert len(list(cache.iterdir())) == 6


@pytest.mark.parametrize(
    "damage",
    [lambda _: b"", lambda good: good[:-100], lambda good: good[:99] + b"????" + good[103:]],
    ids=["empty", "cut short", "overwritten"],
)
def test_a_damaged_entry_is_replaced(cache, damage):
    cubin = compiler.cubin_for(FILL, 90)
    (entry,) = cache.iterdir()
    good = entry.read_bytes()
    entry.write_bytes(damage(good))
    assert compiler.cubin_for(FILL, 90) == cubin
    assert entry.read_bytes() == good


def test_processes_share_a_cache(cache):
    cubin = compiler.cubin_for(FILL, 90)
    (entry,) = cache.iterdir()
    cache.rename(cache.with_name("former"))
    context = multiprocessing.get_context("fork")
    start = context.Barrier(4)

    def race():
        start.wait(60)
        assert compiler.cubin_for(FILL, 90) == cubin
        for _ in range(200):
            compiler._write(entry, cubin)
            assert compiler._read(entry) == cubin

    processes = [context.Process(target=race, daemon=True) for _ in range(start.parties)]
    for process in processes:
        process.start()
    for process in processes:
        process.join(60)
    assert [process.exitcode for process in processes] == [0] * start.parties
    assert list(cache.iterdir()) == [entry]


def test_a_cache_that_cannot_be_written_only_warns(cache):
    cache.write_text("a file")
    with pytest.warns(UserWarning, match="MPKERNELS_CACHE"):
        assert compiler.cubin_for(FILL, 90).startswith(b"\x7fELF")


def test_the_default_folder_is_in_torchs(tmp_path, monkeypatch):
    monkeypatch.delenv("MPKERNELS_CACHE")
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    assert compiler.cache_folder() == tmp_path / "mpkernels"


def test_an_error_carries_the_log_and_is_not_kept(cache):
    with pytest.raises(DGLError, match='identifier "flaot" is undefined'):
        compiler.cubin_for(FILL._replace(function="fill<sizeof(flaot)>"), 90)
    assert not cache.exists()


@pytest.mark.parametrize(("card", "target"), [(91, rb"90"), (990, rb"1\d\d")])
def test_a_card_that_nvrtc_does_not_know_gets_ptx_for_the_one_before(card, target):
    ptx = compiler.cubin_for(FILL, card)
    assert re.search(rb"^\.target sm_%b$" % target, ptx, re.MULTILINE)
    assert b".entry kernel(" in ptx
    assert ptx.endswith(b"\0")  # The driver is given no length.


def test_a_card_older_than_nvrtc():
    with pytest.raises(DGLError, match="cannot compile for sm_20"):
        compiler.cubin_for(FILL, 20)


def test_a_missing_library_says_what_to_install(monkeypatch):
    def fail():
        raise RuntimeError("no libnvrtc.so.13")

    monkeypatch.setitem(sys.modules, "cuda.bindings.nvrtc", SimpleNamespace(nvrtcVersion=fail))
    with pytest.raises(DGLError, match="Install nvidia-cuda-nvrtc"):
        compiler.cubin_for(FILL, 90)
