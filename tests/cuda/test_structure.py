"""What a graph keeps must be finished before another stream, or a later call, can read it."""

from contextlib import nullcontext
from unittest.mock import Mock

import pytest
import torch

from mpkernels import DGLError
from mpkernels._backends.cuda.structure import _building_for_later


@pytest.fixture
def stream(monkeypatch):
    stream = Mock(capturing=False)
    monkeypatch.setattr(torch.cuda, "device", nullcontext)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda: stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: stream.capturing)
    return stream


def test_building_ends_with_a_wait(stream):
    with _building_for_later(torch.device("cuda:0")):
        stream.synchronize.assert_not_called()
    stream.synchronize.assert_called_once()


def test_building_under_capture_is_refused(stream):
    stream.capturing = True
    with pytest.raises(DGLError, match="before capturing"):
        _building_for_later(torch.device("cuda:0")).__enter__()
