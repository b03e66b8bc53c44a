"""``compat.install()``, and what the name ``dgl`` then offers."""

import copy
import importlib.util
import inspect
import os
import pickle
import re
import sys
import types
from pathlib import Path
from unittest import mock

import networkx
import numpy as np
import pytest
import scipy.sparse
import torch

import mpkernels as mp
from mpkernels.compat._contents import ON_FIRST_USE
from tests.graphs.twins import CATALOGUE, EDGES, assert_same_graph


def offered():
    """The names of each module under our ``dgl``."""
    for path in ON_FIRST_USE:
        importlib.import_module(path)
    modules = {name: m for name, m in sys.modules.items() if name.partition(".")[0] == "dgl"}
    return {path: [name for name in vars(m) if name[:2] != "__"] for path, m in modules.items()}


def test_the_name_gives_our_objects(without_dgl):
    mp.compat.install()
    import dgl
    import dgl.function as fn
    import dgl.nn.pytorch as dglnn
    from dgl.data.utils import load_graphs
    from dgl.nn.functional import edge_softmax
    from dgl.nn.pytorch.conv.gatconv import GATConv

    assert (dgl.graph, fn.u_mul_e, dgl.DGLError) == (mp.graph, mp.function.u_mul_e, mp.DGLError)
    assert (dglnn.GraphConv, GATConv) == (mp.nn.GraphConv, mp.nn.GATConv)
    assert (edge_softmax, load_graphs) == (mp.ops.edge_softmax, mp.load_graphs)
    assert (dgl.nn.conv.SAGEConv, dgl.data.Subset) == (mp.nn.SAGEConv, mp.data.utils.Subset)
    assert dgl.__version__.startswith("2.")


def test_installing_twice_changes_nothing(alias):
    before = list(sys.path), list(sys.meta_path), os.environ["PYTHONPATH"]
    mp.compat.install()
    assert (sys.path, sys.meta_path, os.environ["PYTHONPATH"]) == before
    assert sys.modules["dgl"] is alias


def test_the_users_own_path_is_kept(without_dgl):
    os.environ["PYTHONPATH"] = os.pathsep.join(["one", "two"])
    mp.compat.install()
    assert os.environ["PYTHONPATH"].split(os.pathsep)[1:] == ["one", "two"]


def test_real_dgl_keeps_its_name(dgl):
    before = list(sys.path), list(sys.meta_path), dict(os.environ)
    with pytest.raises(mp.DGLError, match="real DGL is already imported"):
        mp.compat.install()
    assert (sys.path, sys.meta_path, dict(os.environ)) == before
    assert sys.modules["dgl"] is dgl


def test_what_a_failed_import_of_real_dgl_left_is_not_used(without_dgl):
    left = {name: types.ModuleType(name) for name in ("dgl.base", "dgl.container")}
    sys.modules.update(left)
    mp.compat.install()
    assert sys.modules["dgl.base"] is not left["dgl.base"]
    with pytest.raises(ImportError, match="not offered"):
        importlib.import_module("dgl.container")


def test_every_module_is_one_of_dgls(dgl, aliased):
    with aliased():
        paths = [Path(dgl.__file__).parents[1].joinpath(*path.split(".")) for path in offered()]
    new = [path.name for path in paths if not (path.is_dir() or path.with_suffix(".py").exists())]
    assert sorted(new) == ["pytorch", "transform"]  # both from before DGL 1.0


def test_each_name_is_found_where_dgl_defines_it(dgl, aliased):
    with aliased():
        ours = offered()
    for path in ("dgl.nn", "dgl.geometry", "dgl.multiprocessing"):
        importlib.import_module(path)
    theirs = [
        (name, getattr(sys.modules.get(path), name, None)) for path in ours for name in ours[path]
    ]
    homes = {(x.__module__ or "", name) for name, x in theirs if inspect.isfunction(x)}
    homes |= {(x.__module__, name) for name, x in theirs if inspect.isclass(x)}
    public = {home for home in homes if re.match(r"dgl(?!\.backend|\.ndarray|.*\.dist_)", home[0])}
    assert {(path, name) for path, name in public if name not in ours.get(path, ())} == set()


