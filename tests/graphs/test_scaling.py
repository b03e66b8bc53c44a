"""Work on a part costs by the part. Lines that run stand in for time, since they never vary."""

import sys

import pytest
import torch

import mpkernels as mp
import mpkernels.function as fn

SUM = fn.copy_u("h", "m"), fn.sum("m", "out")


def lines_run(function, *args):
    count, before = 0, sys.gettrace()

    def trace(frame, event, argument):
        nonlocal count
        count += 1
        return trace

    sys.settrace(trace)
    try:
        function(*args)
    finally:
        sys.settrace(before)
    return count


def many_types(count):
    """A node type for every two relations, of which one has self-loops."""
    edges = {}
    for i in range(count // 2):
        edges[f"n{i}", f"within{i}", f"n{i}"] = [0, 1, 2, 2], [1, 2, 0, 2]
        edges[f"n{i}", f"next{i}", f"n{(i + 1) % (count // 2)}"] = [0, 1, 2, 2], [1, 2, 0, 2]
    g = mp.heterograph(edges)
    g.ndata["h"] = {ntype: torch.ones(3, 2) for ntype in g.ntypes}
    g.edata["w"] = {etype: torch.ones(4, 1) for etype in g.canonical_etypes}
    return g


def each(names, call):
    return lambda g: [call(g, name) for name in getattr(g, names)]


ON_ALL_TYPES = {
    "edge names": each("etypes", lambda g, t: (g.num_edges(t), g.edges[t].data, g[t])),
    "edge triples": each("canonical_etypes", lambda g, t: (g.get_etype_id(t), g[t])),
    "node names": each("ntypes", lambda g, t: (g.get_ntype_id(t), g.dstnodes[t].data)),
    "remove_edges": each("etypes", lambda g, t: g.remove_edges([0], t)),
    "update_all by type": each("etypes", lambda g, t: g.update_all(*SUM, etype=t)),
    "update_all": lambda g: g.update_all(*SUM),
    "multi_update_all": lambda g: g.multi_update_all(dict.fromkeys(g.etypes, SUM), "sum"),
    "edge_softmax": lambda g: mp.ops.edge_softmax(g, g.edata["w"]),
    "HeteroGraphConv": lambda g: mp.nn.HeteroGraphConv({t: mp.nn.GINConv() for t in g.etypes})(
        g, g.ndata["h"]
    ),
    "DropEdge": mp.DropEdge(),
    "DropNode": mp.DropNode(),
    "AddSelfLoop": mp.AddSelfLoop(new_etypes=True),
    "AddReverse": mp.AddReverse(),
    "ToSimple": mp.ToSimple(),
    "batch": lambda g: mp.unbatch(mp.batch([g, g])),
    "merging": lambda g: mp.to_heterogeneous(mp.to_homogeneous(g), g.ntypes, g.etypes),
    "type subgraphs": lambda g: (g.edge_type_subgraph(g.etypes), g.node_type_subgraph(g.ntypes)),
    "subgraph": lambda g: g.subgraph({ntype: [0, 1] for ntype in g.ntypes}),
    "sampling": lambda g: mp.dataloading.NeighborSampler([2]).sample(
        g, {ntype: torch.tensor([0]) for ntype in g.ntypes}
    ),
}


@pytest.mark.parametrize("work", ON_ALL_TYPES.values(), ids=ON_ALL_TYPES)
def test_work_on_all_types_grows_with_their_number(work):
    work(many_types(4))  # imports and plans
    few, many = (lines_run(work, many_types(count)) for count in (20, 120))
    assert many < 6.6 * few


def test_a_member_costs_the_same_anywhere_in_a_batch():
    class Counted(int):
        additions = 0

        def __radd__(self, other):
            Counted.additions += 1
            return other + int(self)

    g = mp.batch([mp.graph(([0], [1]))] * 100)
    for table in g._tables():
        table.rows.lengths = list(map(Counted, table.rows.lengths))
    members = [mp.slice_batch(g, gid) for gid in range(100)]
    assert [member.num_edges() for member in members] == [1] * 100
    assert Counted.additions <= 200
