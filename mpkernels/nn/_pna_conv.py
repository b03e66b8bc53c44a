"""Principal neighbourhood aggregation, by Corso and others, and its directional form."""

from collections.abc import Iterable, Sequence

import torch
from torch import Tensor, nn

from mpkernels._arguments import as_real, check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._passing.udf import EdgeBatch
from mpkernels.nn._aggregators import AGGREGATORS, DIRECTIONAL, SCALERS, Mailboxes
from mpkernels.nn._checks import check_dims, check_node_features
from mpkernels.nn._options import (
    check_divides,
    check_room_for_modules,
    check_sizes,
    checked_dropout,
)
from mpkernels.nn._shared import degree_scale


class PNAConvTower(nn.Module):
    """PNA or DGN on some of the columns. The layer has checked the arguments."""

    def __init__(
        self,
        in_size: int,
        out_size: int,
        aggregators: Sequence[str],
        scalers: Sequence[str],
        delta: float,
        dropout: float = 0.0,
        edge_feat_size: int = 0,
    ) -> None:
        super().__init__()
        self.in_size, self.out_size, self.edge_feat_size = in_size, out_size, edge_feat_size
        self.aggregators, self.scalers, self.delta = aggregators, scalers, delta
        self.M = nn.Linear(2 * in_size + edge_feat_size, in_size)
        self.U = nn.Linear((len(scalers) * len(aggregators) + 1) * in_size, out_size)
        self.dropout = checked_dropout(dropout, "dropout")
        self.batchnorm = nn.BatchNorm1d(out_size)

    def message(self, edges: EdgeBatch) -> dict[str, Tensor]:
        ends = [edges.src["h"], edges.dst["h"]]
        parts = [*ends, edges.data["a"]] if self.edge_feat_size else ends
        return {"msg": self.M(torch.cat(parts, 1))}

    def forward(
        self,
        graph: DGLGraph,
        node_feat: Tensor,
        edge_feat: Tensor | None = None,
        eig_vec: Tensor | None = None,
    ) -> Tensor:
        graph = graph.local_var()
        graph.ndata["h"] = node_feat
        if self.edge_feat_size:
            graph.edata["a"] = edge_feat
        graph.apply_edges(self.message)
        mail = Mailboxes(graph, graph.edata["msg"], node_feat, eig_vec)
        found = torch.cat([(AGGREGATORS | DIRECTIONAL)[name](mail) for name in self.aggregators], 1)
        gain = graph.in_degrees().clamp(min=1).to(found.dtype).log1p()[:, None] / self.delta
        powers = [SCALERS[name] for name in self.scalers]
        scaled = [found * gain**power if power else found for power in powers]
        out = self.U(torch.cat([node_feat, *scaled], 1).to(node_feat.dtype))
        members = graph._node_table(None).rows
        out = out * degree_scale(members.spread(members.offsets.diff()), -0.5, out)
        return self.dropout(self.batchnorm(out))