def test_the_packages_that_few_programs_use_wait_for_their_first_use(alias):
    assert not ON_FIRST_USE.keys() & sys.modules.keys()
    from dgl.sparse.matmul import spmm

    assert (spmm, alias.sparse.matmul) == (mp.sparse.spmm, mp.sparse.matmul)
    assert alias.geometry.neighbor_matching is mp.geometry.neighbor_matching
    assert alias.data.citegrh.load_cora is mp.data.load_cora
    assert alias.data.knowledge_graph.load_data is not alias.data.load_data


def test_a_function_keeps_its_name_from_the_module_that_has_it(alias):
    import dgl.batch
    from dgl.heterograph import DGLGraph

    assert (dgl.batch, dgl.heterograph, DGLGraph) == (mp.batch, mp.heterograph, alias.DGLGraph)


@pytest.mark.parametrize(
    ("code", "error"),
    [
        ("dgl.to_cugraph", AttributeError),
        ("dgl.nn.pytorch.CuGraphGATConv", AttributeError),
        ("dgl.backend.gspmm", AttributeError),
        ("dgl.graph(([0], [1])).get_node_storage", AttributeError),
        ("dgl.distributed", AttributeError),
        ("dgl.from_dgl", AttributeError),
        ("dgl.from_pyg", AttributeError),
        ("dgl.LazyFeature", AttributeError),
        ("import dgl.graphbolt", ImportError),
        ("import dgl.nn.mxnet", ImportError),
        ("import dgl._ffi.function", ImportError),
        ("from dgl import graphbolt", ImportError),
        ("from dgl.nn.pytorch import CuGraphGATConv", ImportError),
        ("from dgl.distributed.nn import x", ImportError),
    ],
)
def test_other_names_are_not_offered(alias, code, error):
    with pytest.raises(error, match="not offered"):
        exec(code, {"dgl": alias})


@pytest.mark.parametrize(
    ("code", "advice"),
    [
        ("import dgl.graphbolt", "Use dataloading.DataLoader"),
        ("from dgl.dataloading import DistNodeDataLoader", "Use mpkernels.distributed"),
        ("from dgl.nn import CuGraphSAGEConv", "Use SAGEConv"),
        ("from dgl.sparse import _gspmm", "It is private"),
    ],
)
def test_a_failed_import_says_what_to_use(alias, code, advice):
    with pytest.raises(ImportError, match=advice):
        exec(code)


def test_a_star_import_works(alias):
    names = {}
    exec("from dgl import *; from dgl.nn.pytorch import *", names)
    assert (names["batch"], names["SAGEConv"]) == (mp.batch, mp.nn.SAGEConv)
    assert names["data"].TUDataset is mp.data.TUDataset


def test_the_accidents_stay_out_of_our_namespace(alias):
    for owner, name in [
        (mp, "DGLHeteroGraph"),
        (mp, "backend"),
        (mp.nn, "pytorch"),
        (mp.function, "copy_src"),
        (mp.dataloading, "NodeDataLoader"),
        (mp.data.utils, "_get_dgl_url"),
    ]:
        assert not hasattr(owner, name)
    with pytest.raises(mp.DGLError, match="not offered"):
        mp.DGLGraph()
    with pytest.raises(ImportError):
        importlib.import_module("mpkernels.nn.pytorch")


def test_what_needs_real_dgl_says_so(alias):
    for call in (mp.plugin.enable, lambda: mp.to_dgl(mp.graph(EDGES))):
        with pytest.raises(mp.DGLError, match="needs real DGL"):
            call()


def test_a_graph_is_filled_as_before_dgl_1(alias):
    fn = alias.function
    g = alias.DGLGraph(multigraph=True)
    g.add_nodes(3, {"h": torch.tensor([1.0, 10, 100])})
    g.add_edges([0, 1, 0], [2, 2, 1], {"w": torch.tensor([2.0, 3, 4])})
    g.update_all(fn.copy_src(src="h", out="m"), fn.sum("m", "a"))
    g.update_all(fn.copy_edge(edge="w", out="m"), fn.sum("m", "b"))
    g.update_all(fn.src_mul_edge(src="h", edge="w", out="m"), fn.sum("m", "c"))
    assert [g.ndata[name].tolist() for name in "abc"] == [[0, 1, 11], [0, 4, 5], [0, 4, 32]]
    assert type(g) is mp.DGLGraph
    assert alias.DGLGraph().num_nodes() == 0


