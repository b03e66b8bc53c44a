"""Writes ``stored/``: the interface of the release, and files as its users have them.

Only the release may run this, or the tests would pin today's package to itself. With RELEASE a
checkout of commit 1dfa6a6 that has been built, run this from the root of the repository:

    PYTHONPATH=RELEASE:. RELEASE/.venv/bin/python -P -m tests.release.write
"""

import inspect
import io
import pickle
import pkgutil
import sys
import textwrap
import zipfile
from collections import defaultdict
from pathlib import Path

import torch

import mpkernels
from tests.release import cases
from tests.release.interface import line, members, public_modules, public_names

STORED = Path(__file__).with_name("stored")

PRIVATE = """
    function: _Message _Reduce
    nn._atomic_conv: RadialPooling
    nn._cf_conv: ShiftedSoftplus
    _graphs.fields: Scheme
    _graphs.lazy: Pending _LazyFields
    _graphs.storage: FieldView MissingField Table
    _graphs.views: EdgeView NodeView Selection _EdgeFieldsByType _NodeFieldsByType _Rows
    _graphs.passing.python_functions: EdgeBatch NodeBatch _Mailbox
    _adjacency.adjacency: Adjacency Csr
    _adjacency.ids: is_all
    _adjacency.partition: Partition
    compat._helpers: _get_dgl_url asnumpy check_eq_shape copy_edge copy_src expand_as_pair
    compat._helpers: generate_mask_tensor src_mul_edge tensor
    compat._pickles: _agg_func
    dataloading._graph_loader: _collate
    dataloading._loader: _Minibatches _unchanged
    dataloading._steps: Indices Ranks Steps
    distributed._block: PartBlock
    distributed._halo: Halo
    distributed._ranks: Ranks
"""
"""What public objects hold or give, and what has a public name only under ``dgl``."""

CACHES = """
    _adjacency.concat: Concatenation
    _backends.cpu.walk: _Tour _plan_tour
    _graphs.neighbours: _has_parallel_edges _sorted_pairs
    _graphs.passing.python_functions: _buckets
    _graphs.structure.negative_sampling: _before_edges _before_edges_and_loops
    nn._checks: _first_without_in_edges
    nn._typed_edges: TypedEdges split_by_type
    ops._derivatives: _divisors _without_edges
    ops._matmul: ByType
    sampling._walks: _sorted_predecessors
"""
"""An adjacency's caches, which a pickled loader with workers drags along and never reads."""

ONLY_UNDER_DGL = """
    ALL DGLGraph __version__ backend.asnumpy backend.backend_name backend.tensor base.is_all
    data.utils._get_dgl_url data.utils.generate_mask_tensor function.copy_edge function.copy_src
    function.src_mul_edge nn.pytorch.conv.atomicconv.RadialPooling
    nn.pytorch.conv.cfconv.ShiftedSoftplus utils.check_eq_shape utils.expand_as_pair
"""
"""The other names under ``dgl`` are those of mpkernels or of torch, or serve to read pickles."""


def write_lines(name, lines):
    (STORED / name).write_text("".join(f"{text}\n" for text in lines))


def wrapped(heading, words):
    """A heading with its words. Where they need several lines, each has the heading."""
    rows = textwrap.wrap(" ".join(words), 98 - len(heading), break_long_words=False)
    return [f"{heading}: {row}" for row in rows] or [f"{heading}:"]


def public_values():
    """Each public path with its value. A class is followed by its members."""
    for module in public_modules():
        if module is not mpkernels:
            yield module.__name__, module
        for name, value in public_names(module).items():
            if not inspect.ismodule(value):
                yield f"{module.__name__}.{name}", value
            for member in members(value) if inspect.isclass(value) else []:
                yield f"{module.__name__}.{name}.{member}", getattr(value, member)


def write_interface():
    views = ["g.nodes", "g.srcnodes", "g.dstnodes", "g.edges", "g.ndata.update", "g.edata.update"]
    paths = [path for path, _ in public_values() if path != "mpkernels.distributed.Part"]
    write_lines("interface.txt", map(line, [*paths, *views]))  # Only load_part can make a Part.
    ops = [name for name in torch._C._dispatch_get_all_op_names() if name.startswith("mpkernels::")]
    write_lines("ops.txt", [torch._C._get_schema(name, "") for name in sorted(ops)])


