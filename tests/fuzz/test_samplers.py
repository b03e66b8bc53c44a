"""Walks, blocks and loaders on small graphs that change between calls, with one argument spoiled.

A call may refuse. What it gives instead is checked against the graph's own list of edges.
"""

import math
from collections import Counter
from collections.abc import Mapping
from itertools import islice

import pytest
import torch
from hypothesis import given, note
from hypothesis import strategies as st

import mpkernels as mp
from mpkernels import EID, NID, sampling
from mpkernels import dataloading as loading
from tests.fuzz import strategies as fuzz
from tests.fuzz.strategies import Refused, answered, attempt

THERE, BACK = ("a", "there", "b"), ("b", "back", "a")
WEIGHTS = st.sampled_from([0.0, 1.0, 1.0, 0.25, 5e-324, 1e300])
COUNTS = st.integers(0, 3)


def ids(draw, count, **sizes):
    values = draw(st.lists(st.integers(0, count - 1), **{"max_size": 6} | sizes)) if count else []
    return torch.tensor(values, dtype=torch.int64)


def graph(draw, hetero):
    a, b = draw(st.integers(0, 5)), draw(st.integers(1, 4))
    src = ids(draw, a, max_size=10)
    dst = ids(draw, b if hetero else a, min_size=len(src), max_size=len(src))
    idtype = draw(st.sampled_from([torch.int64, torch.int32]))
    if hetero:
        g = mp.heterograph({THERE: (src, dst), BACK: (dst, src)}, {"a": a, "b": b}, idtype)
    else:
        g = mp.graph((src, dst), num_nodes=a, idtype=idtype)
    weights = draw(st.lists(WEIGHTS, min_size=len(src), max_size=len(src)))
    for etype in g.etypes:
        g.edges[etype].data["w"] = torch.tensor(weights, dtype=torch.float64)
    return g


def first_edges(g):
    return THERE if len(g.etypes) > 1 else g.canonical_etypes[0]


def first_nodes(draw, g, **options):
    return ids(draw, g.num_nodes(g.ntypes[0]), **options)


def mutate(draw, g):
    etype = first_edges(g)
    data, ntype = g.edges[etype].data, etype[0]
    match draw(st.sampled_from(["nodes", "edges", "node", "edge", "weight", "odd", "edit"])):
        case "nodes":
            g.remove_nodes(first_nodes(draw, g), ntype)
        case "edges":
            g.remove_edges(ids(draw, g.num_edges(etype)), etype)
        case "node":
            g.add_nodes(1, ntype=ntype)
        case "edge":
            g.add_edges(0, 0, etype=etype)
        case "weight":
            data["w"][:1] = draw(st.sampled_from([math.nan, math.inf, -1.0, 0.0]))
        case "odd":
            attempt(data.__setitem__, "w", fuzz.made_odd(draw(fuzz.odd), data["w"]))
        case "edit":
            fuzz.EDITS[draw(fuzz.edits)](data["w"])


def spoiled(draw, arguments):
    """Half of the time, one argument is junk or an odd tensor."""
    name = draw(st.none() | st.sampled_from(list(arguments)))
    if name is None:
        return arguments
    note(f"spoiling {name}")
    if isinstance(arguments[name], torch.Tensor) and draw(st.booleans()):
        return arguments | {name: fuzz.made_odd(draw(fuzz.odd), arguments[name])}
    return arguments | {name: fuzz.JUNK[draw(fuzz.junk)]()}


def as_list(values):
    return (
        torch.as_tensor(values.tolist() if hasattr(values, "tolist") else values).view(-1).tolist()
    )


def check_steps(g, path, traces, eids, starts, prob):
    """Each step follows an edge that weighs something, and no walk goes on after its end."""
    assert traces.dtype == g.idtype and traces[:, 0].tolist() == as_list(starts)
    assert len(path) == eids.shape[1] == traces.shape[1] - 1
    for step, etype in enumerate(path):
        taken = eids[:, step] >= 0
        assert taken.equal(traces[:, step + 1] >= 0)
        src, dst = g.find_edges(eids[taken, step], etype)
        assert src.equal(traces[taken, step]) and dst.equal(traces[taken, step + 1])
        if prob is not None and taken.any():
            weights = g.edges[etype].data[prob].flatten().double()[eids[taken, step]]
            assert (weights > 0).all() and weights.isfinite().all()


