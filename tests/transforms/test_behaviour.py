"""What DGL cannot vouch for: devices, gradients, limits, and results that stand alone."""

import pickle

import pytest
import torch

import mpkernels as mp
import mpkernels.function as fn
from tests.graphs.twins import CATALOGUE, assert_same_graph

TRANSFORMS = {
    "add_self_loop": lambda g: g.add_self_loop(fill_data="sum"),
    "remove_self_loop": mp.remove_self_loop,
    "add_reverse_edges": lambda g: mp.add_reverse_edges(g, copy_edata=True),
    "to_bidirected": mp.to_bidirected,
    "to_simple": lambda g: g.to_simple(copy_edata=True, aggregator="mean"),
    "line_graph": lambda g: g.line_graph(False, True),
    "khop_graph": lambda g: mp.khop_graph(g, 2),
    "metapath": lambda g: mp.metapath_reachable_graph(g, ["_E", "_E"]),
    "knn_graph": lambda g: mp.knn_graph(g.ndata["h"], 2),
    "radius_graph": lambda g: mp.radius_graph(g.ndata["h"], 2),
    "AddReverse": mp.AddReverse(True),
    "DropEdge": mp.DropEdge(),
    "DropNode": mp.DropNode(0.3),
}
each_transform = pytest.mark.parametrize("transform", TRANSFORMS.values(), ids=TRANSFORMS)


@each_transform
def test_results_are_on_the_graphs_device(device, transform):
    g = CATALOGUE["batched"](mp)
    torch.manual_seed(0)
    got = transform(g.to(device))
    torch.manual_seed(0)
    assert got.device == device
    assert_same_graph(got.cpu(), transform(g))


@each_transform
def test_a_result_made_in_inference_mode_can_train(transform):
    g = CATALOGUE["batched"](mp)
    with torch.inference_mode():
        result = transform(g)
    result.ndata["x"] = x = torch.ones(result.num_nodes(), requires_grad=True)
    result.apply_edges(lambda edges: {"m": edges.src["x"]})
    result.update_all(fn.copy_e("m", "m"), fn.sum("m", "y"))
    result.ndata["y"].sum().backward()
    assert x.grad.tolist() == result.out_degrees().tolist()


@pytest.mark.parametrize(
    "transform",
    [
        lambda g: g.add_self_loop(etype="follows"),
        lambda g: g.remove_self_loop("follows"),
        lambda g: mp.add_reverse_edges(g, ignore_bipartite=True),
        lambda g: mp.metapath_reachable_graph(g, ["plays"]),
        mp.AddSelfLoop(new_etypes=True),
        mp.AddReverse(sym_new_etype=True),
        mp.DropEdge(0),
        mp.to_double,
    ],
)
def test_a_result_has_its_own_set_of_fields_and_pickles(transform):
    g = CATALOGUE["hetero_batch"](mp)
    result = transform(g)
    assert_same_graph(pickle.loads(pickle.dumps(result)), result)
    for ntype in result.ntypes:
        result.nodes[ntype].data.clear()
    for etype in result.canonical_etypes:
        result.edges[etype].data.clear()
    assert_same_graph(g, CATALOGUE["hetero_batch"](mp))


@pytest.mark.parametrize(
    "transform",
    [
        *(mp.ToSimple(aggregator=how) for how in ("arbitrary", "sum", "mean")),
        mp.AddSelfLoop(fill_data="mean"),
        mp.RowFeatNormalizer(True, edge_feat_names=["w"]),
        lambda g: mp.add_reverse_edges(g, copy_edata=True),
    ],
)
def test_gradients_reach_the_old_edge_fields(transform):
    def weights(w):
        g = CATALOGUE["homogeneous"](mp)
        g.edata["w"] = w
        return transform(g).edata["w"]

    assert torch.autograd.gradcheck(weights, torch.rand(6, 3).double().requires_grad_())


def test_normalising_sets_the_field_but_leaves_its_tensor_alone():
    g = mp.graph(([0], [2]))
    g.ndata["h"] = counts = torch.tensor([[1, 3], [0, 0], [0, 1]])
    assert mp.RowFeatNormalizer(node_feat_names=["h"])(g) is g
    assert g.ndata["h"].tolist() == [[0.25, 0.75], [0, 0], [0, 1]]
    assert counts[0].tolist() == [1, 3]


def test_self_loops_take_other_fields_from_the_initializer():
    g = CATALOGUE["homogeneous"](mp)
    g.set_e_initializer(lambda shape, dtype, ctx, ids: torch.full(shape, ids.start))
    assert g.add_self_loop([]).edata["w"][6:].flatten().tolist() == [6] * 4


def test_too_many_edges_are_refused_before_they_are_made():
    loops = mp.graph((torch.zeros(50_000).long(),) * 2)
    with pytest.raises(mp.DGLError, match="edges of a line graph"):
        loops.line_graph()
    with pytest.raises(mp.DGLError, match="walks of 64 edges"):
        mp.khop_graph(mp.graph(([0, 0], [0, 0])), 64)  # 2⁶⁴ walks are 0 in an integer


@pytest.mark.parametrize("transform", [mp.add_self_loop, mp.to_bidirected, mp.AddReverse()])
def test_a_blocks_two_sets_of_nodes_are_never_taken_for_one(transform):
    with pytest.raises(mp.DGLError, match="not take a block"):
        transform(CATALOGUE["block"](mp))


def test_a_metapath_of_very_many_walks_is_still_one_edge():
    g = mp.graph(([0, 0], [0, 0]), idtype=torch.int32)
    assert mp.metapath_reachable_graph(g, ["_E"] * 64).num_edges() == 1


@pytest.mark.parametrize("transform", [mp.AddReverse(), mp.AddSelfLoop(new_etypes=True)])
def test_a_new_edge_type_never_replaces_an_old_one(transform):
    g = transform(CATALOGUE["bipartite"](mp))
    with pytest.raises(mp.DGLError, match="has already"):
        transform(g)


def test_a_subclass_must_define_its_call():
    class Idle(mp.BaseTransform):
        pass

    with pytest.raises(NotImplementedError, match="Idle"):
        Idle()(mp.graph(([0], [1])))
