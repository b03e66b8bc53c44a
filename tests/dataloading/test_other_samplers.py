"""LABOR, the samplers of subgraphs, and the rules for excluding edges."""

import inspect
import pickle

import pytest
import torch
from scipy.stats import chi2_contingency

import mpkernels as mp
from mpkernels import dataloading
from mpkernels.dataloading import (
    DataLoader,
    LaborSampler,
    SAINTSampler,
    ShaDowKHopSampler,
    SpotTarget,
    as_edge_prediction_sampler,
)
from tests.sampling.cases import BOUGHT, BUYS, contents, hetero, homogeneous

NAMES = """
    LaborSampler ShaDowKHopSampler SAINTSampler ClusterGCNSampler SpotTarget find_exclude_eids
    GraphCollator
"""
REVERSES = torch.arange(60).flip(0)


@pytest.mark.parametrize("name", NAMES.split())
def test_signatures(dgl, name):
    ours, theirs = (
        [(p.name, p.default) for p in inspect.signature(call).parameters.values()]
        for call in (getattr(dataloading, name), getattr(dgl.dataloading, name))
    )
    assert ours == theirs


@pytest.mark.parametrize("build", [homogeneous, hetero])
@pytest.mark.parametrize("excludes", [False, True])
@pytest.mark.parametrize("name", ["LaborSampler", "ShaDowKHopSampler"])
def test_whole_neighbourhoods_are_dgls(dgl, name, excludes, build):
    seeds, excluded = torch.tensor([3, 0]), torch.arange(0, 25, 2)
    if build is hetero:
        seeds, excluded = {"item": seeds}, {BUYS: excluded}

    def run(lib):
        sampler = getattr(lib.dataloading, name)([-1, -1])
        inputs, outputs, found = sampler.sample(build(lib), seeds, excluded if excludes else None)
        graphs = found if isinstance(found, list) else [found]
        torch.testing.assert_close(inputs, graphs[0].srcdata["_ID"])
        assert outputs is seeds
        for g in graphs:
            g.edata.pop("edge_weights", None)  # DGL gives an empty one to a type without edges.
        return list(map(contents, graphs))

    assert run(mp) == run(dgl)


def test_shadow_starts_with_its_seeds_and_keeps_its_fanout():
    inputs, outputs, g = ShaDowKHopSampler([2], prob="w").sample(homogeneous(mp), [7, 2])
    assert inputs[:2].tolist() == outputs.tolist() == [7, 2]
    assert 2 < len(inputs) <= 6
    assert contents(g) == contents(homogeneous(mp).subgraph(inputs))


@pytest.mark.parametrize("step", [1, 4096], ids=["many of the nodes", "few, with equal low bits"])
def test_a_subgraph_has_all_the_edges_among_its_nodes(step):
    nodes = step * torch.arange(30)
    g = mp.graph((nodes.repeat(30), nodes.repeat_interleave(30)))
    inputs, _, subgraph = ShaDowKHopSampler([3]).sample(g, nodes[5:7])
    ids, (src, dst) = subgraph.edata[mp.EID], subgraph.edges()
    assert len(ids.unique()) == len(ids) == len(inputs) ** 2
    torch.testing.assert_close((inputs[src], inputs[dst]), g.find_edges(ids))


@pytest.mark.parametrize("edge_dir", ["in", "out"])
def test_labors_weighted_mean_of_all_edges_is_exact(edge_dir):
    g = homogeneous(mp)
    (block,) = LaborSampler([-1], edge_dir, "w").sample(g, g.nodes())[2]
    found = mp.ops.u_mul_e_mean(block, block.srcdata["x"], block.edata["edge_weights"])
    g, w = g if edge_dir == "in" else g.reverse(), g.edata["w"]
    expected = mp.ops.u_mul_e_sum(g, g.ndata["x"], w) / mp.ops.copy_e_sum(g, w)[:, None]
    torch.testing.assert_close(found, expected.nan_to_num())


def hub():
    return mp.graph((torch.arange(1, 2001), torch.zeros(2000, dtype=torch.int64)))


def overlaps(minibatches):
    """The part of the first minibatch's nodes that each has."""
    nodes = [set(inputs.tolist()) for inputs, _, _ in minibatches]
    return [len(some & nodes[0]) / len(nodes[0]) for some in nodes]


