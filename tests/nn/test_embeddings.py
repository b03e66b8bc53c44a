"""Embeddings from random walks, and ``NodeEmbedding`` with its optimisers."""

import importlib
import pickle
import uuid
import weakref

import pytest
import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch.testing import assert_close

import mpkernels as mp
from mpkernels import DGLError, nn, optim
from tests.distributed.ranks import launch

RING = [0, 1, 2, 3, 4, 0], [1, 2, 3, 4, 0, 2]
SHOP = {
    ("user", "buys", "item"): ([0, 1, 1, 2], [0, 0, 1, 1]),
    ("item", "sold", "user"): ([0, 0, 1, 1], [0, 1, 1, 2]),
}
PATH = ["buys", "sold"] * 2


def twins(dgl, build):
    """Ours and DGL's from one seed, with contexts that are not zeros."""
    models = []
    for library in (mp, dgl):
        torch.manual_seed(0)
        models.append(model := build(library))
        torch.manual_seed(1)
        torch.nn.init.normal_(model.context_embed.weight, std=30)  # Some scores are clamped.
    assert_close(*(model.state_dict() for model in models))
    return models


def loss_and_gradients(model, *inputs):
    loss = model(*inputs)
    return loss, [grad.to_dense() for grad in torch.autograd.grad(loss, list(model.parameters()))]


@pytest.mark.parametrize("fast", [True, False])
def test_deepwalk(dgl, fast):
    ours, theirs = twins(dgl, lambda lib: lib.nn.DeepWalk(lib.graph(RING), 4, 6, 2, 0, 3, fast))
    walks = ours.sample([0, 3, 3])
    assert walks[:, 0].tolist() == [0, 3, 3]
    assert_close(loss_and_gradients(ours, walks), loss_and_gradients(theirs, walks))
    for model in (ours, theirs):  # With one context for all nodes, any negatives give one loss.
        model.neg_weight, model.context_embed.weight.data[:] = 0.7, torch.arange(4)
    assert_close(ours(walks), theirs(walks))
    assert_close(getattr(ours, "neg_prob", None), getattr(theirs, "neg_prob", None))


@pytest.mark.parametrize(("fast", "noise"), [(True, {0, 1}), (False, {0, 1, 2})])
def test_deepwalk_skips_what_follows_a_dead_end_and_draws_from_the_right_nodes(fast, noise):
    g = mp.graph(([0, 2, 1], [1, 3, 3]))
    long, short = (nn.DeepWalk(g, 4, length, 1, 1, 50, fast) for length in (4, 2))
    long.load_state_dict(short.state_dict())
    loss = long(torch.tensor([[0, 1, -1, -1]]))
    assert_close(loss, short(torch.tensor([[0, 1]])))
    loss.backward()
    assert set(long.context_embed.weight.grad.coalesce().indices()[0].tolist()) == noise


def test_metapath2vec(dgl):
    ours, theirs = twins(dgl, lambda lib: lib.nn.MetaPath2Vec(lib.heterograph(SHOP), PATH, 2, 4))
    assert ours.local_to_global_nid == theirs.local_to_global_nid
    pairs = ours.sample([0, 2])
    assert_close(loss_and_gradients(ours, *pairs), loss_and_gradients(theirs, *pairs))


def test_metapath2vec_pairs_each_node_with_its_whole_window():
    steps = {("a", "ab", "b"): ([0, 1], [0, 1]), ("b", "ba", "a"): ([0], [1])}
    model = nn.MetaPath2Vec(mp.heterograph(steps, {"a": 3, "b": 2}), ["ab", "ba"] * 2, 1)
    u, v, noise = model.sample([0])  # a0 b0 a1 b1, and a dead end
    assert (u.tolist(), v.tolist()) == ([0, 3, 3, 1, 1, 4], [3, 0, 1, 3, 4, 1])
    assert noise.shape == (6, 5)
    assert_close(model.neg_prob, F.normalize(torch.tensor([1, 2, 1, 1, 2]) ** 0.75, p=1, dim=0))


def table_and_optimizer(library, name, **options):
    torch.manual_seed(0)
    table = library.nn.NodeEmbedding(6, 3, str(uuid.uuid4()), torch.nn.init.normal_)
    optimizers = importlib.import_module(f"{library.__name__}.optim")
    return table, getattr(optimizers, name)([table], 0.1, **options)


def train(table, optimizer, *batches):
    for lookups in batches:
        loss = sum(table(torch.tensor(ids)).exp().sum() * len(ids) for ids in lookups)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()


