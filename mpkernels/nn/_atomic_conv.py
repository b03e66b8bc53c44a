"""The atomic convolution of Gomes, Ramsundar, Feinberg and Pande."""

import torch
from torch import Tensor, nn

from mpkernels import ops
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._primitives.compute import check_field
from mpkernels.nn._checks import check_matrix, check_node_features, check_shape
from mpkernels.nn._shared import in_dtype_of


class RadialPooling(nn.Module):
    """Gaussians of a distance, each faded to 0 at its cutoff by half a cosine wave."""

    def __init__(
        self, interaction_cutoffs: Tensor, rbf_kernel_means: Tensor, rbf_kernel_scaling: Tensor
    ) -> None:
        super().__init__()
        given = (interaction_cutoffs, rbf_kernel_means, rbf_kernel_scaling)
        if not all(isinstance(values, Tensor) and values.is_floating_point() for values in given):
            raise DGLError(f"cutoffs, means and scalings must be float tensors, not {shown(given)}")
        counts = [values.numel() for values in given]
        if len(set(counts) - {1}) > 1:
            raise DGLError(f"each filter needs a cutoff, a mean and a scaling, but got {counts}")
        self.interaction_cutoffs, self.rbf_kernel_means, self.rbf_kernel_scaling = (
            nn.Parameter(values.reshape(-1, 1, 1)) for values in given
        )

    def forward(self, distances: Tensor) -> Tensor:
        """Maps ``[edges, 1]`` to ``[filters, edges, 1]``."""
        cutoffs = self.interaction_cutoffs
        bell = (-self.rbf_kernel_scaling * (distances - self.rbf_kernel_means).square()).exp()
        fade = (distances * (torch.pi / 2 / cutoffs)).cos().square()
        return bell * fade.where(distances <= cutoffs, 0)


class AtomicConv(nn.Module):
    """For each atom, the sum of each radial filter over its neighbours of each element.

    Args:
        interaction_cutoffs: For each filter, the distance from which it is 0. It is learned.
        rbf_kernel_means: For each filter, the centre of its Gaussian. It is learned.
        rbf_kernel_scaling: For each filter, the sharpness of its Gaussian. It is learned.
        features_to_use: The atomic numbers to tell apart. Without them there is one channel,
            in which ``feat`` weights the neighbours.
    """

    def __init__(
        self,
        interaction_cutoffs: Tensor,
        rbf_kernel_means: Tensor,
        rbf_kernel_scaling: Tensor,
        features_to_use: Tensor | None = None,
    ) -> None:
        super().__init__()
        self.radial_pooling = RadialPooling(
            interaction_cutoffs, rbf_kernel_means, rbf_kernel_scaling
        )
        self.num_channels, self.features_to_use = 1, None
        if features_to_use is not None:
            check_field(features_to_use, "features_to_use")
            self.num_channels = len(features_to_use)
            self.features_to_use = nn.Parameter(features_to_use, requires_grad=False)

    def forward(self, graph: DGLGraph, feat: Tensor, distances: Tensor) -> Tensor:
        """Gives ``[nodes, channels * filters]``.

        ``feat`` is ``[nodes, 1]``, each atom's number, and ``distances`` is ``[edges, 1]``.
        """
        check_node_features(graph, feat)
        check_shape("distances", distances, graph.num_edges(), "edges", 1)
        filters = in_dtype_of(feat, self.radial_pooling(distances), "distances").permute(1, 2, 0)
        if self.features_to_use is not None:
            check_matrix("feat", feat, 1)
            feat = (feat == self.features_to_use).to(filters.dtype)
        return ops.u_mul_e_sum(graph, feat[..., None], filters).flatten(1)
