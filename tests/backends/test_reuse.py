"""Large results reuse freed pages, and behave as any tensor does."""

import multiprocessing
import pickle
import resource
from functools import partial

import _mpkernels as native
import pytest
import torch
from torch.utils.checkpoint import (
    CheckpointPolicy,
    checkpoint,
    create_selective_checkpoint_contexts,
)

import mpkernels
from mpkernels import ops
from mpkernels._backends.cpu import memory

ROWS, WIDTH = 4096, 1025


@pytest.fixture
def copied():
    """Makes a result of over 16 MiB that is filled with a number."""
    mpkernels.empty_cache()
    g = mpkernels.graph((torch.arange(ROWS), torch.arange(ROWS)))
    return lambda number: ops.copy_u_sum(g, torch.as_tensor(number).expand(ROWS, WIDTH))


def test_freed_pages_serve_the_next_result_until_the_cache_is_emptied(copied):
    address = copied(1.0).data_ptr()
    assert memory._pool.idle_bytes == 32 << 20
    second = copied(2.0)
    assert (second.data_ptr(), memory._pool.idle_bytes) == (address, 0)
    assert (second == 2).all()
    del second
    mpkernels.empty_cache()
    assert memory._pool.idle_bytes == 0


@pytest.mark.parametrize(
    ("hold", "read"),
    [
        (lambda x: x[5:7], lambda view: view),
        (torch.Tensor.numpy, torch.from_numpy),
        (torch.Tensor.untyped_storage, lambda storage: torch.empty(0).set_(storage)),
        (torch.utils.dlpack.to_dlpack, torch.from_dlpack),
        (torch.Tensor.share_memory_, lambda shared: shared),
        (pickle.dumps, pickle.loads),
    ],
    ids=["view", "numpy", "storage", "dlpack", "shared", "pickle"],
)
def test_pages_that_anything_holds_are_not_reused(copied, hold, read):
    held = hold(copied(1.0))
    copied(2.0)
    assert (read(held) == 1).all()


def test_a_result_is_no_view_and_may_be_edited(copied):
    number = torch.tensor(1.0, requires_grad=True)
    out = copied(number)
    assert out._base is None
    assert out.untyped_storage().nbytes() == out.nbytes
    out.mul_(3)[:2, 0].sum().backward()
    assert number.grad == 6


def test_selective_checkpointing_may_save_a_result(copied):
    def save_all(*_, **__):
        return CheckpointPolicy.MUST_SAVE

    number = torch.tensor(1.0, requires_grad=True)
    contexts = partial(create_selective_checkpoint_contexts, save_all)
    out = checkpoint(
        lambda x: copied(x)[0].square(), number, use_reentrant=False, context_fn=contexts
    )
    out.sum().backward()
    assert number.grad == 2 * WIDTH


@pytest.mark.parametrize("limit", [resource.RLIMIT_AS, resource.RLIMIT_DATA], ids=["-v", "-d"])
@pytest.mark.parametrize("first", ["freed", "made"])
def test_nothing_is_kept_under_a_ulimit(copied, limit, first):
    older, before = [copied(1.0), copied(1.0)], resource.getrlimit(limit)
    older.pop()
    assert memory._pool.idle_bytes
    resource.setrlimit(limit, (2**60, before[1]))
    try:
        if first == "freed":
            older.pop()
        else:
            older.append(copied(1.0))
        assert memory._pool.idle_bytes == 0
        assert (copied(2.0) == 2).all()
        older.clear()
        assert memory._pool.idle_bytes == 0
    finally:
        resource.setrlimit(limit, before)


def test_idle_pages_are_bounded(copied, monkeypatch):
    monkeypatch.setattr(memory, "_pool", native.PagePool(64 << 20))
    results = [copied(1.0) for _ in range(4)]
    del results
    assert memory._pool.idle_bytes == 64 << 20


@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
def test_a_forked_child_writes_to_its_own_copy(copied):
    out = copied(1.0)
    child = multiprocessing.get_context("fork").Process(target=out[0].zero_)
    child.start()
    child.join()
    assert child.exitcode == 0
    assert (out == 1).all()
