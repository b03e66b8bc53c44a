"""Stands in for the driver."""

import contextlib
import ctypes
import itertools
from pathlib import Path

import pytest
import torch

from mpkernels import _backends
from mpkernels._backends import cuda
from mpkernels._backends.cuda import driver, source
from mpkernels._primitives import contract, plans
from mpkernels._primitives.programs import running
from tests.cuda.emulator import build


class LaunchError(Exception):
    """A launch that a GPU would refuse, or whose result would be undefined there."""


class Emulator:
    def __init__(self, root=source.ROOT, cache=build.CACHE):
        self._builder = build.Builder(Path(root), cache)
        # PyDLL keeps the GIL, so the runtime sees one launch at a time.
        self._run = ctypes.PyDLL(self._builder.runtime).emulator_launch
        self._run.argtypes = [ctypes.c_void_p, ctypes.c_char_p, *[ctypes.c_uint] * 3]
        self._run.restype = ctypes.c_char_p
        self._libraries = {}
        self._seeds = itertools.count()

    def launch(self, device, kernel, blocks, arguments):
        if kernel not in self._libraries:
            self._libraries[kernel] = ctypes.CDLL(self._builder.kernel(kernel))
        library = self._libraries[kernel]
        size = ctypes.c_int.in_dll(library, "call_size").value
        if len(arguments) != size:
            raise LaunchError(f"{kernel} takes {size} bytes, but got {len(arguments)}")
        if not 0 < blocks < 2**31:
            raise LaunchError(f"{kernel} was launched on {blocks} blocks")
        seed = next(self._seeds)
        if error := self._run(library.run_thread, arguments, blocks, kernel.block_threads, seed):
            raise LaunchError(f"{kernel}, {error.decode()}")

    @contextlib.contextmanager
    def installed(self):
        """Sends CPU tensors to the CUDA back end, and its launches here."""
        self._seeds = itertools.count()  # A test sees the same orders alone as in the suite.
        before = torch.are_deterministic_algorithms_enabled()
        with pytest.MonkeyPatch.context() as patch:
            patch.setattr(driver, "launch", self.launch)
            patch.setitem(_backends._BACKENDS, torch.device("cpu"), cuda)
            # This poisons outputs and scratch: torch.empty gives NaN, or the largest integer.
            torch.use_deterministic_algorithms(True)
            forget_plans()
            try:
                yield torch.device("cpu")
            finally:
                torch.use_deterministic_algorithms(before)
                forget_plans()


def forget_plans():
    """They are kept by device, and the CPU's back end has changed."""
    plans.plan_for.cache_clear()
    contract.kernel_for.cache_clear()
    running._program.cache_clear()
