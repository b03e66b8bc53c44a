"""The same bits for any thread count, from several Python threads, and in a forked child."""

import multiprocessing
from concurrent.futures import ThreadPoolExecutor
from functools import partial

import pytest
import torch

import mpkernels
from mpkernels import ops
from tests.backends.bits import bits, inexact
from tests.ops import cases


@pytest.mark.parametrize(
    ("builtin", "reducer", "shapes"),
    [
        ("copy_u", "sum", [(17,)]),
        ("copy_u", "max", [(5,)]),
        ("copy_u", "max", [(32,)]),
        ("copy_e", "mean", [()]),
        ("u_mul_e", "sum", [(2, 4), (2, 1)]),
        ("u_lshift_e", "sum", [(3,), (3,)]),
        ("e_div_v", "min", [(3,), (1,)]),
        ("u_dot_v", "sum", [(9,), (9,)]),
        ("u_dot_v", None, [(17,), (17,)]),
        ("u_add_v", None, [(3,), (1,)]),
        ("copy_e", "softmax", [(3,)]),
    ],
    ids=str,
)
@pytest.mark.not_emulated
def test_any_thread_count_gives_the_same_bits(device, set_threads, builtin, reducer, shapes):
    first = cases.hubs(100_000, device)
    operands = inexact(first.operands(builtin, shapes))
    results = set()
    for threads in (1, 2, 3, 7):
        set_threads(threads)
        # A new graph, since its edges are sorted on these threads too.
        case = cases.Case(first.src, first.dst, first.num_nodes, device)
        run = partial(case.run, builtin, reducer)
        if reducer == "softmax":
            run = partial(ops.edge_softmax, case.graph)
        results.add(tuple(bits(run, operands)))
    assert len(results) == 1


def test_flushing_denormals_reaches_every_thread(set_threads):
    g, tiny = mpkernels.rand_graph(5000, 200_000), torch.full((5000, 32), 1e-40)
    set_threads(4)
    assert ops.copy_u_sum(g, tiny).view(torch.int32).any()  # which starts the threads
    if not torch.set_flush_denormal(True):
        pytest.skip("this processor cannot flush")
    try:
        flushed = ops.copy_u_sum(g, tiny)
    finally:
        torch.set_flush_denormal(False)
    assert not flushed.view(torch.int32).any()


def attention(g, x):
    return ops.u_mul_e_sum(g, x, ops.edge_softmax(g, ops.u_dot_v(g, x, x))) + ops.copy_u_max(g, x)


@pytest.mark.slow_to_emulate
def test_python_threads_share_a_graph_from_its_first_use(device, set_threads):
    set_threads(2)
    case = cases.hubs(9001, device)
    inputs = [inexact([case.field("u", (9,))]) for _ in range(12)]
    with ThreadPoolExecutor(4) as pool:
        together = list(pool.map(partial(bits, partial(attention, case.graph)), inputs))
    fresh = cases.Case(case.src, case.dst, case.num_nodes, device)
    assert together == [bits(partial(attention, fresh.graph), x) for x in inputs]


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")
@pytest.mark.parametrize("rebuild", [False, True], ids=["inherited graph", "new graph"])
def test_a_forked_child_runs_after_the_parent_used_its_threads(set_threads, rebuild):
    set_threads(2)
    case = cases.hubs(100_000, torch.device("cpu"))
    (x,) = inexact([case.field("u", (9,))])
    expected = attention(case.graph, x)

    def work():
        g = mpkernels.graph((case.src, case.dst)) if rebuild else case.graph
        assert torch.equal(attention(g, x), expected)

    child = multiprocessing.get_context("fork").Process(target=work)
    child.start()
    # The limit only turns a deadlock into a failure.
    child.join(20)
    exit_code = child.exitcode
    child.kill()
    assert exit_code == 0
