"""The ops as a DGL user writes them. The same code runs on mpkernels and on DGL."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor
from torch.func import functional_call

from benchmarks.contenders.base import Contender, Kernel
from benchmarks.graphs import Edges
from benchmarks.layers import Layer
from benchmarks.ops import Op


def build_graph(library: ModuleType, edges: Edges, idtype: torch.dtype = torch.int64) -> Any:
    return library.graph((edges.src, edges.dst), num_nodes=edges.num_nodes, idtype=idtype)


def id_types(library: ModuleType) -> tuple[torch.dtype, ...]:
    """DGL is credited with the faster of its two. mpkernels runs with the default."""
    return (torch.int32, torch.int64) if library.__name__ == "dgl" else (torch.int64,)


class DglApi(Contender):
    def __init__(
        self, library: ModuleType, edges: Edges, idtype: torch.dtype = torch.int64
    ) -> None:
        super().__init__(edges)
        self.library, self.fn, self.ops = library, library.function, library.ops
        self.graph = build_graph(library, edges, idtype)
        if hasattr(self.graph, "create_formats_"):
            self.graph.create_formats_()
        # Both libraries build what they still lack on first use.
        ones = torch.ones(edges.num_nodes, 1, device=edges.src.device, requires_grad=True)
        self.copy_u_sum(ones).sum().backward()

    def copy_u_sum(self, x: Tensor) -> Tensor:
        return self._update_all(self.fn.copy_u("x", "m"), self.fn.sum, {"x": x}, {})

    def copy_u_max(self, x: Tensor) -> Tensor:
        return self._update_all(self.fn.copy_u("x", "m"), self.fn.max, {"x": x}, {})

    def u_mul_e_sum(self, x: Tensor, w: Tensor) -> Tensor:
        return self._update_all(self.fn.u_mul_e("x", "w", "m"), self.fn.sum, {"x": x}, {"w": w})

    def e_add_u_sum(self, e: Tensor, x: Tensor) -> Tensor:
        return self._update_all(self.fn.e_add_u("e", "x", "m"), self.fn.sum, {"x": x}, {"e": e})

    def u_dot_v_sum(self, x: Tensor, y: Tensor) -> Tensor:
        return self._update_all(self.fn.u_dot_v("x", "y", "m"), self.fn.sum, {"x": x, "y": y}, {})

    def u_dot_v(self, x: Tensor, y: Tensor) -> Tensor:
        return self._apply_edges(self.fn.u_dot_v("x", "y", "out"), {"x": x, "y": y})

    def u_add_v(self, x: Tensor, y: Tensor) -> Tensor:
        return self._apply_edges(self.fn.u_add_v("x", "y", "out"), {"x": x, "y": y})

    def edge_softmax(self, e: Tensor) -> Tensor:
        return self.ops.edge_softmax(self.graph, e)

    def dot_attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        if hasattr(self.ops, "dot_attention"):
            return self.ops.dot_attention(self.graph, q, k, v).flatten(1)
        scores = self.ops.u_dot_v(self.graph, k, q * q.shape[2] ** -0.5)
        return self.ops.u_mul_e_sum(self.graph, v, self.edge_softmax(scores)).flatten(1)

    def convolutions(self, layer: Layer) -> Kernel:
        module = layer.build(self.library)
        return layer.stack(lambda w, x: functional_call(module, w, (self.graph, x)).flatten(1))

    attention_layers = convolutions

    def _update_all(
        self, message: Any, reducer: Any, ndata: dict[str, Tensor], edata: dict[str, Tensor]
    ) -> Tensor:
        with self.graph.local_scope():
            self.graph.ndata.update(ndata)
            self.graph.edata.update(edata)
            self.graph.update_all(message, reducer("m", "out"))
            return self.graph.ndata["out"]

    def _apply_edges(self, message: Any, ndata: dict[str, Tensor]) -> Tensor:
        with self.graph.local_scope():
            self.graph.ndata.update(ndata)
            self.graph.apply_edges(message)
            return self.graph.edata["out"]


class SortedDglApi(DglApi):
    """Attention takes and gives no edge data, so DGL may keep its scores in the order of rows."""

    def __init__(self, library: ModuleType, edges: Edges, idtype: torch.dtype) -> None:
        super().__init__(library, edges.by_destination, idtype)

    def offers(self, op: Op) -> bool:
        return not op.is_builtin