def walks(draw, g):
    length = draw(st.integers(1, 4))
    path = {"length": length} if g.is_homogeneous else {"metapath": [THERE, BACK, THERE][:length]}
    arguments = path | {
        "g": g,
        "nodes": first_nodes(draw, g),
        "prob": draw(st.sampled_from(["w", None])),
        "restart_prob": draw(st.sampled_from([None, 0.5, 1, torch.full((4,), 0.3)])),
    }
    a = spoiled(draw, arguments)

    def check(result):
        traces, eids, types = result
        path = a.get("metapath") or [None] * int(a["length"])
        check_steps(a["g"], path, traces, eids, a["nodes"], a["prob"])
        assert len(types) == len(path) + 1

    return lambda: sampling.random_walk(**a, return_eids=True), check


def biased_walks(draw, g):
    biases = st.sampled_from([1, 0.5, 4, 5e-324, 1.7e308])
    arguments = {"g": g, "nodes": first_nodes(draw, g), "p": draw(biases), "q": draw(biases)}
    arguments |= {"walk_length": draw(COUNTS), "prob": draw(st.sampled_from(["w", None]))}
    a = spoiled(draw, arguments)

    def check(result):
        check_steps(a["g"], [None] * int(a["walk_length"]), *result, a["nodes"], a["prob"])

    return lambda: sampling.node2vec_random_walk(**a, return_eids=True), check


def packed_traces(draw, g):
    traces = ids(draw, 4, min_size=6).view(draw(st.sampled_from([1, 2, 6])), -1) - 1
    a = spoiled(draw, {"traces": traces, "types": torch.arange(traces.shape[1])})

    def check(result):
        rows = [row[: [*row, -1].index(-1)] for row in a["traces"].tolist()]
        assert result[0].tolist() == [node for row in rows for node in row]
        assert result[2].tolist() == list(map(len, rows))

    return lambda: sampling.pack_traces(**a), check


def most_visited(draw, g):
    counts = {
        name: draw(COUNTS) for name in ("num_traversals", "num_random_walks", "num_neighbors")
    }
    arguments = counts | {"G": g, "termination_prob": 0.3, "weight_column": "visits"}
    if g.is_homogeneous:
        kind, path = sampling.RandomWalkNeighborSampler, {"metapath": None}
    else:
        kind, path = sampling.PinSAGESampler, {"ntype": "a", "other_type": "b"}
    a = spoiled(draw, arguments | path | {"seeds": first_nodes(draw, g, unique=True)})
    seeds = a.pop("seeds")
    sampler = attempt(kind, **a)

    def check(frontier):
        seen, (src, dst) = Counter(as_list(seeds)), frontier.edges()
        visits = frontier.edata[a["weight_column"]]
        assert set(dst.tolist()) <= set(seen) and (visits > 0).all()
        assert (a["G"].in_degrees(src, None if g.is_homogeneous else BACK) > 0).all()
        for seed, times in seen.items():
            assert (dst == seed).sum() <= times * min(int(a["num_neighbors"]), 99)
            most = int(a["num_traversals"]) * int(a["num_random_walks"])
            assert visits[dst == seed].sum() <= times * most

    return lambda: Refused if sampler is Refused else sampler(seeds), check


def check_block(g, block):
    """Under its old ids, each edge is the graph's."""
    for etype in block.canonical_etypes:
        (src_type, _, dst_type), (src, dst) = etype, block.edges(etype=etype)
        old_src, old_dst = g.find_edges(block.edges[etype].data[EID], etype)
        assert block.srcnodes[src_type].data[NID][src].equal(old_src)
        assert block.dstnodes[dst_type].data[NID][dst].equal(old_dst)


def blocks(draw, g):
    everything = {ntype: g.nodes(ntype) for ntype in g.ntypes}
    dst = draw(st.sampled_from([None, everything, {g.ntypes[0]: first_nodes(draw, g)}]))
    arguments = {"g": g, "dst_nodes": dst, "src_nodes": draw(st.sampled_from([None, everything]))}
    if g.is_homogeneous:
        arguments |= {k: v["_N"] for k, v in arguments.items() if isinstance(v, dict)}
    a, leading = spoiled(draw, arguments), draw(st.booleans())
    return lambda: mp.to_block(**a, include_dst_in_src=leading), lambda b: check_block(a["g"], b)