@pytest.mark.filterwarnings("ignore:Recommend creating graphs")
@pytest.mark.parametrize(
    "data",
    [
        EDGES,
        [(0, 1), (3, 1), (1, 2)],
        scipy.sparse.coo_matrix(np.triu(np.ones((3, 3)))),
        networkx.path_graph(4),
    ],
    ids=["ends", "pairs", "scipy", "networkx"],
)
def test_the_class_takes_what_dgls_does(dgl, aliased, data):
    with aliased() as alias:
        ours = alias.DGLGraph(data)
    assert_same_graph(ours, dgl.DGLGraph(data))


def test_the_class_ignores_old_keywords_with_a_warning(alias):
    with pytest.warns(alias.base.DGLWarning, match="ignores sort_csr, num_nodes"):
        assert alias.DGLGraph(EDGES, sort_csr=True, num_nodes=9).num_nodes() == 3


def test_every_graph_is_an_instance(alias):
    assert isinstance(mp.graph(EDGES), alias.DGLGraph)
    assert isinstance(CATALOGUE["block"](mp), alias.DGLHeteroGraph)
    assert not isinstance(EDGES, alias.DGLGraph)


def test_only_a_block_is_an_instance_of_the_class_of_blocks(alias):
    from dgl.heterograph import DGLBlock

    assert isinstance(CATALOGUE["block"](mp), DGLBlock)
    assert not isinstance(CATALOGUE["bipartite"](mp), DGLBlock)


def test_a_patch_of_the_class_reaches_every_graph(alias):
    g, before = mp.graph(EDGES), mp.DGLGraph.num_edges
    with mock.patch.multiple(alias.DGLGraph, create=True, size=lambda g: 2 * g.num_nodes()):
        assert g.size() == 6
    with mock.patch.object(alias.DGLGraph, "num_edges", lambda g: -1):
        assert g.num_edges() == -1
    assert not hasattr(g, "size") and mp.DGLGraph.num_edges is before


@pytest.mark.parametrize(
    "path", ["dgl", "dgl.nn", "dgl.sparse", "dgl.data.tu", "dgl.dataloading.base"]
)
def test_a_module_can_be_probed_for(alias, path):
    assert importlib.util.find_spec(path).name == path


def test_the_class_can_be_a_base(alias):
    class Tree(alias.DGLGraph):
        def __init__(self, label):
            super().__init__()
            self.label = label
            self.add_edges([0, 0], [1, 2])

    tree = copy.deepcopy(Tree("oak"))
    assert (type(tree), tree.label, tree.num_nodes()) == (Tree, "oak", 3)
    assert alias.batch([tree, tree]).num_edges() == 4
    assert not isinstance(mp.graph(EDGES), Tree)


def test_pickles_made_under_the_name_load_without_it(aliased):
    with aliased() as alias:
        pickled = pickle.dumps((alias.DGLGraph(EDGES), alias.nn.GraphConv(2, 3)))
    assert b"dgl" not in pickled
    assert_same_graph(pickle.loads(pickled)[0], mp.graph(EDGES))


def test_helpers_give_what_dgls_do(dgl, aliased):
    rows, array = torch.randn(4, 2, requires_grad=True), np.arange(6.0).reshape(2, 3)

    def results(library):
        backend, pair = library.backend, library.utils.expand_as_pair
        made = backend.zerocopy_from_numpy(array)
        assert made.data_ptr() == array.ctypes.data
        return [
            pair(rows),
            pair((rows, rows[:1])),
            pair(rows, library.graph(EDGES, num_nodes=4)),
            pair(rows, CATALOGUE["block"](library)),
            pair({"user": rows}, CATALOGUE["hetero_block"](library)),
            [backend.tensor(3), backend.tensor([[1, 2]], dtype=backend.float64)],
            [backend.asnumpy(rows), backend.sum(made, dim=0), backend.reshape(made, (-1, 1))],
            [library.data.utils.generate_mask_tensor(array), library.ALL == library.base.ALL],
            [backend.stack([made, made], dim=0), backend.cat([made, made], 1)],
        ]

    with aliased() as alias:
        ours, url = results(alias), alias.data.utils._get_dgl_url("a/b.zip")
        alias.utils.check_eq_shape((rows, rows[:1]))
        with pytest.raises(mp.DGLError, match=r"\(2,\).*\(1,\)"):
            alias.utils.check_eq_shape((rows, rows[:, :1]))
    torch.testing.assert_close(ours, results(dgl))
    assert url == dgl.data.utils._get_dgl_url("a/b.zip")
