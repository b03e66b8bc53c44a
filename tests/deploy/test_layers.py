"""Each layer is portable to graphs of other sizes, or is refused. None keeps its example."""

from itertools import product

import pytest
import torch
from torch.utils import _pytree as pytree

import mpkernels as mp
from mpkernels import DGLError
from tests.deploy.running import EXAMPLE, assert_portable, batch
from tests.nn.catalogue import CASES, largest_eigenvalues, name_of
from tests.torch_features.models import needs_recent_torch

pytestmark = [needs_recent_torch, pytest.mark.slow]


def block(members):
    nodes, edges = map(sum, zip(*members, strict=True))
    ends = [torch.randint(max(count, 1), (edges,)) for count in (nodes + 2, nodes)]
    return mp.create_block(tuple(ends), nodes + 2, nodes)


def refusal(case):
    """What the error says, for a case that is not portable."""
    if case.name == "TWIRLSConv":
        return "changes a graph's structure"
    if case.name.startswith("SetTransformer"):
        return "cannot split or join batches"
    if case.name == "SAGEConv" and case.args[2] == "lstm":
        return "once for each in-degree"
    if case.inputs is largest_eigenvalues:  # a list with a number for each member
        return "fixes the size of graph_batch_num_nodes"
    if case.name == "GatedGraphConv" and case.args == (4, 6, 2, 4, False):  # types as floats
        return "depends on the values"
    return None


def single(x):
    """ONNX Runtime lacks many ops in float64."""
    return x.float() if isinstance(x, torch.Tensor) and x.is_floating_point() else x


# ONNX takes seconds for each, so it gets one case of each layer. It has no stable sort, and
# ONNX Runtime's LSTM aborts on no rows.
IN_ONNX = {case.name: case for case in CASES if not refusal(case) and "lstm" not in str(case)}
del IN_ONNX["SortPooling"]


@pytest.mark.parametrize(
    ("case", "runtime"),
    [*product(CASES, ["torch"]), *product(IN_ONNX.values(), ["onnx"])],
    ids=name_of,
)
def test_a_layer_follows_its_graph(case, runtime):
    layer, make = case.build(mp).eval(), block if "block" in case.graphs else batch

    def arguments(g):
        return pytree.tree_map(single, case.inputs(g), is_leaf=lambda x: x is g)

    if getattr(layer, "_cached", False):  # It would keep the first graph's result by design.
        layer.register_forward_pre_hook(lambda layer, _: setattr(layer, "_cached_h", None))
    if not any(isinstance(x, mp.DGLGraph) for x in arguments(make(EXAMPLE))):
        layer = lambda g, *rest, layer=layer: layer(*rest)  # noqa: E731
        arguments = lambda g, rest=arguments: (g, *rest(g))  # noqa: E731
    if cause := refusal(case):
        with pytest.raises(DGLError, match=cause):
            assert_portable(layer, arguments, make=make)
    else:
        assert_portable(layer, arguments, runtime, make=make)
