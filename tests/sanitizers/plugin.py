"""Puts the sanitized extension in the ordinary one's place. scripts/sanitize gives it to pytest."""

import importlib.util
import os
import sys
from importlib.machinery import PathFinder

import torch  # noqa: F401  (first, as in any program, so that both use its OpenMP)

# PYTHONPATH would not do: an editable install has a finder of its own, which comes before it.
spec = PathFinder.find_spec("_mpkernels", [os.environ["MPKERNELS_SANITIZED_BUILD"]])
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
spec.loader.exec_module(sys.modules[spec.name])


def pytest_collection_finish():
    """By now a worker has its runtimes. The programs that it starts, compilers too, need none."""
    del os.environ["LD_PRELOAD"]
