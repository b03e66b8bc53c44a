import pytest

from mpkernels._fusion import scope


@pytest.fixture(autouse=True)
def _without_threshold(monkeypatch):
    monkeypatch.setattr(scope, "THRESHOLD", 0)
    monkeypatch.setattr(scope, "_UNRECORDABLE", set())
    monkeypatch.delenv("MPKERNELS_FUSE", raising=False)
