"""DGL's hints, old spellings and small helpers, which only the name ``dgl`` has."""

import importlib
import inspect
import logging
import os
import sys
from functools import partial
from unittest.mock import Mock

import pytest
import torch
import torch.distributed as dist
from torch.testing import assert_close

import mpkernels as mp
from mpkernels.compat import _sharing
from mpkernels.compat._backend import BACKEND
from tests.graphs.twins import CATALOGUE, EDGES, assert_same_graph

X = torch.rand(4, 3, generator=torch.Generator().manual_seed(0))
IDS = torch.tensor([2, 0, 3, 1])

GOOD = {
    "input data dlpack_tensor x arr in1 in2 y": X,
    "dim axis axis1 begin start low": 0,
    "k end stop high length axis2 repeats sizes_or_sections fill_value max_val": 1,
    "row_index row_idx indices": IDS,
    "value": X + 1,
    "min_val pad_packed_tensor.value": 0.5,
    "seq": [X, X],
    "shape": (3, 4),
    "dtype ty": torch.float64,
    "ctx": "cpu",
    "descending": True,
    "mask": IDS % 2,
    "input1 input2 logical_not.input nonzero_1d.input": IDS > 1,
    "as_scalar.data": X[0, 0],
    "inverse.input": X[:3],
    "np_array": X.numpy(),
    "lengths": [3, 1],
    "pack_padded_tensor.input": X.view(2, 3, 2),
    "sort_1d.input": IDS,
    "replace_inf_with_zero.x": 1 / X.round(),
}
"""By parameter, or by ``function.parameter``."""

APART = "no_grad record_grad backward grad is_no_grad zerocopy_to_dlpack"
FUNCTIONS = [name for name, x in BACKEND.items() if callable(x) and name not in APART.split()]


def test_the_backend_gives_what_dgls_does(dgl):
    good = {name: value for names, value in GOOD.items() for name in names.split()} | {"obj": X}
    for name in FUNCTIONS:
        parameters = inspect.signature(getattr(dgl.backend, name)).parameters.values()
        needed = [p.name for p in parameters if p.default is p.empty and p.name != "kwargs"]
        results = []
        for function in (BACKEND[name], getattr(dgl.backend, name)):
            arguments = [good.get(f"{name}.{key}", good[key]) for key in needed]
            arguments = [x.clone() if torch.is_tensor(x) else x for x in arguments]
            torch.manual_seed(0)
            result = function(*arguments)
            results.append(arguments[0] if name.endswith("inplace") else result)
        ours, theirs = results
        if isinstance(theirs, str | torch.dtype | torch.device | None):
            assert ours == theirs
        else:
            assert_close(*[x.zero_() for x in results] if name == "empty" else results, msg=name)


def test_the_backend_takes_gradients_as_dgls_does(dgl, aliased):
    def results(F):
        x, seen = F.zerocopy_from_dlpack(F.zerocopy_to_dlpack(X.T)), []
        for head in (None, torch.tensor([3.0])):
            seen.append(bool(F.is_no_grad(F.attach_grad(x))))
            with F.record_grad():
                F.backward(x.square().sum(), head)
            seen += [F.grad(x).clone(), bool(F.is_no_grad(x))]
        return seen

    with aliased() as alias:
        ours = results(alias.backend)
    assert_close(ours, results(dgl.backend))


