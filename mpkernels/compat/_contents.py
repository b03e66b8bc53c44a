"""The modules under ``dgl``: which there are, and where their names come from.

DGL spreads a family of names over many files, and programs and pickles name those files. Here
each such module has the whole family.
"""

from types import ModuleType
from typing import Any

import torch

import mpkernels
from mpkernels import dataloading, function, init, nn, ops, random, sampling
from mpkernels._adjacency.ids import is_all
from mpkernels._errors import DGLWarning
from mpkernels._passing.udf import EdgeBatch, NodeBatch
from mpkernels._pickles import Unused
from mpkernels.compat import _graph, _helpers, _hints, _old_names, _pickles, _sharing, _transforms
from mpkernels.compat._backend import BACKEND
from mpkernels.dataloading._negative import _BaseNegativeSampler
from mpkernels.nn import _set_transformer, _unfolding
from mpkernels.nn._atomic_conv import RadialPooling
from mpkernels.nn._cf_conv import ShiftedSoftplus
from mpkernels.nn._pna_conv import PNAConvTower
from mpkernels.nn._twirls_conv import MLP

Names = dict[str, Any]
Contents = dict[str, Names]

_FILES = {
    "dgl": """base batch convert generators global_config heterograph homophily
        label_informativeness logging merge mpops partition propagate random readout subgraph
        transform transforms traversal""",
    "dgl.backend": "pytorch",
    "dgl.data": """actor adapter bitcoinotc citation_graph cluster csv_dataset csv_dataset_base
        dgl_dataset fakenews flickr fraud gdelt geom_gcn gindt gnn_benchmark graph_serialize
        heterograph_serialize heterophilous_graphs icews18 karate knowledge_graph lrgb minigc
        movielens pattern ppi qm7b qm9 qm9_edge rdf reddit sbm superpixel synthetic
        tensor_serialize tree tu utils wikics yelp zinc""",
    "dgl.dataloading": """base cluster_gcn dataloader graphsaint labor_sampler neighbor_sampler
        pytorch shadow spot_target""",
    "dgl.function": "base message reducer",
    "dgl.geometry": "edge_coarsening fps",
    "dgl.mpops": "edgewise",
    "dgl.multiprocessing": "pytorch",
    "dgl.nn": "functional pytorch",
    "dgl.nn.pytorch": """conv explain factory glob gt hetero linear link network_emb softmax
        sparse_emb utils""",
    "dgl.nn.pytorch.conv": """agnnconv appnpconv atomicconv cfconv chebconv densechebconv
        densegraphconv densesageconv dgnconv dotgatconv edgeconv edgegatconv egatconv egnnconv
        gatconv gatedgcnconv gatedgraphconv gatv2conv gcn2conv ginconv gineconv gmmconv graphconv
        grouprevres hgtconv nnconv pnaconv relgraphconv sageconv sgconv tagconv twirlsconv""",
    "dgl.nn.pytorch.explain": "gnnexplainer pgexplainer subgraphx",
    "dgl.nn.pytorch.gt": """biased_mha degree_encoder egt graphormer lap_pos_encoder path_encoder
        spatial_encoder""",
    "dgl.nn.pytorch.link": "edgepred transe transr",
    "dgl.ops": "edge_softmax gather_mm sddmm segment spmm",
    "dgl.optim": "pytorch",
    "dgl.optim.pytorch": "sparse_optim",
    "dgl.sampling": "labor negative neighbor node2vec_randomwalk pinsage randomwalks",
    "dgl.sparse": """broadcast elementwise_op elementwise_op_sp matmul reduction sddmm softmax
        sparse_matrix unary_op utils""",
    "dgl.transforms": "functional module to_block",
    "dgl.utils": "checks internal pin_memory shared_mem",
}
"""The modules that have all the names of their package."""


def with_files(own: Contents) -> Contents:
    contents = dict(own)
    for package, files in _FILES.items():
        for path in (f"{package}.{file}" for file in files.split() if package in contents):
            contents[path] = contents[package] | contents.get(path, {})
    return contents


def _offered(module: ModuleType) -> Names:
    """A module's public names, apart from other modules."""
    return {k: v for k, v in vars(module).items() if k[0] != "_" and not isinstance(v, ModuleType)}


def _defined(module: ModuleType) -> Names:
    """Those of them that it did not import."""
    offered = _offered(module).items()
    return {k: v for k, v in offered if getattr(v, "__module__", None) == module.__name__}


def _named(*definitions: Any) -> Names:
    return {definition.__name__: definition for definition in definitions}


def _top() -> Names:
    top = _offered(mpkernels) | _defined(_hints) | _named(_sharing.hetero_from_shared_memory)
    del top["from_dgl"], top["to_dgl"], top["from_pyg"], top["to_pyg"]
    top |= dict.fromkeys(["DGLGraph", "DGLHeteroGraph"], _graph.DGLGraph)
    return top | _old_names.FUNCTIONS | {"backend_name": "pytorch", "__version__": "2.1.0"}


