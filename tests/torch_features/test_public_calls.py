"""Every public call gives its eager result inside a compiled function."""

import inspect
import re
import subprocess
import sys
from collections.abc import Mapping

import networkx
import numpy as np
import pytest
import scipy.sparse
import torch
from torch._dynamo.testing import CompileCounter

import mpkernels as mp
from mpkernels._backends import backend_for
from mpkernels._backends.attention import Attention, Inputs
from tests.fuzz import graph_calls
from tests.release.interface import members, public_modules, public_names
from tests.torch_features import public_calls
from tests.torch_features.models import needs_recent_torch
from tests.torch_features.public_calls import CALLS, LARGE

pytestmark = pytest.mark.filterwarnings("ignore")

NO_PART_OF_A_STEP = "compat", "data", "deploy", "distributed", "plugin"
NOT_CALLED = {"BaseTransform", "BuiltinFunction", "DGLError", "DGLGraph", "Sampler"}
NOT_CALLED |= {"explain", "fuse"}
NEED_A_LIBRARY_OR_A_GPU = {
    "from_dgl",
    "to_dgl",
    "from_pyg",
    "to_pyg",
    "pin_memory_",
    "record_stream",
}
UNDER_ANOTHER_NAME = {"load_graphs", "__getitem__"}

SAMPLE = {*LARGE, "dataloading.DataLoader", *sorted(CALLS)[::40]}
CHOSEN = [pytest.param(name, marks=[] if name in SAMPLE else pytest.mark.slow) for name in CALLS]


def leaves(value):
    """A flat list of tensors, and of text for all else."""
    if isinstance(value, mp.DGLGraph):
        tables = [(table.name, table.rows.lengths, dict(table.fields)) for table in value._tables()]
        value = tables, [value.edges(etype=etype) for etype in value.canonical_etypes]
    elif isinstance(value, networkx.Graph):
        value = list(value.nodes(data=True)), list(value.edges(data=True))
    elif isinstance(value, mp.sparse.SparseMatrix):
        value = value.shape, value.coo(), value.val
    elif isinstance(value, Mapping):
        value = list(value.items())
    elif scipy.sparse.issparse(value):
        value = value.toarray()
    if isinstance(value, list | tuple):
        return [f"{len(value)} items", *[leaf for item in value for leaf in leaves(item)]]
    if isinstance(value, torch.Tensor | np.ndarray):
        return [torch.as_tensor(value)]
    return [] if callable(value) else [repr(value)]


def outcome(name, wrap):
    """The result, and the arguments afterwards."""
    torch.manual_seed(0)
    call, arguments = CALLS[name]()
    torch.manual_seed(1), np.random.seed(1), mp.seed(1)
    return leaves([wrap(lambda *args: call(*args))(*arguments), arguments])


def assert_as_in_eager_mode(name, **options):
    got = outcome(name, lambda call: torch.compile(call, backend="eager", **options))
    for ours, expected in zip(got, outcome(name, lambda call: call), strict=True):
        if isinstance(expected, str):
            assert ours == expected
        else:
            torch.testing.assert_close(ours, expected, equal_nan=True)


@pytest.mark.parametrize("name", CHOSEN)
def test_a_compiled_call_gives_its_eager_result(name):
    assert_as_in_eager_mode(name)


@needs_recent_torch
@pytest.mark.parametrize(
    "name", ["RowFeatNormalizer", "block_to_graph", "g.formats", "norm_by_dst", "to_half"]
)
def test_what_reads_no_id_still_traces_whole(name):
    assert_as_in_eager_mode(name, fullgraph=True)


def test_the_table_has_every_public_name():
    def offered(module):
        return {name: value for name, value in public_names(module).items() if callable(value)}

    modules = {module.__name__.partition(".")[2]: module for module in public_modules()}
    public = {
        f"{path}.{name}".lstrip("."): value
        for path, module in modules.items()
        if path.partition(".")[0] not in NO_PART_OF_A_STEP
        for name, value in offered(module).items()
    }
    tested = [public.get(name) or graph_calls.CALLS.get(name) for name in CALLS]
    missing = {name.rpartition(".")[2] for name, value in public.items() if value not in tested}
    text = inspect.getsource(public_calls) + inspect.getsource(graph_calls)
    for name in members(mp.DGLGraph):
        if f"g.{name}" not in CALLS and not re.search(rf"\bg\.{name}\b(?!\")", text):
            missing.add(name)
    assert missing == NOT_CALLED | NEED_A_LIBRARY_OR_A_GPU | UNDER_ANOTHER_NAME


def test_dynamo_never_enters_a_back_end(device):
    """Or it would free a CUDA launch's scratch memory once it had its address."""
    g, x = mp.graph(([0] * 600, [1] * 600)).to(device), torch.rand(2, 1, 4, device=device)
    attend, counter = backend_for(device).attend, CompileCounter()
    arguments = Attention("dot", 1, 0, 0), g._adjacency, Inputs(x, x, x, None, None, None), None
    out, _ = torch.compile(lambda: attend(*arguments), backend=counter)()
    assert counter.frame_count == 0
    torch.testing.assert_close(out[1], x[0])


def test_importing_leaves_dynamo_alone():
    check = "import sys, mpkernels; sys.exit('torch._dynamo' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", check]).returncode == 0
