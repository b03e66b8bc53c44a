import pytest

from tests.cuda.emulator.fences import fence_allocations


@pytest.fixture
def fenced_allocations(request, monkeypatch):
    if request.node.get_closest_marker("emulated"):
        fence_allocations(monkeypatch)