def test_helpers_of_layers_and_transforms_give_what_dgls_do(dgl, aliased):
    def results(library):
        utils, matrices = library.nn.pytorch.utils, torch.arange(36.0).view(4, 3, 3)
        knn = library.transforms.functional.knn
        found = [knn(2, X, [2, 2], X[1:] + 0.1, [1, 2]), knn(1, X, [4], dist="cosine")]
        renumbered = library.partition.reorder_nodes(library.graph(EDGES, num_nodes=4), IDS)
        ends = IDS, torch.arange(4) // 2, torch.arange(4) % 2
        return [
            [utils.matmul_maybe_select(x, matrices[0]) for x in (X, IDS % 3)],
            [utils.bmm_maybe_select(x, matrices, IDS) for x in (X, IDS % 3)],
            library.nn.pytorch.factory.pairwise_squared_distance(X[None]),
            [(4 * queries + nearest).sort().values for queries, nearest in found],
            [renumbered.edges(), renumbered.ndata["orig_id"]],
            [library.base.is_internal_column(name) for name in (mp.EID, mp.NTYPE, "_x")],
            [library.utils.is_sorted_srcdst(u, v) for u in ends for v in ends],
            library.utils.recursive_apply({"a": (X, [IDS])}, torch.add, 1),
        ]

    with aliased() as alias:
        ours = results(alias)
    importlib.import_module("dgl.nn")
    assert_close(ours, results(dgl))


def test_helpers_refuse_bad_input(alias):
    with pytest.raises(mp.DGLError, match="as many sets"):
        alias.functional.knn(1, X, [4], X, [2, 2])
    with pytest.raises(mp.DGLError, match="each id below 3 once"):
        alias.partition.reorder_nodes(mp.graph(EDGES), [0, 0, 2])


def test_rows_move_without_pinning(alias):
    table = X.clone()
    alias.utils.pin_memory_inplace(table)
    alias.utils.scatter_pinned_tensor_rows(table, IDS, X)
    assert alias.utils.gather_pinned_tensor_rows(table, IDS).equal(X) and not table.equal(X)


def test_warnings_have_dgls_category(alias):
    for call in (
        lambda: alias.base.dgl_warning("so"),
        lambda: alias.knn_graph(X, 9),
        lambda: alias.functional.knn(9, X, [4]),
    ):
        with pytest.warns(alias.base.DGLWarning):
            call()


def test_adj_takes_its_old_arguments(alias):
    g = CATALOGUE["bipartite"](mp)
    dense = g.adj_external().to_dense()
    for adj in (g.adj, g.adjacency_matrix):
        assert adj(g.etypes[0]).to_dense().equal(dense)
        assert adj(True).to_dense().equal(dense.T)
        assert adj(ctx="cpu").is_sparse
        assert adj(scipy_fmt="csr", etype=g.etypes[0]).toarray().tolist() == dense.tolist()


def test_the_old_methods_and_functions(alias):
    g = mp.graph(([0, 0], [1, 2]))
    g.add_edge(2, 1)
    assert (g.in_degree(1), g.out_degree(1), g.edge_id(2, 1)) == (2, 0, 2)
    assert g.has_edge_between(0, 2) and not g.has_node(3)
    assert g.adjacency_matrix_scipy(return_edge_ids=False)[0].indices.tolist() == [1, 2]
    with pytest.raises(mp.DGLError, match="adj_tensors"):
        g.adjacency_matrix_scipy(return_edge_ids=True)
    [g, _] = alias.unbatch_hetero(alias.batch_hetero([CATALOGUE["hetero"](mp)] * 2))
    assert alias.to_hetero(alias.to_homo(g), g.ntypes, g.etypes).num_edges() == g.num_edges()


def test_a_udf_reads_its_edge_type_by_the_private_name(alias):
    g, seen = CATALOGUE["bipartite"](mp), set()
    g.apply_edges(lambda edges: seen.add(edges._etype) or {})
    assert seen == set(g.canonical_etypes)


@pytest.mark.parametrize(("base", "args"), [("_BaseNegativeSampler", ()), ("Uniform", (1,))])
def test_a_negative_sampler_is_built_on_dgls_base(dgl, aliased, base, args):
    def results(library):
        loaders = library.dataloading

        class Reversed(getattr(loaders.negative_sampler, base)):
            def _generate(self, g, eids, canonical_etype):
                return g.find_edges(eids, canonical_etype)[::-1]

        g = library.graph(EDGES)
        sampler = loaders.NeighborSampler([1])
        sampler = loaders.as_edge_prediction_sampler(sampler, negative_sampler=Reversed(*args))
        return Reversed(*args)(g, {"_E": IDS}), sampler._build_neg_graph(g, IDS).edges()

    with aliased() as alias:
        ours = results(alias)
    assert_close(ours, results(dgl))