@pytest.mark.parametrize(
    ("period", "expected"), [(0, [1] * 5), (1, [1] + [0.2] * 4), (4, [1, 0.8, 0.6, 0.4, 0.2])]
)
def test_batch_dependency(period, expected):
    g, sampler = hub(), LaborSampler([400], batch_dependency=period)
    for minibatches in [sampler.sample(g, [0]) for _ in range(5)], DataLoader(g, [0] * 5, sampler):
        assert overlaps(minibatches) == pytest.approx(expected, abs=0.1)


@pytest.mark.parametrize("depends", [False, True])
def test_layer_dependency(depends):
    blocks = LaborSampler([50, 50], layer_dependency=depends).sample(hub(), [0])[2]
    assert blocks[0].edata[mp.EID].equal(blocks[1].edata[mp.EID]) == depends


def test_set_seed_aligns_samplers():
    g, samplers = hub(), [LaborSampler([400]), LaborSampler([400])]
    for sampler in samplers:
        sampler.set_seed(5)
    alone = [samplers[0].sample(g, [0]) for _ in range(2)]
    assert overlaps(alone)[1] < 0.5
    assert overlaps([alone[1], list(DataLoader(g, [0, 0], samplers[1]))[1]]) == [1, 1]


@pytest.mark.slow
@pytest.mark.parametrize(("mode", "budget"), [("node", 2), ("edge", 1), ("walk", (1, 2))])
def test_saint_draws_nodes_as_dgl_does(dgl, mode, budget):
    def counts(lib):
        g = lib.graph(([0, 0, 0, 0, 0, 1, 2, 3, 4], [1, 2, 3, 4, 4, 0, 3, 5, 3]), num_nodes=7)
        sampler = lib.dataloading.SAINTSampler(mode, budget)
        subgraph = sampler.sample(g, None)
        assert contents(subgraph) == contents(g.subgraph(subgraph.ndata["_ID"]))
        draw = getattr(sampler, f"{mode}_sampler")
        return torch.cat([draw(g) for _ in range(600)]).bincount(minlength=7) + 1

    dgl.seed(0)
    assert chi2_contingency(torch.stack([counts(mp), counts(dgl)])).pvalue > 1e-3


@pytest.mark.parametrize(("mode", "budget"), [("node", 9), ("edge", 9), ("walk", (9, 2))])
def test_one_saint_sampler_serves_many_graphs(mode, budget):
    sampler = SAINTSampler(mode, budget)
    subgraph = sampler.sample(hub(), None)
    assert subgraph.num_nodes() > 1
    assert contents(subgraph) == contents(hub().subgraph(subgraph.ndata[mp.NID]))
    assert sampler.sample(mp.graph(([0], [0]), idtype=torch.int32), None).num_edges() == 1
    assert sampler.sample(mp.graph(([], [])), None).num_nodes() == 0


