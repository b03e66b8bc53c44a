"""A way to build and to call each layer, for each option, with the graphs that it takes."""

import copy
import importlib
from collections.abc import Callable
from itertools import product
from typing import NamedTuple

import torch
from torch.nn import LayerNorm, Linear, PReLU, ReLU, Sequential, Tanh

YES_NO = (True, False)
ONE_NODE_SET = ("plain", "int32", "batch", "no edges")
WITH_BLOCKS = (*ONE_NODE_SET, "block")
ANY = (*WITH_BLOCKS, "bipartite")
SOME_EDGES = ("plain", "int32", "batch")
PLAIN = ("plain",)
ONLY_COMPARED = ("int32",)  # Tests other than those beside DGL take the cases on "plain".
ALLOW = {"allow_zero_in_degree": True}


def make_graph(library, kind):
    """No edge comes twice or is a loop, and the last destination receives nothing."""
    sources, destinations = {"block": (12, 7), "bipartite": (9, 11)}.get(kind, (10, 10))
    pairs = torch.randperm(sources * (destinations - 1), generator=torch.Generator().manual_seed(3))
    src, dst = pairs[:45] % sources, pairs[:45] // sources
    ends = (src[:0], dst[:0]) if kind == "no edges" else (src[src != dst], dst[src != dst])
    if kind == "block":
        return library.create_block(ends, sources, destinations)
    if kind == "bipartite":
        return library.heterograph({("u", "e", "v"): ends}, {"u": sources, "v": destinations})
    g = library.graph(ends, num_nodes=sources, idtype=torch.int32 if kind == "int32" else None)
    return library.batch([g, library.graph(([0], [2])), g]) if kind == "batch" else g


def leaf(*shape):
    return torch.randn(shape, dtype=torch.float64, requires_grad=True)


def positive(*shape):
    return (torch.rand(shape, dtype=torch.float64) + 0.1).requires_grad_()


def nodes(g, *shape):
    return leaf(g.num_src_nodes(), *shape or [4])


def edges(g, *shape):
    return leaf(g.num_edges(), *shape)


def pair(g, width=4):
    return nodes(g), leaf(g.num_dst_nodes(), width)


def features(g):
    """One tensor, where that says what the destinations have."""
    return pair(g) if len(set(g.ntypes)) > 1 else nodes(g)


def etypes(g):
    return torch.randint(3, (g.num_edges(),))


def ntypes(g):
    return torch.randint(2, (g.num_src_nodes(),))


class Case(NamedTuple):
    name: str
    args: tuple
    inputs: Callable = lambda g: (g, nodes(g))
    graphs: tuple = ONE_NODE_SET
    options: dict | None = None

    def build(self, library):
        """The layer, from the same seed for each library."""
        torch.manual_seed(1)
        args, options = copy.deepcopy((self.args, self.options or {}))
        return getattr(importlib.import_module(f"{library.__name__}.nn"), self.name)(
            *args, **options
        )


def weighted(g):
    return g, nodes(g), positive(g.num_edges())


def with_edges(width, feat=features):
    return lambda g: (g, feat(g), edges(g, width))


def classics():
    for out, norm in product((3, 6), ("both", "left", "right")):
        yield Case("GraphConv", (4, out, norm), graphs=("block", "bipartite"), options=ALLOW)
    for inputs in (lambda g: (g, features(g)), lambda g: (g, pair(g), edges(g, 1))):
        for out, kind in product((3, 6), ("mean", "gcn", "pool", "lstm")):
            yield Case("SAGEConv", (4, out, kind), inputs, ("block", "bipartite"))
        for kind in ("sum", "mean", "max"):
            yield Case("GINConv", (Linear(4, 3), kind, 0.3, True), inputs, ("block", "bipartite"))
    yield Case(
        "GraphConv", (4, 3), lambda g: (g, pair(g), None, edges(g)), ("block", "bipartite"), ALLOW
    )


