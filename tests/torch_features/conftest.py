import pytest
import torch

from mpkernels._backends import cpu


@pytest.fixture(autouse=True)
def _fresh_compiler():
    yield
    torch.compiler.reset()


@pytest.fixture
def sorts(monkeypatch):
    """A list that grows by one whenever edges are sorted."""
    calls, sort_edges = [], cpu.sort_edges

    def counted(*args):
        calls.append(None)
        return sort_edges(*args)

    monkeypatch.setattr(cpu, "sort_edges", counted)
    return calls