@pytest.mark.parametrize("seeds", [IDS[:2], {"_N": IDS[:2]}], ids=["plain", "by type"])
def test_a_collator_feeds_torchs_loader(alias, seeds):
    sampler = mp.dataloading.NeighborSampler([-1])
    collator = alias.dataloading.NodeCollator(mp.graph(EDGES), seeds, sampler)
    loader = torch.utils.data.DataLoader(collator.dataset, 2, collate_fn=collator.collate)
    [(_, outputs, [block])] = loader
    assert_close(outputs, seeds)
    assert block.in_degrees().tolist() == [1, 2]


def test_the_old_loaders(alias):
    loaders, g = alias.dataloading, mp.graph(([0, 1, 2], [1, 2, 0]))
    sampler = loaders.MultiLayerFullNeighborSampler(1)
    [(inputs, _, _)] = loaders.NodeDataLoader(g, [1], sampler)
    assert inputs.tolist() == [1, 0]
    negatives = loaders.negative_sampler.Uniform(2)
    options = {"batch_size": 3, "exclude": "self", "negative_sampler": negatives}
    [(_, *graphs, [block])] = loaders.EdgeDataLoader(g, [0, 1, 2], sampler, "cpu", **options)
    assert [x.num_edges() for x in (*graphs, block)] == [3, 6, 0]


class Bare:
    """Its subgraphs have no fields but their ids, until it names some."""

    def __init__(self, library):
        self.library = library

    def sample(self, g, seeds):
        dgl = self.library
        subgraph, block = g.subgraph(seeds), dgl.to_block(g.in_subgraph(seeds), seeds)
        for fields in (subgraph.ndata, subgraph.edata, block.srcdata, block.dstdata):
            fields.pop("x")
        dgl.set_node_lazy_features(subgraph, ["x"])
        dgl.set_edge_lazy_features(subgraph, ["x"])
        dgl.dataloading.set_src_lazy_features(block, {"_N": ["x"]})
        dgl.dataloading.base.set_dst_lazy_features(block, ["x"])
        dgl.set_dst_lazy_features(block, None)
        return subgraph, block


@pytest.mark.filterwarnings("ignore:Dataloader CPU affinity")
def test_lazy_features_come_from_the_loaders_graph(dgl, aliased):
    def fields(library):
        g = library.graph(([0, 1, 2, 3], [1, 2, 0, 2]))
        g.ndata["x"], g.edata["x"] = X, -X
        loader = library.dataloading.DataLoader(g, IDS[:2], Bare(library), batch_size=2)
        [(subgraph, block)] = loader
        return [x["x"] for x in (subgraph.ndata, subgraph.edata, block.srcdata, block.dstdata)]

    with aliased() as alias:
        ours = fields(alias)
    assert_close(ours, fields(dgl))


def test_materialized_fields_no_longer_follow_the_graph(alias):
    g = mp.graph(EDGES, num_nodes=4)
    g.ndata["x"] = X.clone()
    lazy, gathered = (mp.dataloading.NeighborSampler([0]).sample(g, IDS)[2][0] for _ in "12")
    assert gathered.materialize_data() is gathered
    g.ndata["x"].zero_()
    assert gathered.srcdata["x"].equal(X[IDS]) and not lazy.srcdata["x"].any()


def test_hints_are_accepted(alias, request):
    loader = mp.dataloading.DataLoader(mp.graph(EDGES), [1], mp.dataloading.NeighborSampler([1]))
    with loader.enable_cpu_affinity(verbose=False):
        assert len(list(loader)) == 1
    for flag in (False, True):
        alias.use_libxsmm(flag)
        assert alias.is_libxsmm_enabled() is flag
    logger = logging.getLogger("dgl-core")
    request.addfinalizer(partial(logger.setLevel, logger.level))
    alias.enable_verbose_logging()
    assert logger.level == logging.DEBUG