@pytest.mark.parametrize(
    "exclude", [None, "self", "reverse_id", torch.arange(4), lambda ids: ids // 2]
)
def test_exclusions_are_dgls(dgl, exclude):
    def run(lib):
        g, edges = homogeneous(lib), torch.arange(0, 60, 3)
        spot = lib.dataloading.SpotTarget(g, exclude, 5, REVERSES)
        return spot(edges), lib.dataloading.find_exclude_eids(g, edges, exclude, REVERSES)

    torch.testing.assert_close(run(mp), run(dgl))


def test_spot_target_on_a_heterogeneous_graph():
    g = hetero(mp)
    users, items = g.edges(etype=BUYS)
    degrees = g.in_degrees(users, BOUGHT) + g.in_degrees(users, "follows")
    expected = ((degrees < 5) | (g.in_degrees(items, BUYS) < 5)).nonzero()[:, 0]
    found = SpotTarget(g, "reverse_types", 5, None, {"buys": "bought"})({"buys": range(25)})
    assert 0 < len(expected) < 25
    torch.testing.assert_close(found, {BUYS: expected, BOUGHT: expected})


def around_edges(sampler, g):
    negatives = dataloading.negative_sampler.Uniform(2)
    exclude = SpotTarget(g, "reverse_id", 99, REVERSES)
    return as_edge_prediction_sampler(sampler, exclude, negative_sampler=negatives)


SAMPLERS = {
    "labor": lambda g: LaborSampler([2, 2], "in", "w", 1, False, 3, ["x"], ["x"], ["w"]),
    "shadow": lambda g: ShaDowKHopSampler([2], prefetch_node_feats=["x"]),
    "saint": lambda g: SAINTSampler("edge", 3, prefetch_ndata=["x"], prefetch_edata=["w"]),
    "labor on edges": lambda g: around_edges(LaborSampler([2]), g),
    "shadow on edges": lambda g: around_edges(ShaDowKHopSampler([2]), g),
}


def graphs_in(minibatch):
    if isinstance(minibatch, list | tuple):
        return [g for part in minibatch for g in graphs_in(part)]
    return [minibatch] if isinstance(minibatch, mp.DGLGraph) else []


@pytest.mark.parametrize("name", SAMPLERS)
def test_a_pickled_sampler_in_workers_draws_the_same(name):
    g = homogeneous(mp)
    g.ndata["x"].requires_grad_()

    def epoch(sampler, workers):
        mp.seed(0)
        return graphs_in(list(DataLoader(g, range(12), sampler, batch_size=4, num_workers=workers)))

    sampler = SAMPLERS[name](g)
    here, there = epoch(sampler, 0), epoch(pickle.loads(pickle.dumps(sampler)), 2)
    assert list(map(contents, here)) == list(map(contents, there))
    there[-1].srcdata["x"].sum().backward()
    assert g.ndata["x"].grad.sum() == 3 * there[-1].num_src_nodes()


@pytest.mark.parametrize("name", ["labor on edges", "shadow on edges"])
def test_links_stay_out_of_what_predicts_them(name):
    g, links = homogeneous(mp), torch.arange(20)
    found = graphs_in(SAMPLERS[name](g).sample(g, links))[-1].edata[mp.EID]
    assert len(found)
    assert not torch.isin(found, torch.cat([links, REVERSES[links]])).any()


class OwnSample(dataloading.NeighborSampler):
    def sample(self, g, seeds):
        return self.assign_lazy_features(self.sample_blocks(g, seeds))


@pytest.mark.parametrize(
    "sampler",
    [
        *(SAMPLERS[name](None) for name in list(SAMPLERS)[:3]),
        OwnSample([2], "in", None, None, False, ["x"]),
    ],
)
def test_only_prefetched_fields_are_gathered_at_once(sampler):
    g = homogeneous(mp)
    g.ndata["late"] = torch.ones(12)
    first = graphs_in(next(iter(DataLoader(g, range(4), sampler))))[0]
    g.ndata["x"].zero_(), g.ndata["late"].zero_()
    assert first.srcdata["x"].all()
    assert not first.srcdata["late"].any()


def test_the_collator_is_dgls(dgl):
    def run(lib):
        items = [{"g": homogeneous(lib), "y": [i, 0.5]} for i in range(3)]
        batch = lib.dataloading.GraphCollator().collate(items)
        return batch["y"], batch["g"].edges(), batch["g"].batch_num_nodes()

    torch.testing.assert_close(run(mp), run(dgl))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda g: LaborSampler(5), "fanouts must be a list"),
        (lambda g: LaborSampler([5], batch_dependency=-1), "must not be negative"),
        (lambda g: LaborSampler([5]).set_seed("a"), "must be an integer"),
        (lambda g: ShaDowKHopSampler([2]).sample(g, [1, 1]), "node 1 does"),
        (lambda g: SAINTSampler("path", 5), "mode must be one of"),
        (lambda g: SAINTSampler("walk", 5), "their number and length"),
        (lambda g: SAINTSampler("node", (5, 2)), "budget must be an integer"),
        (lambda g: SAINTSampler("node", 5).sample(hetero(mp), None), "a homogeneous graph"),
        (lambda g: SpotTarget(g, "reverse_id"), "needs reverse_eids"),
        (lambda g: SpotTarget(g, "self", "ten"), "must be a number"),
        (lambda g: as_edge_prediction_sampler(SAINTSampler("node", 5)), "around edges"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(mp.DGLError, match=message):
        call(homogeneous(mp))
