"""Operations on the results of others: beside DGL, and for what each result must not share."""

import copy
import gc
import pickle
import random
import weakref

import pytest
import torch

import mpkernels as mp
from tests.graphs.structure import assert_sound, some_edges, some_nodes
from tests.graphs.twins import CATALOGUE, GRAPHS, after, assert_same_graph, twins


def last(g):
    return g.canonical_etypes[-1]


def passed(lib, g):
    step = lib.function.u_mul_e("h", "w", "m"), lib.function.sum("m", "h")
    return after(g.local_var(), "update_all", *step, etype=last(g))


def pulled(lib, g):
    step = lib.function.copy_u("h", "m"), lib.function.sum("m", "h")
    return after(g.local_var(), "pull", [0], *step, etype=last(g))


STEPS = {
    "add_nodes": lambda lib, g: lib.add_nodes(g, 2, ntype=g.ntypes[0]),
    "add_edges": lambda lib, g: lib.add_edges(g, [5, 0], [1, 6], etype=last(g)),
    "remove_nodes": lambda lib, g: lib.remove_nodes(
        lib.add_nodes(g, 1, ntype=g.ntypes[-1]), [0], g.ntypes[-1], True
    ),
    "remove_edges": lambda lib, g: lib.remove_edges(g, [0][: g.num_edges(last(g))], last(g), True),
    "batch": lambda lib, g: lib.batch([g, g]),
    "slice_batch": lambda lib, g: lib.slice_batch(g, g.batch_size - 1),
    "subgraph": lambda _, g: g.subgraph(some_nodes(g)),
    "edge_subgraph": lambda _, g: g.edge_subgraph(some_edges(g), relabel_nodes=False),
    "in_subgraph": lambda _, g: g.in_subgraph(some_nodes(g)),
    "relation": lambda _, g: g[last(g)],
    "reverse": lambda lib, g: lib.reverse(g, copy_edata=True),
    "to_homogeneous": lambda lib, g: (
        lib.to_homogeneous(g, ["h"], ["w"]) if g.num_edges() else g.clone()  # or DGL fails
    ),
    "pickle": lambda _, g: pickle.loads(pickle.dumps(g)),
    "deepcopy": lambda _, g: copy.deepcopy(g),
    "update_all": passed,
    "pull": lambda lib, g: pulled(lib, g) if g.num_nodes(last(g)[2]) else g.clone(),
}


@pytest.mark.parametrize("name", GRAPHS)
@pytest.mark.parametrize("seed", range(4))
def test_chains_of_steps(dgl, name, seed, tmp_path):
    ours, theirs = twins(name, dgl)
    for step in random.Random(f"{name}{seed}").sample(list(STEPS), 6):
        ours, theirs = STEPS[step](mp, ours), STEPS[step](dgl, theirs)
        assert_same_graph(ours, theirs)
        assert_sound(ours)
    mp.save_graphs(tmp_path / "graph.bin", ours)
    (loaded,), _ = mp.load_graphs(tmp_path / "graph.bin")
    assert_same_graph(passed(mp, loaded), passed(dgl, theirs), batch=False)


@pytest.mark.parametrize(
    "add", [mp.AddReverse(True), lambda g: mp.add_reverse_edges(g, None, True, True, True)]
)
def test_added_reverses_sort_the_types_with_their_fields(add):
    """DGL sorts the types too, but leaves the fields where they were."""
    g = CATALOGUE["hetero"](mp)
    assert_same_graph(add(g.edge_type_subgraph(g.etypes[::-1])), add(g))
    assert g["plays"].ntypes == ["user", "game"]
    assert_same_graph(add(g["plays"]), add(g.edge_type_subgraph(["plays"])))


def test_many_pairs_are_found_as_few_are():
    src, dst = torch.randint(300, (2, 40_000))
    g = mp.graph((src, dst))

    def in_halves(query, *ends):
        return [query(*half) for half in zip(*[ids.chunk(2) for ids in ends], strict=True)]

    assert g.edge_ids(src, dst).equal(torch.cat(in_halves(g.edge_ids, src, dst)))
    assert g.has_edges_between(dst, src).equal(torch.cat(in_halves(g.has_edges_between, dst, src)))
    halves = in_halves(lambda u, v: torch.stack(g.edge_ids(u, v, True)), dst, src)
    assert torch.stack(g.edge_ids(dst, src, True)).equal(torch.cat(halves, 1))


def tensors_in(value):
    if isinstance(value, torch.Tensor):
        return [value]
    if isinstance(value, mp.DGLGraph):
        return [field for table in value._tables() for field in table.fields.values()]
    return [tensor for item in value for tensor in tensors_in(item)]


def handed_out(g):
    """Every kind of result that holds ids."""
    nodes = torch.tensor([1, 0], dtype=torch.int32)
    return [
        *[[g.in_edges(v, "all"), g.out_edges(v, "all")] for v in (0, nodes)],
        *[g.adj_tensors(form) for form in ("coo", "csr", "csc")],
        [g.edges("all", "srcdst"), g.edge_ids(2, nodes), g.edge_ids(2, nodes, True)],
        [g.successors(2), g.in_degrees(), g.batch_num_nodes(), mp.bfs_edges_generator(g, 0)],
        [g.subgraph(nodes), g.in_subgraph(0), g.khop_out_subgraph(nodes, 1), g.reorder_graph()],
        [g.to_simple("count", True, copy_edata=True), mp.compact_graphs(g), mp.to_block(g)],
        mp.to_heterogeneous(mp.to_homogeneous(g), g.ntypes, g.etypes),
    ]


def test_editing_results_reaches_no_structure():
    g, fresh = (CATALOGUE["int32"](mp) for _ in range(2))
    results = handed_out(g)
    for tensor in tensors_in(results):
        if not tensor.is_floating_point():
            tensor.fill_(10**6)
    for graph in (g, *results[-3][:2], results[-2][0][0], *results[-2][1:], results[-1]):
        assert_sound(graph)
    torch.testing.assert_close(tensors_in(handed_out(g)), tensors_in(handed_out(fresh)))


@pytest.mark.parametrize("name", ["batched", "hetero_batch"])
def test_no_step_makes_a_cycle(name):
    gc.disable()
    try:
        g, seen = CATALOGUE[name](mp), []
        for step in STEPS.values():
            result = passed(mp, step(mp, g))
            result.update_all(mp.function.copy_e("w", "m"), mp.function.sum("m", "total"))
            seen += map(weakref.ref, [result, result._relations[-1].adjacency, *tensors_in(result)])
        del g, result
        assert not [ref for ref in seen if ref() is not None]
    finally:
        gc.enable()


def test_backward_passes_a_python_reduce_whose_edges_were_all_dropped(g):
    h = g.ndata["h"].requires_grad_()
    g = mp.DropEdge(1)(g)
    g.update_all(mp.function.copy_u("h", "m"), lambda nodes: {"out": nodes.mailbox["m"].sum(1)})
    g.ndata["out"].sum().backward()
    assert h.grad.tolist() == g.ndata["out"].tolist() == [[0, 0]] * 4
