"""The modules under ``dgl``: which there are, and where their names come from.

DGL spreads a family of names over many files, and programs and pickles name those files. Here
each such module has the whole family.
"""

import sys
from types import ModuleType
from typing import Any

import torch

import mpkernels
from mpkernels import data, dataloading, function, init, nn, ops, transforms
from mpkernels._adjacency.ids import ALL, is_all
from mpkernels._errors import refuse_other_names
from mpkernels._graphs.python_functions import EdgeBatch, NodeBatch
from mpkernels.compat import _graph, _helpers, _pickles
from mpkernels.data import utils
from mpkernels.nn._atomic_conv import RadialPooling
from mpkernels.nn._cf_conv import ShiftedSoftplus

Names = dict[str, Any]

_CONVOLUTIONS = """appnpconv atomicconv cfconv chebconv dotgatconv edgeconv egnnconv gatconv
    gatedgcnconv gatedgraphconv gatv2conv ginconv gineconv graphconv hgtconv nnconv relgraphconv
    sageconv sgconv tagconv"""


def _offered(module: ModuleType) -> Names:
    """What a module of ours offers, apart from other modules."""
    public = getattr(module, "__all__", [name for name in vars(module) if name[0] != "_"])
    names = {name: vars(module).get(name) for name in public}
    return {k: v for k, v in names.items() if v is not None and not isinstance(v, ModuleType)}


def _named(*definitions: Any) -> Names:
    return {definition.__name__: definition for definition in definitions}


def _each(package: str, modules: str, names: Names) -> dict[str, Names]:
    return {f"{package}.{module}": names for module in modules.split()}


def _contents() -> dict[str, Names]:
    """Each module's names. A package stands before its modules."""
    top = _offered(mpkernels) | _named(_graph.DGLGraph) | {"DGLHeteroGraph": _graph.DGLGraph}
    del top["from_dgl"], top["to_dgl"]
    builtins = _offered(function) | _named(
        _helpers.copy_src, _helpers.copy_edge, _helpers.src_mul_edge
    )
    transforming = top | _offered(transforms)
    softmax = _named(ops.edge_softmax)
    layers = _offered(nn) | softmax
    return {
        "dgl": top | {"__version__": "2.1.0"},
        **_each("dgl", "batch convert generators propagate random readout subgraph traversal", top),
        "dgl.heterograph": top | _named(_graph.DGLBlock),
        "dgl.base": top | _named(is_all) | {"ALL": ALL},
        "dgl.init": _offered(init),
        "dgl.udf": _named(EdgeBatch, NodeBatch),
        "dgl.utils": _named(_helpers.expand_as_pair, _helpers.check_eq_shape),
        "dgl.backend": _helpers.BACKEND,
        "dgl.function": builtins,
        "dgl.function.base": builtins,
        "dgl.function.message": builtins
        | _named(_pickles.CopyMessageFunction, _pickles.BinaryMessageFunction),
        "dgl.function.reducer": builtins | _named(_pickles.SimpleReduceFunction),
        "dgl.ops": _offered(ops),
        **_each("dgl.ops", "edge_softmax gather_mm sddmm segment spmm", _offered(ops)),
        "dgl.transforms": transforming,
        **_each("dgl.transforms", "functional module to_block", transforming),
        "dgl.nn": layers,
        "dgl.nn.functional": softmax,
        "dgl.nn.pytorch": layers,
        **_each("dgl.nn.pytorch", "conv glob linear softmax", layers),
        "dgl.nn.pytorch.hetero": layers | _pickles.AGGREGATES,
        "dgl.nn.pytorch.utils": layers | _named(torch.nn.Identity),
        **_each(
            "dgl.nn.pytorch.conv", _CONVOLUTIONS, layers | _named(RadialPooling, ShiftedSoftplus)
        ),
        "dgl.data": _offered(data),
        **_each(
            "dgl.data", "citation_graph dgl_dataset heterophilous_graphs karate tu", _offered(data)
        ),
        "dgl.data.utils": _offered(utils) | _named(_helpers._get_dgl_url),
        "dgl.data.graph_serialize": _offered(utils),
        "dgl.dataloading": _offered(dataloading),
        "dgl.dataloading.dataloader": _offered(dataloading),
        # What DGL's pickles of graphs name.
        "dgl.frame": _offered(init) | _named(_pickles.Frame, _pickles.Column, _pickles.Scheme),
        "dgl.heterograph_index": _named(_pickles.HeteroGraphIndex, _pickles.HeteroPickleStates),
        "dgl._ffi": {},
        "dgl._ffi.base": _named(mpkernels.DGLError),
        "dgl._ffi.object": _named(_pickles._new_object),
    }


class _Refusal:
    """Asked by the import system for each module under ``dgl`` that is not registered."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name.startswith("dgl."):
            # Without the keyword `name`, or `from dgl import x` would replace the message.
            raise ModuleNotFoundError(
                f"{name} is not offered by mpkernels, which stands in for DGL"
            )


def register() -> None:
    """Fills the package ``dgl``, which is being imported, and makes all that lies under it."""
    for path, names in _contents().items():
        module = sys.modules.setdefault(path, ModuleType(path))
        vars(module).update(names, __path__=[], __getattr__=refuse_other_names(path))
        package, _, name = path.rpartition(".")
        if package:  # A function keeps its name: dgl.batch is a module only to `import`.
            vars(sys.modules[package]).setdefault(name, module)
    sys.meta_path.insert(0, _Refusal)