def test_a_loader_says_what_it_does_not_take(alias):
    class Batches(torch.utils.data.IterableDataset):
        def __iter__(self):
            yield IDS

    g, sampler = mp.graph(EDGES), mp.dataloading.NeighborSampler([1])
    with pytest.raises(mp.DGLError, match=r"ready-made minibatches.*collate_fn"):
        mp.dataloading.DataLoader(g, Batches(), sampler)
    with pytest.raises(mp.DGLError, match="Make 'x' a field"):
        mp.dataloading.DataLoader(g, [1], sampler).attach_data("x", X)


def test_a_shared_graph_is_found_while_it_lives(dgl, aliased):
    with aliased() as alias:
        g = CATALOGUE["hetero"](mp)
        shared, fields = g.shared_memory("shop"), dict(g.ndata)
        found = alias.hetero_from_shared_memory("shop")
        del shared
        with pytest.raises(mp.DGLError, match="no graph is shared as 'shop'"):
            alias.hetero_from_shared_memory("shop")
    assert fields and list(g.ndata) == list(fields)
    theirs = CATALOGUE["hetero"](dgl)
    edges = {etype: theirs.edges(etype=etype) for etype in theirs.canonical_etypes}
    assert_same_graph(found, dgl.heterograph(edges, {t: g.num_nodes(t) for t in g.ntypes}))


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/shm")
def test_an_array_is_found_by_name_until_its_creator_exits(alias):
    name, utils = f"test/{os.getpid()}", alias.utils.shared_mem

    def create(rank):
        utils.create_shared_mem_array(name, (4, 3), X.dtype).fill_(1)
        newer = utils.create_shared_mem_array(name, (4, 3), X.dtype)
        found = utils.get_shared_mem_array(name, (4, 3), X.dtype)
        assert not found.any() and found.copy_(X).equal(newer)
        with pytest.raises(mp.DGLError, match="48 bytes, too few"):
            utils.get_shared_mem_array(name, (5, 3), X.dtype)

    alias.multiprocessing.start_processes(create, start_method="fork")
    with pytest.raises(mp.DGLError, match="no array is shared"):
        utils.get_shared_mem_array(name, (4, 3), X.dtype)


@pytest.mark.skipif(sys.platform != "linux", reason="needs /dev/shm")
def test_an_array_without_room_is_refused_and_leaves_no_name(alias, monkeypatch):
    name, utils = f"full/{os.getpid()}", alias.utils.shared_mem
    monkeypatch.setattr(os, "posix_fallocate", Mock(side_effect=OSError(28, "No space left")))
    with pytest.raises(mp.DGLError, match="cannot hold 48 bytes: No space left"):
        utils.create_shared_mem_array(name, (4, 3), X.dtype)
    with pytest.raises(mp.DGLError, match="no array is shared"):
        utils.get_shared_mem_array(name, (4, 3), X.dtype)


def write_own_row(rank, store):
    dist.init_process_group("gloo", f"file://{store}", world_size=2, rank=rank)
    rows = _sharing.shared_tensor((2, 3))
    rows[rank] = rank + 1
    filled = _sharing.call_once_and_share(lambda: torch.tensor([rank]), (1,), torch.int64, rank=1)
    assert (rows.sum(1).tolist(), filled.tolist()) == ([3, 6], [1])
    dist.destroy_process_group()


def test_ranks_share_a_tensor(alias, tmp_path):
    with pytest.raises(mp.DGLError, match="init_process_group"):
        alias.multiprocessing.shared_tensor((1,))
    alias.multiprocessing.start_processes(
        write_own_row, (tmp_path / "store",), 2, start_method="fork"
    )
