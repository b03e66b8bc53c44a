"""The gated graph network of Li, Tarlow, Brockschmidt and Zemel."""

import torch
from torch import Tensor, nn

from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels.nn._checks import check_matrix, check_node_features
from mpkernels.nn._options import check_room_for_modules, check_sizes
from mpkernels.nn._shared import NeedsInEdges, Transform, init_glorot, reduce_neighbours
from mpkernels.nn._typed_edges import split_by_type
from mpkernels.ops._matmul import checked_types


class GatedGraphConv(NeedsInEdges):
    """GGNN: ``n_steps`` times ``h[v] = gru(sum over e = u→v of linears[etypes[e]](h[u]), h[v])``.

    Args:
        in_feats: The width of the input, which is padded with zeros to make the first ``h``.
        out_feats: The width of ``h`` and of the output.
        n_steps: The number of steps.
        n_etypes: The number of edge types.
        bias: Whether the GRU has biases.
    """

    _allow_zero_in_degree = True

    def __init__(
        self, in_feats: int, out_feats: int, n_steps: int, n_etypes: int, bias: bool = True
    ) -> None:
        super().__init__()
        check_sizes(in_feats=in_feats, n_steps=n_steps)
        check_sizes(1, out_feats=out_feats, n_etypes=n_etypes)
        check_room_for_modules("n_etypes", n_etypes, int(out_feats) ** 2)
        if in_feats > out_feats:
            raise DGLError(f"in_feats must not exceed out_feats, but {in_feats} > {out_feats}")
        self._in_feats, self._out_feats = in_feats, out_feats
        self._n_steps, self._n_etypes = n_steps, n_etypes
        self.linears = nn.ModuleList(nn.Linear(out_feats, out_feats) for _ in range(n_etypes))
        self.gru = nn.GRUCell(out_feats, out_feats, bias)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Gives the GRU torch's default weights, and each type Glorot-normal ones and no bias."""
        self.gru.reset_parameters()
        init_glorot(*self.linears)

    def forward(self, graph: DGLGraph, feat: Tensor, etypes: Tensor | None = None) -> Tensor:
        """Maps ``[nodes, in_feats]`` to ``[nodes, out_feats]``. One type needs no ``etypes``."""
        check_node_features(graph, feat)
        check_matrix("feat", feat, min(feat.shape[-1], self._out_feats))
        self._check_in_degrees(graph)
        receive = self._receiver(graph, etypes)
        h = nn.functional.pad(feat, (0, self._out_feats - feat.shape[1]))
        for _ in range(self._n_steps):
            h = self.gru(receive(h), h)
        return h

    def _receiver(self, graph: DGLGraph, etypes: Tensor | None) -> Transform:
        if etypes is None:
            if self._n_etypes != 1:
                raise DGLError(f"a layer with {self._n_etypes} edge types needs etypes")
            return lambda h: reduce_neighbours(graph._adjacency, "sum", self.linears[0](h), None)
        # Molecule featurisers give edge types as floats, which DGL accepts.
        if isinstance(etypes, Tensor) and etypes.is_floating_point() and not etypes.frac().any():
            etypes = etypes.long()
        types = checked_types(etypes, self._n_etypes, graph._adjacency.src, "etypes")
        _, copies, adjacency = split_by_type(graph._adjacency, "u", types, self._n_etypes)

        def receive(h: Tensor) -> Tensor:
            by_type = copies.gather(h).split(copies.segments.lengths)
            sent = torch.cat([linear(x) for linear, x in zip(self.linears, by_type, strict=True)])
            return reduce_neighbours(adjacency, "sum", sent, None)

        return receive
