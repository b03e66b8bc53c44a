"""Tensors that are broken, lazy or of a rare kind: each case once crashed or misled."""

import io
import pickle
from unittest import mock

import numpy as np
import pytest
import torch
from torch.utils._pytree import tree_map_only

import mpkernels as mp
import mpkernels.function as fn
from mpkernels import DGLError, ops
from mpkernels._graphs.lazy import Pending
from tests.fuzz.strategies import EDITS, ODD, freed
from tests.graphs.twins import CATALOGUE

STEP = fn.copy_u("h", "m"), fn.sum("m", "o")


@pytest.fixture
def g():
    return CATALOGUE["homogeneous"](mp)


READERS = {
    "update_all": lambda g: g.update_all(*STEP),
    "mixed types": lambda g: ops.u_mul_e(g, g.ndata["h"], torch.ones(6, dtype=torch.int32)),
    "a Python function": lambda g: g.apply_nodes(lambda nodes: {"o": nodes.data["h"] + 1}),
    "batch": lambda g: mp.batch([g, CATALOGUE["homogeneous"](mp)]),
    "unbatch": mp.unbatch,
    "add_nodes": lambda g: g.add_nodes(1),
    "subgraph": lambda g: g.subgraph([0, 3]),
    "to_block": mp.to_block,
    "some rows": lambda g: g.nodes[[3]].data["h"],
    "sum_nodes": lambda g: mp.sum_nodes(g, "h"),
    "topk_nodes": lambda g: mp.topk_nodes(g, "h", 1),
    "to_half": mp.to_half,
    "pickle": pickle.dumps,
}


@pytest.mark.parametrize("edit", ["freed", "cut short", "shrunk", "grown"])
@pytest.mark.parametrize("read", READERS.values(), ids=READERS)
def test_a_field_that_was_resized_in_place_is_refused(g, read, edit):
    EDITS[edit](g.ndata["h"])
    with pytest.raises(DGLError, match=r"storage was resized|rows"):
        read(g)


@pytest.mark.parametrize("edit", ["freed", "cut short", "shrunk", "narrower type"])
def test_a_tensor_that_was_edited_before_backward_is_refused(g, edit):
    x, w = g.ndata["h"], g.edata["w"].requires_grad_()
    out = ops.u_mul_e_sum(g, x, w)
    EDITS[edit](x)
    with pytest.raises((DGLError, RuntimeError), match=r"resized|since become|inplace operation"):
        out.sum().backward()


def test_a_gradient_whose_storage_was_freed_is_refused(g):
    out = ops.copy_u_mean(g, g.ndata["h"].requires_grad_())
    with pytest.raises(DGLError, match="storage was resized"):
        out.backward(freed(out))


def test_a_lazy_field_notices_that_its_source_was_resized(g):
    block = mp.to_block(g)
    EDITS["grown"](g.ndata["h"])
    with pytest.raises(DGLError, match=r"had 4 rows, but now has shape \(5, 2\)"):
        block.srcdata["h"]


def test_describing_a_block_gathers_nothing(g):
    block = mp.to_block(g.in_subgraph([0]), [0])
    with mock.patch.object(Pending, "value", side_effect=AssertionError):
        assert "srcdata={'h': float64[2, 2], '_ID': int64[2]}" in repr(block)
        assert block.edge_attr_schemes()["w"] == ((1,), torch.float64)


class Wrapper(torch.Tensor):
    """Like ``DTensor``, it has no memory of its own, and what is made of it is a wrapper too."""

    __torch_function__ = torch._C._disabled_torch_function_impl

    def __new__(cls, inner):
        wrapper = torch.Tensor._make_wrapper_subclass(cls, inner.shape, dtype=inner.dtype)
        wrapper.inner = inner
        return wrapper

    @classmethod
    def __torch_dispatch__(cls, op, types, args, kwargs=None):
        args, kwargs = tree_map_only(cls, lambda x: x.inner, (args, kwargs or {}))
        return tree_map_only(torch.Tensor, cls, op(*args, **kwargs))


@pytest.mark.parametrize(
    ("form", "cause"),
    [
        (freed, "storage was resized to 0 bytes"),
        (ODD["cut short"], "storage was resized to 12 bytes"),
        (ODD["meta"], "a meta one"),
        (ODD["sparse"], "a sparse one"),
        (Wrapper, "this Wrapper has none"),
    ],
)
def test_ids_with_no_values_are_refused(g, form, cause):
    ids = form(torch.tensor([0, 1, 2]))
    for call in (
        lambda: mp.graph((ids, ids)),
        lambda: g.sample_neighbors(ids, 1),
        lambda: ops.segment_reduce(ids, torch.ones(3)),
    ):
        with pytest.raises(DGLError, match=cause):
            call()


