import pytest
import torch

import mpkernels as mp
from mpkernels import DGLError
from mpkernels.dataloading.negative_sampler import GlobalUniform, Uniform
from mpkernels.sampling import global_uniform_negative_sampling as negatives
from tests.sampling.cases import BUYS, assert_distributed_as, hetero, homogeneous


def free_pairs(g, etype, with_loops):
    src, _, dst = g.to_canonical_etype(etype)
    free = torch.ones(g.num_nodes(src), g.num_nodes(dst))
    free[g.edges(etype=etype)] = 0
    return free if with_loops or src != dst else free.fill_diagonal_(0)


@pytest.mark.parametrize("exclude_self_loops", [False, True])
@pytest.mark.parametrize(("make", "etype"), [(homogeneous, None), (hetero, "buys")])
def test_every_free_pair_is_as_likely(make, etype, exclude_self_loops):
    g = make(mp)
    free = free_pairs(g, etype, not exclude_self_loops)
    src, dst = negatives(g, 20_000, exclude_self_loops, True, etype)
    assert len(src) == 20_000
    assert_distributed_as(src * free.shape[1] + dst, free.flatten())

    src, dst = g.global_uniform_negative_sampling(1000, exclude_self_loops, etype=etype)
    assert sorted(torch.stack([src, dst], 1).tolist()) == free.nonzero().tolist()


@pytest.mark.parametrize("replace", [False, True])
def test_a_graph_without_free_pairs_gives_none(replace):
    for g in mp.graph(([0, 1], [1, 0])), mp.graph(([], [])):
        assert [ids.tolist() for ids in negatives(g, 5, replace=replace)] == [[], []]


def test_pairs_may_outnumber_32_bits():
    g = mp.graph(([0], [1]), num_nodes=100_000, idtype=torch.int32)
    src, dst = negatives(g, 1000)
    assert src.dtype == dst.dtype == torch.int32
    assert src.min() >= 0 and 90_000 < src.max() < 100_000


def test_uniform_keeps_the_sources_and_draws_any_destination():
    g = hetero(mp)
    ((etype, (src, dst)),) = Uniform(3000)(g, {"buys": torch.tensor([4, 0])}).items()
    assert etype == BUYS
    assert src.equal(g.find_edges([4, 0], "buys")[0].repeat_interleave(3000))
    assert_distributed_as(dst, [1] * 5)


@pytest.mark.parametrize("name", ["Uniform", "PerSourceUniform", "GlobalUniform"])
def test_samplers_give_the_shapes_that_dgls_do(dgl, name):
    def shapes(lib):
        sampler, ids = getattr(lib.dataloading.negative_sampler, name)(2), torch.arange(2).int()
        by_type = sampler(hetero(lib, torch.int32), {"follows": ids})
        found = {None: sampler(homogeneous(lib, torch.int32), ids), **by_type}
        return {key: [(x.shape, x.dtype) for x in pair] for key, pair in found.items()}

    assert shapes(mp) == shapes(dgl)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: negatives(homogeneous(mp), -1), "got -1"),
        (lambda: negatives(hetero(mp), 1), "edge type must be"),
        (lambda: Uniform(-1), "k must not be negative"),
        (lambda: GlobalUniform(1)(homogeneous(mp), [60]), "found 60"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(DGLError, match=message):
        call()