BATCHES = [[0, 2, 2]], [[2, 4], [4, 0, 4]], [[5], [2]]


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("SparseAdagrad", {"eps": 0.1}),
        ("SparseAdam", {"betas": (0.8, 0.9), "eps": 0.1}),
        ("SparseAdam", {"dtype": torch.float16}),
    ],
)
def test_optimizers_step_and_resume_as_dgls(dgl, name, options):
    (ours, our_optimizer), (theirs, their_optimizer) = (
        table_and_optimizer(library, name, **options) for library in (mp, dgl)
    )
    train(ours, our_optimizer, *BATCHES)
    train(theirs, their_optimizer, *BATCHES)
    assert_close((ours.weight, ours.optm_state), (theirs.weight, theirs.optm_state))
    assert our_optimizer.param_groups == their_optimizer.param_groups

    resumed = nn.NodeEmbedding(6, 3, theirs.name)
    resumed.all_set_embedding(theirs.all_get_embedding())
    optimizer = getattr(optim, name)([resumed], 5.0)
    optimizer.load_state_dict(their_optimizer.state_dict())
    for pair in ((resumed, optimizer), (theirs, their_optimizer)):
        train(*pair, BATCHES[1])
    assert_close(resumed.weight, theirs.weight)


def test_only_gradients_since_zero_grad_count():
    table, optimizer = table_and_optimizer(mp, "SparseAdam")
    before = table.weight.clone()
    table([0]).sum().backward()
    optimizer.zero_grad()
    table([1])
    table(torch.tensor([[2], [3]])).sum().backward()
    assert [grad.is_sparse for _, grad in table.trace] == [True]
    optimizer.step()
    assert (table.weight != before).any(1).tolist() == [False, False, True, True, False, False]
    assert pickle.loads(pickle.dumps(table))([2]).equal(table.weight[2:3])


def train_a_part(_):
    torch.manual_seed(rank := dist.get_rank())
    table = nn.NodeEmbedding(6, 3, "table", torch.nn.init.normal_)
    train(table, optim.SparseAdam([table], 0.1), *([batch[rank]] for batch in BATCHES[1:]))
    return table.all_get_embedding()


@pytest.mark.slow
def test_processes_share_one_table(tmp_path):
    table, optimizer = table_and_optimizer(mp, "SparseAdam")
    train(table, optimizer, *BATCHES[1:])
    assert_close(launch(train_a_part, 2, tmp_path), [table.weight] * 2)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: nn.DeepWalk(mp.heterograph(SHOP)), "needs a homogeneous graph"),
        (lambda t: nn.DeepWalk(mp.graph(RING), walk_length=5), "walk_length must be at least 6"),
        (lambda t: nn.DeepWalk(mp.graph(RING))(torch.full((1, 40), 5)), "below 5, but found 5"),
        (lambda t: nn.MetaPath2Vec(mp.heterograph(SHOP), ["buys"] * 2, 1), "metapath breaks"),
        (lambda t: nn.MetaPath2Vec(mp.heterograph(SHOP), PATH, 6), "a walk has 5 nodes"),
        (lambda t: nn.NodeEmbedding(2, 2, "t", lambda x: None), "result of init_func must be"),
        (lambda t: nn.NodeEmbedding(2, 2, "t", partition=object()), "partition is not offered"),
        (lambda t: t([2]), "node_ids .* below 2, but found 2"),
        (lambda t: t.all_set_embedding(torch.ones(2)), r"values must be \[2, 2\]"),
        (lambda t: optim.SparseAdam([t.weight], 0.1), "use torch.optim"),
        (lambda t: optim.SparseAdam([t, pickle.loads(pickle.dumps(t))], 0.1), "name of its own"),
        (lambda t: optim.SparseAdam([t], 0.1, (0.9, 1)), "betas must be two numbers"),
        (lambda t: optim.SparseAdagrad([t], -1), "lr must be at least 0"),
        (lambda t: optim.SparseAdagrad([t], 1).load_state_dict({}), "not the state_dict of a"),
    ],
)
def test_bad_arguments(call, message):
    with pytest.raises(DGLError, match=message):
        call(nn.NodeEmbedding(2, 2, "table"))


def test_a_table_with_gradients_is_freed_with_its_last_name():
    table = nn.NodeEmbedding(3, 2, "freed")
    table(torch.tensor([1])).sum().backward()
    assert len(table.trace) == 1
    reference = weakref.ref(table)
    del table
    assert reference() is None
