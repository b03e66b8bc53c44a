import pytest
import torch

import mpkernels as mp
from mpkernels.sampling.utils import EidExcluder
from tests.sampling.cases import BUYS, contents, hetero, homogeneous


@pytest.mark.parametrize("build", [homogeneous, hetero])
def test_it_drops_what_dgl_drops(dgl, build):
    nodes, excluded = [3, 0, 1], torch.arange(0, 25, 2)
    if build is hetero:
        nodes, excluded = {"item": nodes, "user": nodes}, {BUYS: excluded}

    def run(lib):
        return lib.sampling.utils.EidExcluder(excluded)(build(lib).in_subgraph(nodes))

    assert contents(run(mp)) == contents(run(dgl))


def test_weights_follow_their_edges():
    frontier = homogeneous(mp).in_subgraph([3, 0, 1])
    kept, (weights,) = EidExcluder(range(30))(frontier, [frontier.edata["w"]])
    assert 0 < len(weights) < frontier.num_edges()
    assert weights.equal(kept.edata["w"])
    with pytest.raises(mp.DGLError, match=r"but weights has \[2\]"):
        EidExcluder([0])(frontier, [torch.ones(2)])