def diffusions():
    yield Case("SGConv", (4, 3, 2, True, True, LayerNorm(4)), options=ALLOW)
    for out, inputs in product((3, 6), (Case._field_defaults["inputs"], weighted)):
        for k, bias in ((0, True), (1, False), (3, True)):
            yield Case("SGConv", (4, out, k, False, bias), inputs, options=ALLOW)
            yield Case("TAGConv", (4, out, k, bias, PReLU() if bias else None), inputs)
    for out, k in product((3, 6), (1, 2, 3, 5)):
        yield Case("ChebConv", (4, out, k), graphs=("plain", "no edges"))
        yield Case("ChebConv", (4, out, k, None, False), largest_eigenvalues, ("int32", "batch"))
    for drop in (0.0, 0.4):
        yield Case("APPNPConv", (3, 0.2, drop))
        yield Case("APPNPConv", (3, 0.2, drop), weighted)
    yield Case("APPNPConv", (2, 0.2), lambda g: (g, nodes(g, 2, 3)))
    for args in product(("both", "right", "none"), (0.0, 0.5)):
        yield Case("EdgeWeightNorm", args, lambda g: (g, positive(g.num_edges())), ANY)


def largest_eigenvalues(g):
    return g, nodes(g), [1.25, 2.0, 1.5][: g.batch_size]


def molecular():
    def deep(hidden):
        return Sequential(Linear(2, hidden), ReLU(), Linear(hidden, 12, bias=hidden > 3))

    functions = (Linear(2, 12), deep(3), deep(5), deep(64), Sequential(Linear(2, 12), Tanh()))
    for function, kind in product(functions, ("sum", "mean", "max")):
        yield Case("NNConv", (4, 3, function, kind), with_edges(2, nodes), ("plain", "bipartite"))
    yield Case("NNConv", (4, 4, Linear(2, 16), "sum", True, False), with_edges(2), ANY)
    yield Case("NNConv", ((4, 6), 3, deep(5), "mean", True), with_edges(2, lambda g: pair(g, 6)))
    yield Case("CFConv", (4, 2, 5, 3), with_edges(2), ANY)
    yield Case("CFConv", (4, 2, 5, 3), with_edges(2, nodes), ("bipartite",))
    filters = torch.tensor([[0.5, 0.9], [0.2, 0.6], [1.0, 4.0]]).unbind()
    yield Case("AtomicConv", filters, atoms)
    yield Case("AtomicConv", (*filters, torch.tensor([1.0, 3.0, 2.0])), atoms)
    for learned in YES_NO:
        yield Case(
            "GINEConv", (Linear(4, 3) if learned else None, 0.3, learned), with_edges(4), ANY
        )
    for width, norm, residual in product((4, 2), YES_NO, YES_NO):
        args = (4, width, 4, 0.3, norm, residual, torch.tanh if norm else None)
        yield Case("GatedGCNConv", args, with_edges(width))
    yield Case("GatedGCNConv", (4, 4, 3), with_edges(4))
    yield Case("EGNNConv", (4, 5, 3), lambda g: (g, nodes(g), nodes(g, 3)))
    yield Case("EGNNConv", (4, 5, 3, 2), lambda g: (g, nodes(g), nodes(g, 2), edges(g, 2)))
    for norm in YES_NO:
        yield Case("EdgeConv", (4, 3, norm), lambda g: (g, features(g)), ANY, ALLOW)
    yield Case("EdgeConv", (4, 3), lambda g: (g, nodes(g, 2, 4)), options=ALLOW)


def atoms(g):
    return g, torch.randint(5, (g.num_nodes(), 1)).double(), positive(g.num_edges(), 1)


def by_type():
    regularizers = ((None, None), ("basis", 1), ("basis", 5), ("bdd", 2))
    for regularizer in regularizers:
        yield Case("TypedLinear", (4, 6, 3, *regularizer), typed_rows, ("plain", "no edges"))
        for inputs in (relational(None), relational(1)):
            yield Case("RelGraphConv", (4, 6, 3, *regularizer), inputs, WITH_BLOCKS)
        yield Case("RelGraphConv", (4, 6, 3, *regularizer), relational(6), ("block",))
    yield Case(
        "RelGraphConv", (4, 3, 3, "basis", None, True, PReLU(), True, 0.3, True), relational(1)
    )
    yield Case("RelGraphConv", (4, 3, 5, None, None, False, None, False), relational(1), ANY)
    for head_size, norm in ((2, False), (3, True)):
        args = (4, head_size, 2, 2, 3, 0.3, norm)
        yield Case("HGTConv", args, lambda g: (g, nodes(g), ntypes(g), etypes(g)), WITH_BLOCKS)
    yield Case("GatedGraphConv", (4, 4, 2, 1))
    for bias, dtype in ((True, torch.int64), (False, torch.float32)):
        args = (4, 6, 2, 4, bias)
        inputs = lambda g, dtype=dtype: (g, nodes(g), etypes(g).to(dtype))  # noqa: E731
        yield Case("GatedGraphConv", args, inputs, ("plain", "int32", "batch"))


