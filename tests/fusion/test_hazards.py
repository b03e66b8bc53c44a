"""Ways around a recording: torch's own back doors, aliases, checkpoints and long calls."""

import contextlib
import gc
import weakref

import pytest
import torch
import torch.nn.functional as F
from torch.utils.checkpoint import checkpoint

import mpkernels as mp
from mpkernels import ops
from tests.fusion.both import EDGES, NODES, WIDTH, agree, graph, on_edges, reduced


def with_data(m):
    x = torch.empty(0, dtype=m.dtype)
    x.data = m
    return x


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize(
    "use",
    [
        with_data,
        torch.tensor,
        lambda m: torch.as_tensor(data=m, dtype=torch.float32),
        lambda m: torch.ones(1).new_tensor(m),
        lambda m: m.as_subclass(torch.Tensor),
        lambda m: torch.sparse_coo_tensor(torch.arange(EDGES)[None], m).to_dense(),
    ],
)
def test_calls_that_ask_no_subclass_among_their_arguments(use):
    agree(mp.fuse(lambda g, p: use(ops.u_mul_v(g, p.x, p.y))))
    assert "native code" not in agree(on_edges(lambda u, v, p: use(u * v)))


def test_a_batch_norm_in_a_udf_edits_what_the_model_has_read():
    def program(g, p):
        norm = torch.nn.BatchNorm1d(WIDTH).double()
        centred = p.e - norm.running_mean
        return reduced(lambda u, v, p: norm(u), lambda m, *_: m.sum(1))(g, p), centred

    agree(mp.fuse(program))


@pytest.mark.parametrize("reentrant", [False, True])
def test_a_checkpoint_of_a_fused_layer_in_a_fused_model_draws_one_mask(reentrant):
    g, x = graph(), torch.rand(NODES, WIDTH, requires_grad=True)
    layer = mp.fuse(lambda x: ops.copy_e_sum(g, F.dropout(x[g.edges()[0]])))
    total = mp.fuse(lambda x: checkpoint(layer, x, use_reentrant=reentrant))(x).sum()
    total.backward()
    torch.testing.assert_close((x.grad * x).sum(), total)


@pytest.mark.parametrize("alias", [lambda x: x.detach(), lambda x: x.data])
@pytest.mark.parametrize("is_read", [False, True])
def test_a_memory_is_updated_through_an_alias_before_the_backward_pass(alias, is_read):
    def program(g, p):
        memory = p.y * 1

        @mp.fuse
        def model(g):
            x = alias(memory) if is_read else p.y * 1
            return ops.copy_e_sum(g, x[g.edges()[0]] * p.e), memory if is_read else alias(x)

        out, kept = model(g)
        kept.mul_(2)
        return out

    agree(program)


@pytest.mark.parametrize("dtype", [torch.int32, torch.int64])
def test_ids_of_a_look_up_are_edited_between_two_uses(dtype):
    def program(g, p):
        ids, found = g.edata["type"].to(dtype), []
        for _ in range(2):
            out = ops.copy_e_sum(g, p.W[:3][ids] * p.e)
            found += torch.autograd.grad(out.sum(), p.W)
            ids.copy_(ids.roll(1))
        return found

    agree(mp.fuse(program))


def test_a_lazy_layer():
    def program(g, p):
        torch.manual_seed(0)
        return torch.nn.LazyLinear(3, dtype=torch.float64)(ops.u_mul_v(g, p.x, p.y))

    agree(mp.fuse(program))


def test_a_collective_edits_what_was_read():
    def all_reduce(x):
        if torch.overrides.has_torch_function([x]):
            return torch.overrides.handle_torch_function(all_reduce, [x], x)
        x.data.mul_(2)

    def program(g, p):
        rows = p.x[g.edges()[0]]
        all_reduce(p.x)
        return rows

    all_reduce.__module__ = torch.distributed.all_reduce.__module__
    agree(mp.fuse(program))


def test_a_tensor_that_was_read_is_not_swapped_under_its_reader():
    g, x = graph(), torch.ones(NODES, WIDTH)

    @mp.fuse
    def model(g):
        rows = x[g.edges()[0]]
        with contextlib.suppress(RuntimeError):  # torch refuses a tensor with weak references.
            torch.utils.swap_tensors(x, x * 2)
        return rows

    assert model(g).eq(1).all()


@pytest.mark.filterwarnings("ignore")
def test_a_function_is_traced_on_a_deferred_example():
    def program(g, p):
        return torch.jit.trace(lambda x: x.sin(), ops.u_mul_v(g, p.x, p.y))(p.e)

    agree(mp.fuse(program))


def test_a_copy_of_an_edge_softmax_is_edited_after_the_call():
    model = mp.fuse(lambda g, p: ops.edge_softmax(g, p.e.exp()).clone())
    agree(lambda g, p: model(g, p).mul_(2))


def test_a_detached_product_is_edited_after_the_call():
    @mp.fuse
    def model(g, p):
        product = p.e @ p.W
        return ops.copy_e_sum(g, ops.u_add_e(g, p.x, product).sin()), product.detach()

    agree(lambda g, p: (found := model(g, p))[0].sum() + found[1].mul_(2))


@pytest.mark.parametrize("fuse", [mp.fuse, lambda program: program])
def test_a_field_that_was_only_scaled_is_edited_before_the_backward_pass(fuse):
    program = fuse(reduced(lambda u, v, p: (u + p.e * 2).sin()))
    agree(lambda g, p: (program(g, p), p.e.mul_(2)))


def test_training_on_features_from_inference_mode():
    def program(g, p):
        with torch.inference_mode():
            features = p.y * 2
        return ops.copy_e_sum(g, features[g.edges()[0]] * p.e)

    agree(mp.fuse(program))


def test_a_loop_over_batches_inside_one_call_keeps_only_the_last_graphs():
    @mp.fuse
    def epoch():
        seen, x, weight = [], torch.ones(20, 2), torch.ones(2, 2)
        for i in range(150):
            g = mp.rand_graph(20, 10 + i % 2 * i)
            ops.copy_e_sum(g, x[g.edges()[0]] @ weight).sum()
            seen.append(weakref.ref(g._adjacency))
        gc.collect()
        return sum(ref() is not None for ref in seen)

    assert epoch() < 70
