"""What a graph keeps must be finished before another stream, or a later call, can read it."""

from unittest.mock import Mock

import pytest
import torch

import mpkernels
from mpkernels import DGLError
from mpkernels import function as fn
from mpkernels._tracing import build_for_streams


@pytest.fixture
def stream(monkeypatch):
    stream = Mock(capturing=False)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: stream.capturing)
    return stream


def test_building_ends_with_a_wait(stream):
    build_for_streams(torch.device("cuda:0"), stream.synchronize.assert_not_called)
    stream.synchronize.assert_called_once()


FIRST_USES = {
    "sorting": lambda g: g.in_degrees(etype="x"),
    "merging types": lambda g: g.update_all(fn.copy_u("h", "m"), fn.sum("m", "out")),
    "a readout": lambda g: mpkernels.sum_nodes(g, "h"),
}


@pytest.mark.parametrize("use", FIRST_USES.values(), ids=FIRST_USES)
def test_nothing_is_built_under_capture(stream, use):
    g = mpkernels.heterograph({("n", name, "n"): ([0, 1], [1, 1]) for name in "xy"})
    g.ndata["h"] = torch.ones(2)
    stream.capturing = True
    with pytest.raises(DGLError, match="before capturing"):
        use(g)
    assert not any(r.adjacency._cache or r.adjacency.csrs for r in g._relations)

    stream.capturing = False
    use(g)
    stream.capturing = True
    use(g)