def typed_rows(g):
    return edges(g, 4), etypes(g)


def relational(norm_width):
    return lambda g: (g, nodes(g), etypes(g), norm_width and edges(g, norm_width))


def readouts():
    yield Case("Set2Set", (4, 3, 2))
    yield Case("WeightAndSum", (4,))
    yield Case("SortPooling", (2,))
    yield Case("SortPooling", (5,))
    yield Case("GlobalAttentionPooling", (Linear(4, 1),))
    yield Case(
        "GlobalAttentionPooling", (Linear(4, 1), Linear(4, 3)), lambda g: (g, nodes(g), True)
    )
    for args in ((), ("max",), ("lstm", 4, 3)):
        yield Case("JumpingKnowledge", args, lambda g: ([nodes(g) for _ in range(3)],), ("plain",))


def attentions():
    for learned, shape in ((True, (4,)), (False, (2, 3))):
        inputs = lambda g, shape=shape: (g, nodes(g, *shape))  # noqa: E731
        yield Case("AGNNConv", (0.7, learned), inputs, WITH_BLOCKS, ALLOW)
    yield Case("AGNNConv", (), lambda g: (g, pair(g)), ("bipartite",), ALLOW)
    two_widths = lambda g: (g, pair(g, 5), edges(g, 2), True)  # noqa: E731
    yield Case("EdgeGATConv", ((4, 5), 2, 3, 2), two_widths, ("bipartite",), ALLOW)
    for residual in YES_NO:
        args = (4, 2, 2, 2, 0.2, 0.3, 0.1, residual, torch.tanh, True, residual)
        yield Case("EdgeGATConv", args, with_edges(2), ANY)
    for args in ((4, 2, 3, 5, 2), (4, 2, 3, 5, 1, "isab", 3, 0.2)):
        yield Case("SetTransformerEncoder", args)
    yield Case("SetTransformerDecoder", (4, 2, 3, 5, 1, 2, 0.2))


def mixtures():
    for kind, out in (("max", 3), ("mean", 4), ("sum", 3)):
        yield Case("GMMConv", (4, out, 2, 3, kind, kind != "max"), with_edges(2), ANY, ALLOW)
    aggregators = ["mean", "max", "min", "sum", "var", "std", "moment4"]
    scalers = ["identity", "amplification", "attenuation"]
    yield Case("PNAConv", (4, 6, aggregators[:2], scalers[1:], 1.5), graphs=SOME_EDGES)
    args = (4, 4, aggregators, scalers, 1.5, 0.2, 2, 3)
    yield Case("PNAConv", args, with_edges(3, nodes), SOME_EDGES)
    args = (4, 4, ["dir1-av", "dir3-dx", "dir2-av", "max"], scalers[:2], 1.5, 0.0, 2, 2)
    yield Case("DGNConv", args, lambda g: (g, nodes(g), edges(g, 2), nodes(g, 3)), SOME_EDGES)


def unrolled():
    initial = lambda g: (g, nodes(g), nodes(g))  # noqa: E731
    yield Case("GCN2Conv", (4, 3, 0.2, 0.5, False, True, False, torch.tanh), initial)
    yield Case("GCN2Conv", (4, 2), lambda g: (*initial(g), weighted(g)[2]), options=ALLOW)
    for before, after, norm in ((0, 2, "layer"), (2, 0, "none"), (0, 0, "none"), (3, 2, "batch")):
        yield Case("TWIRLSConv", (4, 3, 5, 3, before, after, norm, before < 3, 0.3, 0.8))
    for precond, cut in ((False, 1.5), (True, -1)):
        args = (4, 3, 5, 4, 1, 1, "none", precond, 0, 0.7, True, 0.4, cut, 0.8, True, True)
        yield Case("TWIRLSConv", (*args, 0.1, 0.2, 0.1))


def matrix(g):
    """Dense weights, with a row for each destination."""
    src, dst = g.edges()
    weights = torch.zeros(g.num_dst_nodes(), g.num_src_nodes(), dtype=torch.float64)
    return weights.index_put_((dst, src), positive(len(src)).detach()).requires_grad_()