def write_dgl_names():
    """``*module`` stands for all the names of that module, which many share."""
    mpkernels.compat.install()
    modules, rows = {}, []
    for path in sorted(name for name in sys.modules if name.partition(".")[0] == "dgl"):
        values = vars(sys.modules[path]).items()
        names = {k for k, value in values if not (k.startswith("__") or inspect.ismodule(value))}
        names.discard("_register")  # what fills the package
        subsets = [other for other in modules if modules[other] and modules[other] <= names]
        largest = sorted(subsets, key=lambda other: -len(modules[other]))[:1]
        own = names.difference(*(modules[other] for other in largest))
        rows += wrapped(path, [*(f"*{other}" for other in largest), *sorted(own)])
        modules[path] = names
    write_lines("dgl_names.txt", rows)

    batches = [f"dgl.udf.{cls}" for cls in ("EdgeBatch", "NodeBatch")]
    methods = [f"{cls}.{name}" for cls in batches for name in members(pkgutil.resolve_name(cls))]
    paths = [f"dgl.{name}" for name in ONLY_UNDER_DGL.split()]
    write_lines("dgl_interface.txt", map(line, [*paths, *methods]))


def write_pickled_names():
    """``module -> owner: old=new``: a name in pickles, and its public owner and name."""
    found, seen = defaultdict(list), set()
    values = [(*path.rsplit(".", 1), value) for path, value in public_values() if callable(value)]
    values.sort(key=lambda row: (row[0] not in sys.modules, row[1] != row[2].__name__))
    for owner, name, value in values:
        module, old = value.__module__, value.__qualname__
        cls = old.rpartition(".")[0]
        is_covered = value in seen or (cls and getattr(sys.modules[module], cls) in seen)
        if module.startswith("mpkernels") and "._" in module and not is_covered:
            found[f"{module} -> {owner}"].append(name if old == name else f"{old}={name}")
        seen.add(value)
    for owner, table in {"private": PRIVATE, "cache": CACHES}.items():
        for row in table.split("\n")[1:-1]:
            module, names = f"mpkernels.{row.strip()}".split(": ")
            assert all(pkgutil.resolve_name(f"{module}:{name}") for name in names.split())
            found[f"{module} -> {owner}"] += names.split()
    write_lines(
        "pickled_names.txt", [row for key in sorted(found) for row in wrapped(key, found[key])]
    )


def saved(value):
    file = io.BytesIO()
    torch.save(value, file)
    return file.getvalue()


def exported():
    model, examples = cases.EveryOp(), torch.export.AdditionalInputs()
    graphs = [mpkernels.batch([cases.homogeneous()] * size) for size in (2, 3)]
    inputs = [(g, cases.numbers(g.num_nodes(), 4)) for g in graphs]
    for example in inputs:
        examples.add(example)
    program, file = torch.export.export(model, inputs[0], dynamic_shapes=examples), io.BytesIO()
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)  # torch records the paths of the source files.
    torch.export.save(program, file)
    return file.getvalue(), cases.use_program(model)


def write_files():
    files, results = {}, {}
    for name, case in cases.CASES.items():
        value = case.make()
        files[f"{name}.pt"] = saved(value)
        if name in cases.GRAPHS:
            files[f"{name}.pkl"] = pickle.dumps(case.make())
        if name in cases.LAYERS:
            files[f"{name}.state_dict.pt"] = saved(value.state_dict())
        results[name] = case.use(value)
    files["program.pt2"], results["program"] = exported()
    files["results.pt"] = saved(results)
    with zipfile.ZipFile(STORED / "pickles.zip", "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in files.items():
            archive.writestr(name, content)

    graphs = [cases.homogeneous(), cases.heterogeneous()]
    mpkernels.save_graphs(str(STORED / "graphs.bin"), graphs, {"label": torch.tensor([3, 5])})
    mpkernels.distributed.partition(graphs[0], 2, STORED / "parts", [0, 1, 1, 0, 1])


if __name__ == "__main__":
    assert mpkernels.nn.GraphConv.__module__ == "mpkernels.nn._graph_conv", "run by the release"
    torch.manual_seed(0)
    STORED.mkdir(exist_ok=True)
    write_interface()
    write_pickled_names()
    write_files()
    write_dgl_names()
