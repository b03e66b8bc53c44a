"""Merging, measures of homophily, ops on edges, and sorting by tag, beside real DGL."""

import math
import pickle

import pytest
import torch

import mpkernels as mp
from tests.graphs.structure import assert_same_signature, assert_sound, build, tangle
from tests.graphs.twins import BLOCKS, EDGES, GRAPHS, assert_same, assert_same_graph, filled

MEASURES = [
    *(f"{name}_homophily" for name in ("node", "edge", "linkx", "adjusted")),
    *(f"{name}_label_informativeness" for name in ("node", "edge")),
]
BINARY = [f"u_{op}_v" for op in ("add", "sub", "mul", "div", "dot")]


def test_signatures_are_dgls(dgl):
    for name in [*MEASURES, *BINARY, "copy_u", "copy_v", "merge", "apply_each"]:
        assert_same_signature(getattr(mp, name), getattr(dgl, name))


@pytest.mark.parametrize(
    "names",
    [
        ["homogeneous"],
        ["tangle", "no_edges", "batched"],
        ["int32", "tangle", "empty"],
        ["hetero_batch", "hetero"],
        ["bipartite", "bipartite"],
    ],
)
def test_merged_graphs_are_dgls(dgl, names):
    def merged(lib):
        graphs = [build(name, lib) for name in names]
        data = graphs[-1].nodes[graphs[-1].ntypes[0]].data
        data["only here"] = data["h"] + 1
        return lib.merge(graphs)

    ours, theirs = merged(mp), merged(dgl)
    for etype in ours.canonical_etypes:  # DGL drops the fields of a type that has no edges.
        if not ours.num_edges(etype):
            theirs.edges[etype].data["w"] = ours.edges[etype].data["w"]
    assert_same_graph(ours, theirs)
    assert_sound(ours)


@pytest.mark.parametrize("name", MEASURES)
@pytest.mark.parametrize("graph", ["tangle", "int32", "batched"])
def test_measures_are_dgls(dgl, name, graph):
    y = torch.arange(build(graph, mp).num_nodes()) % (3 if graph == "tangle" else 2)
    ours, theirs = (getattr(lib, name)(build(graph, lib), y) for lib in (mp, dgl))
    assert type(ours) is float
    assert ours == pytest.approx(theirs, abs=1e-5)


@pytest.mark.parametrize("name", MEASURES)
def test_measures_of_classes_that_keep_apart(name):
    g = mp.graph(([0, 1, 2, 3], [1, 0, 3, 2]))
    assert getattr(mp, name)(g, torch.tensor([[0], [0], [1], [1]])) == pytest.approx(1, abs=1e-5)
    assert math.isnan(getattr(mp, name)(build("empty", mp), torch.zeros(0)))


@pytest.mark.parametrize("name", MEASURES[:4])
def test_homophily_is_rounded_as_dgls(dgl, name):
    ends, y = ([0, 1, 2, 3, 4, 5, 5], [1, 0, 1, 4, 3, 4, 0]), torch.tensor([0, 0, 0, 1, 1, 1])
    assert getattr(mp, name)(mp.graph(ends), y) == getattr(dgl, name)(dgl.graph(ends), y)


def test_a_class_that_does_not_occur_changes_no_informativeness():
    y = torch.arange(32) % 3
    for measure in mp.edge_label_informativeness, mp.node_label_informativeness:
        assert measure(tangle(mp), 2 * y) == measure(tangle(mp), y)


@pytest.mark.parametrize("graph", GRAPHS + BLOCKS[:1])
def test_ops_on_edges_are_dgls(dgl, graph):
    def results(lib):
        g, found = build(graph, lib), []
        for etype in g.canonical_etypes:
            x, y = g.srcnodes[etype[0]].data["h"], g.dstnodes[etype[2]].data["h"]
            found += [lib.copy_u(g, x, etype), lib.copy_v(g, y, etype[1])]
            found += [getattr(lib, name)(g, x, y, etype) for name in BINARY]
        return found

    assert_same(results(mp), results(dgl))


