"""The modules under ``dgl``: which there are, and where their names come from.

DGL spreads a family of names over many files, and programs and pickles name those files. Here
each such module has the whole family.
"""

import sys
from importlib.machinery import ModuleSpec
from importlib.util import module_from_spec
from types import ModuleType
from typing import Any

import torch

import mpkernels
from mpkernels import data, dataloading, function, init, nn, ops, sampling, transforms
from mpkernels._adjacency.ids import ALL, is_all
from mpkernels._errors import DGLError, refuse_other_names
from mpkernels._passing.udf import EdgeBatch, NodeBatch
from mpkernels.compat import _graph, _helpers, _pickles
from mpkernels.data import utils
from mpkernels.nn._atomic_conv import RadialPooling
from mpkernels.nn._cf_conv import ShiftedSoftplus

Names = dict[str, Any]

_FILES = {
    "dgl": "base batch convert generators heterograph propagate random readout subgraph traversal",
    "dgl.data": "citation_graph dgl_dataset graph_serialize heterophilous_graphs karate tu utils",
    "dgl.dataloading": "base dataloader neighbor_sampler",
    "dgl.function": "base message reducer",
    "dgl.nn": "functional pytorch",
    "dgl.nn.pytorch": "conv factory glob hetero linear softmax utils",
    "dgl.nn.pytorch.conv": """appnpconv atomicconv cfconv chebconv dotgatconv edgeconv egnnconv
        gatconv gatedgcnconv gatedgraphconv gatv2conv ginconv gineconv graphconv hgtconv nnconv
        relgraphconv sageconv sgconv tagconv""",
    "dgl.ops": "edge_softmax gather_mm sddmm segment spmm",
    "dgl.sampling": "negative neighbor node2vec_randomwalk pinsage randomwalks",
    "dgl.transforms": "functional module to_block",
}
"""The modules that have all the names of their package."""


def _offered(module: ModuleType) -> Names:
    """What a module of ours offers, apart from other modules."""
    return {k: v for k, v in vars(module).items() if k[0] != "_" and not isinstance(v, ModuleType)}


def _named(*definitions: Any) -> Names:
    return {definition.__name__: definition for definition in definitions}


def _own_names() -> dict[str, Names]:
    """What each module has, apart from what ``_FILES`` gives it."""
    top = _offered(mpkernels) | {"DGLGraph": _graph.DGLGraph, "DGLHeteroGraph": _graph.DGLGraph}
    del top["from_dgl"], top["to_dgl"]
    old_builtins = _named(_helpers.copy_src, _helpers.copy_edge, _helpers.src_mul_edge)
    return {
        "dgl": top | {"ALL": ALL, "__version__": "2.1.0"},
        "dgl.backend": _helpers.BACKEND,
        "dgl.base": _named(is_all),
        "dgl.data": _offered(data) | _offered(utils),
        "dgl.data.utils": _named(_helpers._get_dgl_url, _helpers.generate_mask_tensor),
        "dgl.dataloading": _offered(dataloading),
        "dgl.dataloading.negative_sampler": _offered(dataloading.negative_sampler),
        "dgl.function": _offered(function) | old_builtins,
        "dgl.init": _offered(init),
        "dgl.nn": _offered(nn) | _named(ops.edge_softmax),
        "dgl.nn.pytorch.conv.cfconv": _named(ShiftedSoftplus),
        "dgl.nn.pytorch.utils": _named(torch.nn.Identity),
        "dgl.ops": _offered(ops),
        "dgl.sampling": _offered(sampling),
        "dgl.transforms": top | _offered(transforms),
        "dgl.udf": _named(EdgeBatch, NodeBatch),
        "dgl.utils": _named(_helpers.expand_as_pair, _helpers.check_eq_shape),
        # What pickles name.
        "dgl._ffi": {},
        "dgl._ffi.base": _named(mpkernels.DGLError),
        "dgl._ffi.object": _named(_pickles._new_object),
        "dgl.frame": _offered(init) | _named(_pickles.Frame, _pickles.Column, _pickles.Scheme),
        "dgl.function.message": _named(
            _pickles.CopyMessageFunction, _pickles.BinaryMessageFunction
        ),
        "dgl.function.reducer": _named(_pickles.SimpleReduceFunction),
        "dgl.heterograph": _named(_graph.DGLBlock),
        "dgl.heterograph_index": _named(_pickles.HeteroGraphIndex, _pickles.HeteroPickleStates),
        "dgl.nn.pytorch.conv.atomicconv": _named(RadialPooling),
        "dgl.nn.pytorch.hetero": _pickles.AGGREGATES,
    }


def _contents() -> dict[str, Names]:
    contents = _own_names()
    for package, files in _FILES.items():
        for path in (f"{package}.{file}" for file in files.split()):
            contents[path] = contents[package] | contents.get(path, {})
    return contents


class _TooOld(DGLError, ModuleNotFoundError):
    """A program's import gets it too, and may be prepared for an ``ImportError``."""


class _Refusal:
    """Asked by the import system for each module under ``dgl`` that is not registered."""

    @staticmethod
    def find_spec(name: str, path: object, target: object = None) -> None:
        if name in ("dgl.graph", "dgl.graph_index", "dgl.batched_graph", "dgl.batched_heterograph"):
            raise _TooOld(
                f"{name} is not offered by mpkernels. A pickle that names it is from DGL 0.4 or "
                "older, which is too old. Only DGL 0.4 can convert it: load it there, and write it "
                "with save_graphs, or save its edges and fields with torch.save"
            )
        if name.startswith("dgl."):
            # Without the keyword `name`, or `from dgl import x` would replace the message.
            raise ModuleNotFoundError(
                f"{name} is not offered by mpkernels, which stands in for DGL"
            )


def register() -> None:
    """Fills the package ``dgl``, which is being imported, and makes all that lies under it."""
    for path, names in sorted(_contents().items()):
        blank = module_from_spec(ModuleSpec(path, None, is_package=True))
        module = sys.modules.setdefault(path, blank)
        vars(module).update(names, __getattr__=refuse_other_names(path))
        package, _, name = path.rpartition(".")
        if package:  # A function keeps its name: dgl.batch is a module only to `import`.
            vars(sys.modules[package]).setdefault(name, module)
    layers, framework = vars(sys.modules["dgl.nn"]), vars(sys.modules["dgl.nn.pytorch"])
    layers |= framework | layers  # dgl.nn.conv is dgl.nn.pytorch.conv
    sys.meta_path.insert(0, _Refusal)