def test_ids_that_are_lazy_zeros_get_memory():
    ids = ODD["lazy zeros"](torch.ones(3, dtype=torch.int32))
    assert mp.graph((ids, ids)).in_degrees().tolist() == [3]


def test_a_sparse_field_is_gathered_but_not_split(g):
    dense = g.ndata["h"]
    g.ndata["h"] = dense.to_sparse()
    assert g.subgraph([2, 0]).ndata["h"].to_dense().equal(dense[[2, 0]])
    with pytest.raises(DGLError, match="node field 'h' must be a dense tensor"):
        mp.unbatch(g)


@pytest.mark.filterwarnings("ignore:Sparse CSR")
def test_a_type_that_torch_cannot_index_names_its_field(g):
    g.ndata["h"] = torch.ones(4, 2).to_sparse_csr()
    with pytest.raises(DGLError, match=r"node field 'h' is sparse float32\[4, 2\], which torch"):
        g.subgraph([0])


def test_a_member_with_storage_to_spare_does_not_hide_one_that_is_cut_short():
    spare, short = mp.rand_graph(3, 0), mp.rand_graph(3, 0)
    spare.ndata["h"], short.ndata["h"] = torch.ones(100, 4)[:3], torch.ones(3, 4)
    short.ndata["h"].untyped_storage().resize_(4)
    with pytest.raises(DGLError, match="storage was resized"):
        mp.batch([spare, short])


def test_of_a_repeated_id_the_last_row_counts_and_gets_the_gradient(g):
    rows = torch.tensor([1.0, 2, 3], requires_grad=True)
    g.nodes[[1, 3, 1]].data["x"] = rows
    g.ndata["x"].sum().backward()
    assert (g.ndata["x"].tolist(), rows.grad.tolist()) == ([0, 3, 0, 2], [0, 1, 1])


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda g: mp.mean_nodes(g, g.ndata["h"]), "name of a field or a type, but got a Tensor"),
        (lambda g: g.ndata.update(3), "expected a dict of fields, but got int"),
        (lambda g: g.update_all(fn.copy_u, fn.sum), r"as in copy_u\('h', ...\)"),
        (lambda g: g.edges(np.arange(2)), "form must be one of"),
        (lambda g: g.num_nodes(np.arange(2)), "node type must be one of"),
        (lambda g: g.num_edges([freed(torch.ones(2))]), r"but got \[a torch.float32 tensor\]"),
        (lambda g: g.in_degrees([range(2**60)]), "node ids must be integers"),
        (lambda g: g.to("xpu"), "device xpu cannot be used"),
        (lambda g: g.add_self_loop(fill_data=10**400), "'w' is torch.float64, which cannot hold"),
        (lambda g: g.reorder_graph("custom", permute_config=3), "permute_config must be a dict"),
        (lambda g: mp.Compose([3]), "a transform must be a function"),
    ],
)
def test_junk_is_told_its_cause(g, call, cause):
    with pytest.raises(DGLError, match=cause):
        call(g)


def test_a_bool_is_a_column_to_sort_by_and_no_mask(g):
    top, want = (mp.topk_nodes(g, "h", 2, sortby=column)[0] for column in (True, 1))
    assert top.equal(want)


def test_a_pickle_with_a_negative_type_is_refused(g):
    state = g.__getstate__()
    state["relations"][0]["ends"] = -1, 0
    with pytest.raises(DGLError, match="has the ends -1 and 0"):
        g.__setstate__(state)


def test_a_pickle_with_endless_counts_is_refused_at_once(g):
    state = g.__getstate__()
    state["nodes"][0]["counts"] = range(10**12)
    with pytest.raises(DGLError, match="node counts must number"):
        g.__setstate__(state)


def test_the_default_initializer_loads_with_weights_only(g):
    g.set_n_initializer(mp.init.zero_initializer)
    torch.save(g, file := io.BytesIO())
    assert torch.load(io.BytesIO(file.getvalue()), weights_only=True).num_edges() == 6


def test_points_with_the_negative_bit_reach_the_tree():
    x = torch.rand(400, 2, dtype=torch.float64)
    assert mp.knn_graph(torch._neg_view(-x), 2).edges()[0].equal(mp.knn_graph(x, 2).edges()[0])


def test_a_high_norm_does_not_overflow_the_tree():
    assert mp.radius_graph(torch.rand(400, 2) * 100, 5, p=1000).num_nodes() == 400


def test_lap_pe_repeats_where_the_solver_restarts():
    def encoding():
        np.random.seed(0)
        return mp.lap_pe(mp.graph(([], []), num_nodes=600), 3)

    assert encoding().equal(encoding())