@pytest.mark.parametrize("data", [{"a": 1, "b": 2}, [1, 2], (1, 2), "ab", torch.ones(2)])
def test_apply_each_is_dgls(dgl, data):
    assert_same(*[lib.apply_each(data, lambda x, a, b: x * a * b, 2, b=3) for lib in (mp, dgl)])


@pytest.mark.parametrize("graph", ["tangle", "int32", "two types", "batched"])
@pytest.mark.parametrize("tag_type", ["node", "edge"])
@pytest.mark.parametrize("form", ["csr", "csc"])
def test_rows_sorted_by_tag_are_dgls(dgl, form, tag_type, graph):
    def made(lib):  # DGL mixes up two node types unless the sources' name sorts first.
        two_types = filled(lib.heterograph({("a", "to", "b"): EDGES}, {"a": 4, "b": 3}))
        return two_types if graph == "two types" else build(graph, lib)

    g = made(mp)
    neighbours = g.num_dst_nodes() if form == "csr" else g.num_src_nodes()
    tags = torch.randint(3, (neighbours if tag_type == "node" else g.num_edges(),))
    ours, theirs = (
        getattr(lib, f"sort_{form}_by_tag")(made(lib), tags, "at", tag_type) for lib in (mp, dgl)
    )
    assert_same(ours.ndata["at"], theirs.ndata["at"])
    assert_same(ours.adj_tensors(form), theirs.adj_tensors(form))
    assert_same([ours.edges(), ours.edata["w"]], [g.edges(), g.edata["w"]])
    matrices = (each.adj_external(form == "csc", scipy_fmt="csr") for each in (ours, theirs))
    assert_same(*[matrix.indices.tolist() for matrix in matrices])
    assert_same(ours.batch_num_edges(), g.batch_num_edges())


@pytest.mark.parametrize("copied", [lambda g: g, lambda g: pickle.loads(pickle.dumps(g))])
def test_biased_sampling_gives_the_ids_from_before_the_sorting(copied):
    g = ordered = tangle(mp)
    for tags in torch.arange(32) % 2, torch.arange(32) // 16:
        ordered = copied(mp.sort_csc_by_tag(ordered, tags))
        sample = mp.sampling.sample_neighbors_biased(ordered, g.nodes(), 99, [0.0, 1.0])
        assert_same(sample.edges(), g.find_edges(ids := sample.edata[mp.EID]))
        assert sorted(ids.tolist()) == tags[g.edges()[0]].nonzero()[:, 0].tolist()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda g: mp.merge([]), "merge needs at least one graph"),
        (lambda g: mp.merge(g), "merge takes a list of graphs"),
        (lambda g: mp.merge([g, build("hetero", mp)]), "graph 1 has the types"),
        (lambda g: mp.merge([g, build("block", mp)]), "not take a block"),
        (lambda g: mp.merge([g, mp.graph(([0], [1]))]), "graph 1 has no edge field 'w'"),
        (lambda g: mp.merge([g, mp.to_float(g)]), "node field 'h' is float64"),
        (lambda g: mp.node_homophily(g, torch.zeros(3)), "one class for each of 4 nodes"),
        (lambda g: mp.edge_homophily(g, [0, 1, 0, 1]), "y must be a dense tensor"),
        (lambda g: mp.linkx_homophily(g, torch.arange(4) - 1), "from 0, but holds -1"),
        (lambda g: mp.adjusted_homophily(build("hetero", mp), None), "needs a homogeneous"),
        (lambda g: mp.copy_u(g, torch.zeros(3)), "'x_node' has 3 rows"),
        (lambda g: mp.copy_v(build("hetero", mp), torch.zeros(3)), "edge type must be one of"),
        (lambda g: mp.sort_csr_by_tag(g, [0, 1]), "2 tags, but 4 nodes"),
        (lambda g: mp.sort_csc_by_tag(g, [0, 1, -1, 0]), "found -1"),
        (lambda g: mp.sort_csc_by_tag(g, [0] * 4, tag_type="row"), "tag_type must be one of"),
        (lambda g: mp.sort_csr_by_tag(build("hetero", mp), [0]), "edge type must be one of"),
    ],
)
def test_bad_input(call, cause):
    with pytest.raises(mp.DGLError, match=cause):
        call(build("homogeneous", mp))
