"""Cluster-GCN's sampler, and the file in which it keeps a graph's parts."""

import io
import os
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from mpkernels._adjacency.ids import as_integers, checked_ids
from mpkernels._adjacency.selection import csr_entries, renumber
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._files.atomic import replacing
from mpkernels._graphs.graph import Device
from mpkernels._structure.extraction import chosen_nodes
from mpkernels._structure.metis import checked_num_parts
from mpkernels._structure.rewiring import only_relation
from mpkernels.dataloading._samplers import Names, Sampler, build_csrs, checked_names
from mpkernels.dataloading._subgraphs import induced_subgraph
from mpkernels.transforms import metis_partition_assignment


class ClusterGCNSampler(Sampler):
    """Cuts a homogeneous graph into ``k`` parts, and gives subgraphs of them (Chiang et al. 2019).

    Its indices are parts. They are kept in the file ``cache_path``, in DGL's format, and any later
    sampler with that path reads them, so give each graph its own. ``balance_ntypes``,
    ``balance_edges`` and ``mode`` are those of ``metis_partition_assignment``. The fields
    ``prefetch_ndata`` and ``prefetch_edata`` are gathered at once, and others at their first read.
    """

    def __init__(
        self,
        g: DGLGraph,
        k: int,
        cache_path: str | Path = "cluster_gcn.pkl",
        balance_ntypes: Tensor | None = None,
        balance_edges: bool = False,
        mode: str = "k-way",
        prefetch_ndata: Names | None = None,
        prefetch_edata: Names | None = None,
        output_device: Device = None,
    ) -> None:
        only_relation(g, "ClusterGCNSampler")
        k = checked_num_parts(k, "k")
        self.prefetch_ndata = checked_names(prefetch_ndata)
        self.prefetch_edata = checked_names(prefetch_edata)
        self.output_device = output_device
        if not isinstance(cache_path, str | os.PathLike):
            raise DGLError(f"cache_path must name a file, but got {shown(cache_path)}")
        if Path(cache_path).exists():
            offsets, nodes = _read_parts(Path(cache_path), k, g.num_nodes())
        else:
            parts = metis_partition_assignment(g, k, balance_ntypes, balance_edges, mode).cpu()
            offsets = torch.nn.functional.pad(parts.bincount(minlength=k).cumsum(0), (1, 0))
            nodes = parts.argsort(stable=True)
            with replacing(cache_path) as file:
                pickle.dump((offsets, nodes), file)
        self.partition_offset, self.partition_node_ids = offsets, nodes

    def sample(self, g: DGLGraph, partition_ids: Any) -> DGLGraph:
        """The subgraph of the nodes of the parts ``partition_ids``, part by part."""
        expected = len(self.partition_node_ids)
        if (found := only_relation(g, "ClusterGCNSampler").adjacency.num_src) != expected:
            raise DGLError(f"the parts are of a graph of {expected} nodes, but this has {found}")
        parts, num_parts = checked_ids(partition_ids, len(self.partition_offset) - 1, "parts")
        # A loader may repeat an index to give every rank as many.
        distinct = renumber([parts.cpu()], num_parts)[0]
        places = csr_entries(self.partition_offset, distinct, "the nodes of the parts")[1]
        nodes = chosen_nodes(g, self.partition_node_ids.index_select(0, places))
        subgraph = induced_subgraph(g, nodes, self.prefetch_ndata, self.prefetch_edata)
        return subgraph.to(self.output_device)

    def _build_indexes(self, g: DGLGraph) -> None:
        build_csrs(g, "u")


def _read_parts(path: Path, k: int, num_nodes: int) -> tuple[Tensor, Tensor]:
    advice = "Delete it, or give another cache_path"
    try:
        pair = _TensorUnpickler(io.BytesIO(path.read_bytes())).load()
        offsets, nodes = (as_integers(ids, "its ids").long() for ids in pair)
    except Exception as error:  # A damaged pickle can raise anything.
        raise DGLError(f"{path} does not hold a graph's parts ({error}). {advice}") from error
    if (len(offsets) - 1, len(nodes)) != (k, num_nodes):
        raise DGLError(
            f"{path} holds {len(offsets) - 1} parts of {len(nodes)} nodes, "
            f"but this needs {k} parts of {num_nodes}. {advice}"
        )
    rises = offsets[0] == 0 and offsets[-1] == num_nodes and (offsets.diff() >= 0).all()
    if not (rises and nodes.sort().values.equal(torch.arange(num_nodes, device="cpu"))):
        raise DGLError(f"{path} does not put each node in one part. {advice}")
    return offsets, nodes


class _TensorUnpickler(pickle.Unpickler):
    """Makes tensors and nothing else, since the default path is whatever lies in this folder."""

    def find_class(self, module: str, name: str) -> Any:
        rebuild_tensor = torch.empty(0, device="cpu").__reduce_ex__(2)[0]
        load_storage = torch.UntypedStorage(0, device="cpu").__reduce__()[0]
        allowed: dict[Any, Any] = {
            OrderedDict: OrderedDict,
            rebuild_tensor: rebuild_tensor,
            load_storage: _load_storage,  # torch's own would unpickle anything
        }
        for asked, given in allowed.items():
            if (asked.__module__, asked.__name__) == (module, name):
                return given
        raise pickle.UnpicklingError(f"it asks for {module}.{name}")


def _load_storage(data: bytes) -> Any:
    return torch.load(io.BytesIO(data), "cpu", weights_only=True)