def at_import() -> Contents:
    """What each module has from the start, apart from what ``_FILES`` gives it."""
    distances = _named(_transforms.pairwise_squared_distance)
    utilities = _defined(_helpers) | _named(torch.get_num_threads, torch.set_num_threads)
    utilities |= _named(_sharing.create_shared_mem_array, _sharing.get_shared_mem_array)
    negative_samplers = _offered(dataloading.negative_sampler) | _named(_BaseNegativeSampler)
    from_points = _named(mpkernels.knn_graph, mpkernels.segmented_knn_graph, mpkernels.radius_graph)
    return {
        "dgl": _top(),
        "dgl.backend": BACKEND,
        "dgl.base": _named(is_all, DGLWarning, _helpers.dgl_warning, _helpers.is_internal_column),
        "dgl.dataloading": _offered(dataloading) | _defined(_hints) | _old_names.LOADERS,
        "dgl.dataloading.negative_sampler": negative_samplers,
        "dgl.function": _offered(function) | _old_names.BUILTINS,
        "dgl.init": _offered(init),
        "dgl.nn": _offered(nn) | _named(_helpers.expand_as_pair) | from_points | distances,
        # Programs that copy a layer import what its file does from that file.
        "dgl.nn.pytorch.conv": _named(mpkernels.DGLError, torch.nn.Identity),
        "dgl.nn.pytorch.utils": _named(
            torch.nn.Identity, _helpers.matmul_maybe_select, _helpers.bmm_maybe_select
        ),
        "dgl.ops": _offered(ops),
        "dgl.partition": _named(_transforms.reorder_nodes),
        "dgl.random": _offered(random),
        "dgl.sampling": _offered(sampling),
        "dgl.sampling.utils": _offered(sampling.utils),
        "dgl.transforms.functional": distances | _named(_transforms.knn),
        "dgl.udf": _named(EdgeBatch, NodeBatch),
        "dgl.utils": utilities | _named(mpkernels.apply_each),
        # Of the FFI, only the error that many programs import from where it is defined.
        "dgl._ffi": {},
        "dgl._ffi.base": _named(mpkernels.DGLError),
        # What pickles name.
        "dgl._ffi.object": _named(_pickles._new_object),
        "dgl.frame": _offered(init) | _named(_pickles.Frame, _pickles.Column, _pickles.Scheme),
        "dgl.function.message": _named(
            _pickles.CopyMessageFunction, _pickles.BinaryMessageFunction
        ),
        "dgl.function.reducer": _named(_pickles.SimpleReduceFunction),
        "dgl.heterograph": _named(_graph.DGLBlock),
        "dgl.heterograph_index": _named(_pickles.HeteroGraphIndex, _pickles.HeteroPickleStates),
        "dgl.nn.pytorch.conv.atomicconv": _named(RadialPooling),
        "dgl.nn.pytorch.conv.cfconv": _named(ShiftedSoftplus),
        "dgl.nn.pytorch.conv.dgnconv": {"DGNConvTower": PNAConvTower},
        "dgl.nn.pytorch.conv.pnaconv": _named(PNAConvTower),
        "dgl.nn.pytorch.conv.twirlsconv": _named(MLP) | _defined(_unfolding),
        "dgl.nn.pytorch.explain.subgraphx": {"MCTSNode": Unused},
        "dgl.nn.pytorch.glob": _defined(_set_transformer),
        "dgl.nn.pytorch.hetero": _pickles.AGGREGATES,
    }


def _data() -> Contents:
    return {
        "dgl.data": _offered(mpkernels.data),
        "dgl.data.knowledge_graph": {"load_data": mpkernels.data.load_knowledge_graph},
        "dgl.data.sbm": {"sbm": mpkernels.data.sample_sbm},
        "dgl.data.utils": _named(_helpers._get_dgl_url),
    }


def _multiprocessing() -> Contents:
    """Our kernels run in a forked child, so torch's ``Process`` serves as it is."""
    sharing = _named(_sharing.call_once_and_share, _sharing.shared_tensor)
    return {"dgl.multiprocessing": _offered(torch.multiprocessing) | sharing}


def _optim() -> Contents:
    optimisers = _offered(mpkernels.optim)
    base = _named(*mpkernels.optim.SparseAdam.__bases__)
    return {"dgl.optim": optimisers, "dgl.optim.pytorch.sparse_optim": base}


ON_FIRST_USE = {
    "dgl.data": _data,
    "dgl.geometry": lambda: {"dgl.geometry": _offered(mpkernels.geometry)},
    "dgl.multiprocessing": _multiprocessing,
    "dgl.optim": _optim,
    "dgl.sparse": lambda: {"dgl.sparse": _offered(mpkernels.sparse)},
}
"""The packages that most programs never use, each with a maker of its contents."""
