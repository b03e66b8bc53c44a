"""Graphs of many sizes, and the two runtimes of a portable model."""

import pytest
import torch
from torch.utils import _pytree as pytree

import mpkernels as mp
from mpkernels.deploy import Portable

EXAMPLE = [(6, 17), (5, 8)]
OTHERS = [[(9, 40), (0, 0), (4, 3)], [(30, 7)], [(5, 0)], [(1, 1)], [(1, 0)], [(0, 0)]]
"""The nodes and edges of each member."""

RUNTIMES = ["torch", pytest.param("onnx", marks=pytest.mark.slow)]


def batch(members):
    return mp.batch(
        [mp.graph(tuple(torch.randint(n or 1, (2, e))), num_nodes=n) for n, e in members]
    )


def runner(portable, runtime):
    """From the program's inputs to a list of its outputs."""
    if runtime == "torch":
        module = portable.program.module()
        return lambda inputs: pytree.tree_leaves(module(**inputs))
    onnxruntime = pytest.importorskip("onnxruntime")
    pytest.importorskip("onnxscript")
    model = torch.onnx.export(portable.program, optimize=False, verbose=False).model_proto
    session = onnxruntime.InferenceSession(model.SerializeToString())

    def run(inputs):
        outputs = session.run(None, {name: x.numpy() for name, x in inputs.items()})
        return list(map(torch.from_numpy, outputs))

    return run


def assert_portable(model, arguments, runtime="torch", example=EXAMPLE, others=OTHERS, make=batch):
    """``arguments`` makes the model's from a graph."""
    torch.manual_seed(0)
    portable = Portable(model, *arguments(make(example)))
    assert "mpkernels" not in {str(node.target)[:9] for node in portable.program.graph.nodes}
    run = runner(portable, runtime)
    for sizes in others:
        given = arguments(make(sizes))
        expected = pytree.tree_leaves(model(*given))
        found = run(portable.inputs(*given))
        torch.testing.assert_close(found, expected, equal_nan=True, rtol=1e-4, atol=1e-4)