def negative_pairs(draw, g):
    kind = draw(st.sampled_from(["PerSourceUniform", "GlobalUniform"]))
    etype = first_edges(g)
    a = spoiled(draw, {"k": draw(COUNTS), "g": g, "eids": ids(draw, g.num_edges(etype))})
    eids = a["eids"] if g.is_homogeneous else {"there": a["eids"]}

    def check(pairs):
        for etype, (src, dst) in pairs.items() if isinstance(pairs, dict) else [(None, pairs)]:
            joined = a["g"].has_edges_between(src, dst, etype)
            if kind == "GlobalUniform":
                assert not joined.any()
            elif len(src):
                sources = a["g"].find_edges(a["eids"], etype)[0]
                assert src.equal(sources.repeat_interleave(int(a["k"])))

    return lambda: getattr(loading.negative_sampler, kind)(a["k"])(a["g"], eids), check


def minibatches(draw, g):
    of_edges, etype = draw(st.booleans()), first_edges(g)
    fanouts = st.sampled_from([-1, 0, 1, 2, 2**31 - 1, 2**64])
    sampler = {
        "fanouts": draw(st.lists(fanouts, min_size=1, max_size=2)),
        "prob": draw(st.sampled_from(["w", None])),
        "edge_dir": "in",
        "prefetch_edge_feats": draw(st.sampled_from([None, {etype: ["w"]}])),
        "output_device": None,
    }
    exclusions = [None, "self", "reverse_id" if g.is_homogeneous else "reverse_types"]
    links = {
        "exclude": draw(st.sampled_from(exclusions)),
        "reverse_eids": torch.arange(g.num_edges(etype)).flip(0),
        "reverse_etypes": {"there": "back"},
        "negative_sampler": draw(st.sampled_from([None, loading.negative_sampler.Uniform(2)])),
        "prefetch_labels": None,
    }
    loader = {
        "graph": g,
        "indices": ids(draw, g.num_edges(etype)) if of_edges else first_nodes(draw, g),
        "batch_size": draw(st.integers(1, 4)),
        "device": None,
    }
    a, replace = spoiled(draw, sampler | (links if of_edges else {}) | loader), draw(st.booleans())
    if not g.is_homogeneous:
        a["indices"] = {"there" if of_edges else "a": a["indices"]}

    def build():
        built = loading.NeighborSampler(**{name: a[name] for name in sampler}, replace=replace)
        if of_edges:
            built = loading.as_edge_prediction_sampler(built, **{name: a[name] for name in links})
        return loading.DataLoader(**{name: a[name] for name in loader}, graph_sampler=built)

    def check(batches):
        for _, seeds, *_, layers in batches:
            for block in layers:
                check_block(a["graph"], block)
                if of_edges and isinstance(a["exclude"], str) and a["graph"] is g:
                    drawn, batch = (part.edges[etype].data[EID] for part in (block, seeds))
                    assert not torch.isin(drawn, batch).any()
            if not of_edges:
                own = seeds.items() if isinstance(seeds, Mapping) else [(None, seeds)]
                assert all(layers[-1].dstnodes[t].data[NID].equal(nodes) for t, nodes in own)

    built = attempt(build)
    return lambda: Refused if built is Refused else list(islice(built, 3)), check


@pytest.mark.parametrize(
    "plan",
    [walks, biased_walks, packed_traces, most_visited, blocks, negative_pairs, minibatches],
)
@fuzz.at_least(answered=0.15)
@fuzz.fuzzed(60)
@given(data=st.data())
def test_a_call_is_refused_or_right_before_and_after_a_mutation(plan, data):
    mp.seed(0)
    g = graph(data.draw, hetero=plan is not biased_walks and data.draw(st.booleans()))
    call, check = plan(data.draw, g)
    for is_last in False, True:
        before = fuzz.fingerprint(g)
        result = attempt(call)
        assert fuzz.fingerprint(g) == before
        if answered(result):
            fuzz.check_sound(result)
            check(result)
        if not is_last:
            mutate(data.draw, g)
