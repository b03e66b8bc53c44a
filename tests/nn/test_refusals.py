"""Arguments that once crashed a layer, hung it, or gave a wrong answer or another error."""

import math

import numpy as np
import pytest
import torch
from torch import ones

import mpkernels as mp
from mpkernels import DGLError, nn
from tests.fuzz.strategies import freed, little_memory

HETERO = {("a", "e", "b"): ([0], [1]), ("b", "f", "a"): ([1], [0])}


def cached_on_another_graph(g):
    layer = nn.SGConv(4, 2, cached=True)
    layer(g, ones(3, 4))
    layer(mp.batch([g, g]), ones(6, 4))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        # With three nodes and three edges, these broadcast along the rows.
        (lambda g: nn.GINConv()(g, ones(3), ones(3, 1)), "edge_weight .* has more dimensions"),
        (lambda g: nn.SAGEConv(4, 2, "mean")(g, (ones(3, 3, 4), ones(3, 4))), "rows and width"),
        (lambda g: nn.EdgeConv(4, 2)(g, (ones(3, 4), ones(3, 3, 4))), "rows and width"),
        (lambda g: nn.GatedGCNConv(3, 3, 3)(g, ones(3, 3, 3), ones(3, 3)), "rows and width"),
        (cached_on_another_graph, "cached input needs a row for each of the 6 nodes"),
        (lambda g: nn.GraphConv(4, 2)(g, freed(ones(3, 4), 8)), "storage was resized"),
        (lambda g: nn.GINConv()(mp.heterograph(HETERO), ones(3, 4)), "see HeteroGraphConv"),
        (lambda g: nn.GINConv()(mp.heterograph(HETERO)["e"], ones(1, 4)), "pass a pair"),
        (lambda g: nn.HeteroGraphConv({})(g, ones(3, 4)), "inputs must be a dictionary"),
        (lambda g: nn.HeteroGraphConv({})(mp.to_block(g), {"_N": 0}), "must be a dense tensor"),
        (lambda g: nn.GINConv(torch.nn.Linear(4, 2))(g, ones(3, 5)), "width 4"),
        (lambda g: nn.HeteroLinear({"a": 4}, 2)({"a": ones(3, 5)}), "width 4"),
        (
            lambda g: nn.HeteroEmbedding({"a": 2}, 4)({"a": g.nodes()}),
            "below 2, but run from 0 to 2",
        ),
        (lambda g: nn.JumpingKnowledge("max")([ones(3, 4), ones(3, 1)]), "cannot combine"),
        (lambda g: nn.SortPooling(2)(g, ones(3, 0)), "a column to sort by"),
        (lambda g: nn.ChebConv(4, 2, 2)(g, ones(3, 4), "two"), "lambda_max must be numbers"),
        (lambda g: nn.GatedGraphConv(4, 4, -1, 1), "n_steps must be at least 0"),
        (lambda g: nn.Set2Set(4, -1, 1), "n_iters must be at least 0"),
        (lambda g: nn.GATConv(4, 2.0, 2), "out_feats must be an integer"),
        (lambda g: nn.GATConv(4, 2, 2, attn_drop=math.nan), "attn_drop must be a number from 0"),
        (lambda g: nn.EdgeConv(4, True), "out_feat must be at least 0 .* not True"),
        (lambda g: nn.AtomicConv(*ones(3, 2), [1, 6]), "'features_to_use' must be a dense tensor"),
        (lambda g: nn.TypedLinear(0, 2, 2), "in_size must be at least 1"),
        (lambda g: nn.GatedGraphConv(4, 4, 1, 10**9), "n_etypes=1000000000 would take"),
        (lambda g: nn.HGTConv(1, 1, 10**6, 1, 1), "num_heads=1000000 would take"),
        (lambda g: nn.Set2Set(1, 1, 10**9), "n_layers=1000000000 would take"),
    ],
)
def test_it_is_refused(call, message):
    ring = mp.graph((torch.arange(3), torch.arange(3).roll(1)))
    with little_memory(), pytest.raises(DGLError, match=message):
        call(ring)


def test_a_width_may_be_a_numpy_integer():
    g, x = mp.graph(([0], [1])), ones(2, 4)
    assert nn.TAGConv(4, np.int64(1))(g, x).shape == (2, 1)
    assert nn.Set2Set(np.int64(4), 1, 1)(g, x).shape == (1, 8)
