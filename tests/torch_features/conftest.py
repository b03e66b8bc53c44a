from functools import partial

import pytest
import torch

from mpkernels._backends import cpu


@pytest.fixture(autouse=True)
def _fresh_compiler():
    yield
    torch.compiler.reset()


@pytest.fixture
def sorts(monkeypatch):
    """A list that grows by one whenever a CSR is built."""
    calls = []

    def counted(sort, *args):
        calls.append(None)
        return sort(*args)

    for owner, name in (cpu, "sort_edges"), (cpu.structure, "concat_packed"):
        monkeypatch.setattr(owner, name, partial(counted, getattr(owner, name)))
    return calls