class PNAConv(nn.Module):
    """PNA: ``out[v] = U([feat[v], each scaler times each aggregator of the messages to v])``.

    The message along ``e = u→v`` is ``M([feat[u], feat[v], edge_feat[e]])``. The result is divided
    by the root of its graph's number of nodes, and passes a batch norm and dropout. A dense layer
    then mixes the towers.

    Args:
        in_size: The width of the nodes' input.
        out_size: The width of the output.
        aggregators: Some of ``"mean"``, ``"sum"``, ``"max"``, ``"min"``, ``"var"``, ``"std"``,
            and ``"moment3"`` to ``"moment5"``, which are roots of central moments.
        scalers: Some of ``"identity"``, ``"amplification"``, which multiplies by
            ``log(in-degree + 1) / delta``, and ``"attenuation"``, which divides by it.
        delta: The mean of ``log(in-degree + 1)`` over the training set.
        dropout: The rate of dropout.
        num_towers: The columns are split among so many independent layers.
        edge_feat_size: The width of the edges' input.
        residual: Whether to add the input. It has an effect only if the two widths are equal.
    """

    _aggregators = AGGREGATORS

    def __init__(
        self,
        in_size: int,
        out_size: int,
        aggregators: Sequence[str],
        scalers: Sequence[str],
        delta: float,
        dropout: float = 0.0,
        num_towers: int = 1,
        edge_feat_size: int = 0,
        residual: bool = True,
    ) -> None:
        super().__init__()
        check_sizes(1, in_size=in_size, out_size=out_size, num_towers=num_towers)
        check_sizes(edge_feat_size=edge_feat_size)
        check_divides("num_towers", num_towers, in_size=in_size, out_size=out_size)
        check_room_for_modules("num_towers", num_towers, 0)
        _check_names("aggregators", aggregators, self._aggregators)
        _check_names("scalers", scalers, SCALERS)
        if not (delta := as_real(delta, "delta")) > 0 and set(scalers) != {"identity"}:
            raise DGLError(f"delta must be positive, but got {delta}")
        self.in_size, self.out_size, self.edge_feat_size = in_size, out_size, edge_feat_size
        self.tower_in_size, self.tower_out_size = in_size // num_towers, out_size // num_towers
        self.residual = residual and in_size == out_size
        self.use_eig_vec = any(name in DIRECTIONAL for name in aggregators)
        widths = self.tower_in_size, self.tower_out_size
        self.towers = nn.ModuleList(
            PNAConvTower(*widths, aggregators, scalers, delta, dropout, edge_feat_size)
            for _ in range(num_towers)
        )
        self.mixing_layer = nn.Sequential(nn.Linear(out_size, out_size), nn.LeakyReLU())

    def forward(
        self, graph: DGLGraph, node_feat: Tensor, edge_feat: Tensor | None = None
    ) -> Tensor:
        """Maps ``[nodes, in_size]`` to ``[nodes, out_size]``.

        ``edge_feat`` is ``[edges, edge_feat_size]``.
        """
        return self._mix_towers(graph, node_feat, edge_feat, None)

    def _mix_towers(
        self, graph: DGLGraph, node_feat: Tensor, edge_feat: Tensor | None, eig_vec: Tensor | None
    ) -> Tensor:
        check_node_features(graph, node_feat, "node_feat")
        check_dims("node_feat", node_feat, "nodes", self.in_size)
        if self.edge_feat_size:
            if edge_feat is None:
                raise DGLError(f"a layer with edge_feat_size={self.edge_feat_size} needs edge_feat")
            check_dims("edge_feat", edge_feat, graph.num_edges(), self.edge_feat_size)
        parts = zip(self.towers, node_feat.chunk(len(self.towers), 1), strict=True)
        outs = [tower(graph, columns, edge_feat, eig_vec) for tower, columns in parts]
        out = self.mixing_layer(torch.cat(outs, 1))
        return out + node_feat if self.residual else out


class DGNConv(PNAConv):
    """DGN, by Beaini and others: ``PNAConv`` with aggregators that follow Laplacian eigenvectors.

    ``"dir1-av"`` to ``"dir3-av"`` average the messages by how much the first, second or third
    eigenvector changes along each edge. ``"dir1-dx"`` to ``"dir3-dx"`` give the size of the
    derivative in that direction. The arguments are otherwise ``PNAConv``'s.
    """

    _aggregators = AGGREGATORS | DIRECTIONAL

    def forward(
        self,
        graph: DGLGraph,
        node_feat: Tensor,
        edge_feat: Tensor | None = None,
        eig_vec: Tensor | None = None,
    ) -> Tensor:
        """As ``PNAConv``'s. ``eig_vec`` is ``[nodes, eigenvectors]``, such as ``lap_pe`` gives."""
        names: Iterable[str] = self.towers[0].aggregators  # type: ignore[assignment]
        if last := max((name for name in names if name in DIRECTIONAL), default=None):
            if eig_vec is None:
                raise DGLError(f"the aggregator {last!r} needs eig_vec")
            check_node_features(graph, eig_vec, "eig_vec")
            check_dims("eig_vec", eig_vec, "nodes", "eigenvectors")
            if eig_vec.shape[1] < int(last[3]):
                raise DGLError(f"eig_vec has {eig_vec.shape[1]} columns, too few for {last!r}")
        return self._mix_towers(graph, node_feat, edge_feat, eig_vec)


def _check_names(what: str, names: Sequence[str], choices: Iterable[str]) -> None:
    if not (isinstance(names, list | tuple) and names):
        raise DGLError(f"{what} must be a list of one or more names, but got {shown(names)}")
    for name in names:
        check_choice(f"each of {what}", name, tuple(choices))
