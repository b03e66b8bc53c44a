"""Label propagation, after Zhu and Ghahramani, and Zhou and others."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._adjacency.ids import as_integers, checked_ids
from mpkernels._arguments import as_real, check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._limits import check_room
from mpkernels._structure.extraction import chosen_nodes
from mpkernels._tensors import check_dense
from mpkernels.nn._checks import check_matrix, check_node_features
from mpkernels.nn._options import check_sizes
from mpkernels.nn._shared import degree_scale


class LabelPropagation(nn.Module):
    """Spreads known labels: ``k`` times ``y = alpha Â y + (1 - alpha) y0``. It has no parameters.

    Args:
        k: The number of steps.
        alpha: The weight of the neighbours, against that of the known labels ``y0``.
        norm_type: With ``"sym"``, ``Â`` divides each edge by the root of its source's out-degree
            and its destination's in-degree. With ``"row"``, it divides by the in-degree.
        clamp: Whether to clamp to between 0 and 1 after each step.
        normalize: Whether to then scale each row to a sum of 1.
        reset: Whether to then restore the known labels.
    """

    def __init__(
        self,
        k: int,
        alpha: float,
        norm_type: str = "sym",
        clamp: bool = True,
        normalize: bool = False,
        reset: bool = False,
    ) -> None:
        super().__init__()
        check_sizes(k=k)
        check_choice("norm_type", norm_type, ("sym", "row"))
        self.k, self.alpha, self.norm_type = k, as_real(alpha, "alpha"), norm_type
        self.clamp, self.normalize, self.reset = clamp, normalize, reset

    def forward(self, g: DGLGraph, labels: Tensor, mask: Any = None) -> Tensor:
        """Gives ``[nodes, classes]``, in float32.

        ``labels`` has a class for each node, or a row of several scores. ``mask`` is the ids or a
        mask of the nodes whose labels are known. The others' classes may be negative.
        """
        check_node_features(g, labels, "labels")
        check_dense(labels, "labels")
        known = labels.new_full((len(labels), 1), mask is None, dtype=torch.bool)
        if mask is not None:
            known[chosen_nodes(g, mask, masks=True)[0]] = True
        y = start = _scores(labels, known).where(known, 0)
        is_symmetric = self.norm_type == "sym"
        src = degree_scale(g.out_degrees(), -0.5, y)
        dst = self.alpha * degree_scale(g.in_degrees(), -0.5 if is_symmetric else -1, y)
        teleport = (1 - self.alpha) * start
        for _ in range(self.k):
            y = teleport.addcmul(ops.copy_u_sum(g, y * src if is_symmetric else y), dst)
            y = y.clamp_(0, 1) if self.clamp else y
            y = F.normalize(y, p=1) if self.normalize else y
            y = start.where(known, y) if self.reset else y
        return y


def _scores(labels: Tensor, known: Tensor) -> Tensor:
    if labels.shape[1:] not in ((), (1,)):
        check_matrix("labels", labels)
        return labels.float()
    classes = as_integers(labels.flatten(), "labels")
    checked_ids(classes[known[:, 0]], None, "the known labels")
    count = checked_ids(classes.clamp(min=0), None, "labels")[1]
    check_room(len(classes) * count * torch.float32.itemsize, f"scores for {count} classes")
    return (classes[:, None] == torch.arange(count, device=classes.device)).float()
