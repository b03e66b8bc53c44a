"""The ops in PyG, on edges sorted by destination, which is the order it is fastest on."""

import torch
from torch import Tensor
from torch_geometric import EdgeIndex  # type: ignore[import-untyped]
from torch_geometric.utils import scatter, softmax, spmm  # type: ignore[import-untyped]

from benchmarks.contenders.base import Contender
from benchmarks.graphs import Edges
from benchmarks.ops import Op


class PygSums(Contender):
    """The sparse products that PyG's layers run in ``message_and_aggregate``."""

    def __init__(self, edges: Edges) -> None:
        super().__init__(edges := edges.by_destination)
        size = (edges.num_nodes, edges.num_nodes)
        ids = torch.stack([edges.dst, edges.src])
        self._index = EdgeIndex(ids, sparse_size=size, sort_order="row").fill_cache_()

    def copy_u_sum(self, x: Tensor) -> Tensor:
        return self._index.matmul(x)

    def u_mul_e_sum(self, x: Tensor, w: Tensor) -> Tensor:
        return self._index.matmul(x, w.view(-1))


class PygFused(PygSums):
    """The same and a sparse maximum, which torch has only on the CPU."""

    def __init__(self, edges: Edges) -> None:
        super().__init__(edges)
        self._adjacency = self._index.to_sparse_csr()

    def copy_u_max(self, x: Tensor) -> Tensor:
        return spmm(self._adjacency, x, reduce="max")


class PygScatter(Contender):
    """Gather, compute and scatter, as in ``MessagePassing.propagate``."""

    def __init__(self, edges: Edges) -> None:
        super().__init__(edges.by_destination)

    def e_add_u_sum(self, e: Tensor, x: Tensor) -> Tensor:
        return self._sum(self._sources(x).add_(e))

    def u_dot_v_sum(self, x: Tensor, y: Tensor) -> Tensor:
        return self._sum(self.u_dot_v(x, y))

    def u_dot_v(self, x: Tensor, y: Tensor) -> Tensor:
        return (self._sources(x) * self._destinations(y)).sum(-1, keepdim=True)

    def u_add_v(self, x: Tensor, y: Tensor) -> Tensor:
        return self._sources(x).add_(self._destinations(y))

    def edge_softmax(self, e: Tensor) -> Tensor:
        return softmax(e, self.edges.dst, num_nodes=self.edges.num_nodes)

    def dot_attention(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        """The messages of ``TransformerConv``."""
        weights = self.edge_softmax(self.u_dot_v(k, q * q.shape[2] ** -0.5).squeeze(2))
        return self._sum((self._sources(v) * weights.unsqueeze(2)).flatten(1))

    def _sources(self, x: Tensor) -> Tensor:
        return x.index_select(0, self.edges.src)

    def _destinations(self, y: Tensor) -> Tensor:
        return y.index_select(0, self.edges.dst)

    def _sum(self, messages: Tensor) -> Tensor:
        return scatter(messages, self.edges.dst, dim_size=self.edges.num_nodes)


class PygScatterAll(PygScatter):
    """Also the ops that have a sparse product, which on a GPU may be missing or slower."""

    def copy_u_sum(self, x: Tensor) -> Tensor:
        return self._sum(self._sources(x))

    def copy_u_max(self, x: Tensor) -> Tensor:
        size = self.edges.num_nodes
        return scatter(self._sources(x), self.edges.dst, dim_size=size, reduce="max")

    def u_mul_e_sum(self, x: Tensor, w: Tensor) -> Tensor:
        return self._sum(self._sources(x) * w)


class PygSegments(PygScatter):
    """Softmax over CSR rows, which beats scattering when there are few heads."""

    def __init__(self, edges: Edges) -> None:
        super().__init__(edges)
        self._offsets = edges.offsets(edges.dst)

    def offers(self, op: Op) -> bool:
        return op.kernel in ("edge_softmax", "dot_attention")

    def edge_softmax(self, e: Tensor) -> Tensor:
        return softmax(e, ptr=self._offsets)