def looped(make):
    return lambda g: make(g.add_self_loop())


def with_pairs(width, mask):
    """Two padded graphs of three nodes, features for their pairs, and a mask that hides some."""
    return lambda g: (leaf(2, 3, 4), leaf(2, 3, 3, width), mask(torch.ones(2, 3, 3).triu(1)))


def triples(g):
    return edges(g, 4), edges(g, 4), etypes(g)


def dense():
    for out, norm in ((3, "both"), (6, "right"), (3, "none")):
        args = (4, out, norm, out == 3, torch.tanh)
        yield Case("DenseGraphConv", args, lambda g: (matrix(g), nodes(g)), ("plain", "bipartite"))
    args = (4, 3, 0.2, True, LayerNorm(3), torch.tanh)
    yield Case("DenseSAGEConv", args, lambda g: (matrix(g), features(g)), ("plain", "bipartite"))
    for k in (1, 4):
        yield Case("DenseChebConv", (4, 3, k), lambda g: (matrix(g), nodes(g), 1.7), PLAIN)
    yield Case("BiasedMHA", (4, 2, False, "mul"), with_pairs(2, lambda mask: None), PLAIN)
    yield Case("BiasedMHA", (4, 2), with_pairs(2, torch.Tensor.bool), PLAIN)
    for first in YES_NO:
        yield Case("GraphormerLayer", (4, 5, 2, "add", first), with_pairs(2, abs), PLAIN)
    yield Case("EGTLayer", (4, 3, 2, 0, 0, 0, Tanh(), False), with_pairs(3, lambda m: None), PLAIN)
    yield Case("EGTLayer", (4, 3, 2, 1, 0.2), with_pairs(3, lambda mask: -1e9 * mask), PLAIN)
    yield Case("PathEncoder", (2, 4, 3), lambda g: (counts(2, 3, 3), leaf(2, 3, 3, 2, 4)), PLAIN)
    yield Case("SpatialEncoder3d", (4, 2), lambda g: (leaf(2, 3, 3),), PLAIN)
    yield Case("SpatialEncoder3d", (4, 2, 5), lambda g: (leaf(2, 3, 3), counts(2, 3)), PLAIN)


def counts(*shape):
    return torch.randint(-1, 5, shape)


def links():
    for args in (("dot",), ("cos", 4, 2), ("ele", 4, 2, True), ("cat", 4, 2)):
        yield Case("EdgePredictor", args, lambda g: triples(g)[:2], PLAIN)
    yield Case(
        "TransE", (3, 4), lambda g: (leaf(5, 1, 4), leaf(2, 4), etypes(g)[:5, None]), ONLY_COMPARED
    )
    for p in (1, 2):
        yield Case("TransE", (3, 4, p), triples, PLAIN)
        yield Case("TransR", (3, 2, 4, p), triples, PLAIN)


def on_looped_graphs():
    yield Case("EGATConv", (4, 2, 3, 5, 2), looped(with_edges(2)), SOME_EDGES)
    everything = looped(lambda g: (g, pair(g, 5), edges(g, 2), edges(g), True))
    yield Case("EGATConv", ((4, 5), 2, 3, 5, 2), everything, PLAIN)
    args = (4, 0.3, 0.8, 3, 2, 0.4, -1, 1, True)
    yield Case("TWIRLSUnfoldingAndAttention", args, looped(lambda g: (g, nodes(g))), PLAIN)


def tables():
    yield Case("WeightBasis", ((4, 3), 2, 5), lambda g: (), ONLY_COMPARED)
    yield Case("DegreeEncoder", (3, 4), lambda g: (counts(2, 4, 3),), ONLY_COMPARED)
    yield Case("DegreeEncoder", (3, 4, "in"), lambda g: (counts(4, 3),), ONLY_COMPARED)
    yield Case("SpatialEncoder", (3, 2), lambda g: (counts(2, 3, 3),), ONLY_COMPARED)


CASES = [*classics(), *diffusions(), *molecular(), *by_type(), *readouts()]
CASES += [*attentions(), *mixtures(), *unrolled()]
"""Layers that compute row by row, and whose inputs can be made for any graph."""

ALL_CASES = [*CASES, *dense(), *links(), *on_looped_graphs(), *tables()]


def name_of(value):
    return value.name if isinstance(value, Case) else None
