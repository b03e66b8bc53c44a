"""What a graph keeps must be finished before another stream, or a later call, can read it."""

import weakref
from unittest.mock import Mock

import numpy as np
import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode

import mpkernels
from mpkernels import DGLError, dataloading, nn
from mpkernels import function as fn
from mpkernels._adjacency import streams
from mpkernels._backends.cuda import launch
from mpkernels._graphs import lazy
from mpkernels._graphs.graph import Graph
from mpkernels.distributed import _ranks
from tests.cuda.test_compiled import recording
from tests.nn.test_gpu_readiness import OPERATORS

GPU = torch.device("cuda:0")


@pytest.fixture
def stream(monkeypatch):
    stream = Mock(capturing=False, cuda_stream=1)
    monkeypatch.setattr(streams, "_latest", {})
    monkeypatch.setattr(streams, "raw_stream", lambda index: stream.cuda_stream)
    monkeypatch.setattr(torch.cuda, "is_initialized", lambda: True)
    monkeypatch.setattr(torch.cuda, "current_stream", lambda device: stream)
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: stream.capturing)
    return stream


def test_only_other_streams_wait_for_a_build_and_each_once(stream):
    streams.build_for_streams(GPU, stream.record_event.assert_not_called)
    waits = []
    for stream.cuda_stream, stream.capturing in (1, False), (2, True), (2, False), (2, False):
        streams.wait_for_builds(GPU)
        waits.append(stream.wait_event.call_count)
    assert waits == [0, 0, 1, 1]
    stream.wait_event.assert_called_with(stream.record_event.return_value)
    stream.synchronize.assert_not_called()


def test_a_builds_event_follows_the_build_before(stream):
    for stream.cuda_stream in (1, 2):
        streams.build_for_streams(GPU, int)
    assert [call[0] for call in stream.method_calls] == [
        "record_event",
        "wait_event",
        "record_event",
    ]


READS = {
    "a CSR": lambda g: g._adjacency.csr("v"),
    "an order": lambda g: g._adjacency.order("v"),
    "a cached value": lambda g: g._adjacency.src,
    "a copy": lambda g: g._adjacency.copy(torch.clone),
    "offsets": lambda g: g._nodes[0].rows.offsets,
    "owners": lambda g: g._nodes[0].rows.owners,
    "members": lambda g: g._nodes[0].rows.adjacency,
}


@pytest.fixture
def batch():
    return mpkernels.batch([mpkernels.rand_graph(n, 9) for n in (3, 4)])


@pytest.mark.parametrize("read", READS.values(), ids=READS)
def test_every_read_of_a_cache_waits_for_its_build(stream, batch, read):
    read(batch)
    streams._latest[batch.device] = streams._Build("built", {2})
    read(batch)
    stream.wait_event.assert_called_once_with("built")


def test_a_lazy_field_is_gathered_once_for_every_stream_and_for_a_capture(stream):
    field = lazy.Pending(torch.ones(3), torch.arange(2), GPU)
    field._gather = Mock()
    for stream.cuda_stream, stream.capturing in (1, False), (2, True), (2, False):
        assert field.value() is field._gather.return_value
    field._gather.assert_called_once()
    stream.wait_event.assert_called_once_with(stream.record_event.return_value)


def test_a_step_on_a_fresh_block_reads_one_value():
    class Reads(TorchDispatchMode):
        def __torch_dispatch__(self, func, types, args=(), kwargs=None):
            reads.append(func.overloadpacket.__name__ in OPERATORS)
            return func(*args, **kwargs or {})

    g, layers = (
        mpkernels.rand_graph(90, 900).add_self_loop(),
        (nn.GraphConv(8, 8), nn.SAGEConv(8, 8, "mean")),
    )
    *_, (block,) = dataloading.NeighborSampler([9]).sample(g, torch.arange(60))
    x, reads = torch.ones(block.num_src_nodes(), 8, requires_grad=True), []
    with recording(), Reads():
        sum(layer(block, x) for layer in layers).sum().backward()
    assert sum(reads) == 1


def test_the_longest_row_is_asked_for_at_the_second_call_and_never_under_capture(
    stream, monkeypatch
):
    pinned = [np.array([launch._UNKNOWN])]
    answer, order = weakref.ref(pinned[0]), mpkernels.rand_graph(90, 900)._adjacency.order("v")
    monkeypatch.setattr(launch, "_ask_for_longest", lambda offsets: pinned.pop().data)
    for stream.capturing, is_asked in (False, False), (True, False), (False, True):
        assert launch.longest_row(order) == launch._UNKNOWN
        assert is_asked == (not pinned)
    answer()[0] = 20
    for stream.capturing, is_freed in (True, False), (False, True), (True, True):
        assert launch.longest_row(order) == 20
        assert is_freed == (answer() is None)


def test_record_stream_reaches_the_caches(batch, monkeypatch):
    batch.ndata["x"] = torch.ones(7, requires_grad=True)
    batch.update_all(fn.copy_u("x", "m"), fn.mean("m", "y"))
    mpkernels.sum_nodes(batch, "y").sum().backward()
    adjacency, recorded = batch._adjacency, []
    monkeypatch.setattr(Graph, "device", GPU)
    monkeypatch.setattr(torch.Tensor, "is_cuda", True)
    monkeypatch.setattr(torch.Tensor, "record_stream", lambda x, stream: recorded.append(id(x)))
    batch.record_stream(None)
    divisors = [x for x in adjacency._cache.values() if x.is_floating_point()]
    kept = [*adjacency.csrs["u"], adjacency._parts[0].src, batch._nodes[0].rows.adjacency.dst]
    assert divisors and set(map(id, [*divisors, *kept, batch.ndata["x"]])) <= set(recorded)


def test_a_group_without_cpu_tensors_loads_parts_on_the_gpu(monkeypatch):
    fakes = {"is_initialized": lambda: True, "get_rank": lambda _: 0, "get_world_size": lambda _: 2}
    for name, fake in (fakes | {"get_backend_config": str}).items():
        monkeypatch.setattr(torch.distributed, name, fake)
    monkeypatch.setattr(_ranks, "resolve_device", torch.device)
    groups = "cuda:nccl", "cpu:gloo,cuda:nccl"
    assert [_ranks.Ranks(group, "cpu").device.type for group in groups] == ["cuda", "cpu"]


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
