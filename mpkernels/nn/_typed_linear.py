"""Weights for each of several types."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor, nn

from mpkernels._arguments import check_choice
from mpkernels._errors import DGLError, shown
from mpkernels._primitives.compute import check_field
from mpkernels._primitives.matmul import multiply_by_type
from mpkernels.nn._checks import check_matrix
from mpkernels.nn._options import check_sizes
from mpkernels.ops._matmul import checked_types


class TypedLinear(nn.Module):
    """``out[i] = x[i] @ weight[x_type[i]]``.

    Args:
        in_size: The width of the input.
        out_size: The width of the output.
        num_types: The number of types.
        regularizer: With ``"basis"``, each weight is a mix of ``num_bases`` shared ones. With
            ``"bdd"``, each is block-diagonal, with ``num_bases`` blocks.
        num_bases: The regularizer's number of bases or blocks.
    """

    def __init__(
        self,
        in_size: int,
        out_size: int,
        num_types: int,
        regularizer: str | None = None,
        num_bases: int | None = None,
    ) -> None:
        super().__init__()
        check_sizes(1, in_size=in_size)
        check_sizes(out_size=out_size, num_types=num_types)
        self.in_size, self.out_size, self.num_types = in_size, out_size, num_types
        self.regularizer, self.num_bases = regularizer, num_bases
        if regularizer is not None:
            check_choice("regularizer", regularizer, ("basis", "bdd"))
            check_sizes(num_bases=0 if num_bases is None else num_bases)
        if regularizer is None:
            self.W = nn.Parameter(torch.empty(num_types, in_size, out_size))
        elif num_bases is None or num_bases < 1:
            raise DGLError(f"{regularizer!r} needs a positive num_bases, but got {num_bases}")
        elif regularizer == "basis":
            self.W = nn.Parameter(torch.empty(num_bases, in_size, out_size))
            self.coeff = nn.Parameter(torch.empty(num_types, num_bases))
        elif in_size % num_bases or out_size % num_bases:
            raise DGLError(f"num_bases must divide {in_size} and {out_size}, but is {num_bases}")
        else:
            self.submat_in, self.submat_out = in_size // num_bases, out_size // num_bases
            self.W = nn.Parameter(torch.empty(num_types, in_size * self.submat_out))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Draws weights uniformly by their fan-in, and Glorot-uniform mixes of the bases."""
        bound = 1 / math.sqrt(self.submat_in if self.regularizer == "bdd" else self.in_size)
        nn.init.uniform_(self.W, -bound, bound)
        if self.regularizer == "basis":
            nn.init.xavier_uniform_(self.coeff, nn.init.calculate_gain("relu"))

    def get_weight(self) -> Tensor:
        """``[num_types, in_size, out_size]``, or for ``"bdd"`` each type's blocks in one row."""
        if self.regularizer == "basis":
            return torch.tensordot(self.coeff, self.W, 1)
        return self.W

    def _matrices(self) -> Tensor:
        """The weights as ``multiply_segments`` takes them."""
        if self.regularizer == "bdd":
            return self.get_weight().unflatten(1, (self.num_bases, self.submat_in, self.submat_out))
        return self.get_weight()

    def forward(self, x: Tensor, x_type: Tensor, sorted_by_type: bool = False) -> Tensor:
        """Maps ``[rows, in_size]`` to ``[rows, out_size]``.

        Sorted rows are faster. The layer detects them, and ignores ``sorted_by_type``.
        """
        check_field(x, "x")
        check_matrix("x", x, self.in_size)
        types = checked_types(x_type, self.num_types, x, "x_type")
        return multiply_by_type(x, self._matrices(), types)

    def extra_repr(self) -> str:
        sizes = f"in_size={self.in_size}, out_size={self.out_size}, num_types={self.num_types}"
        if self.regularizer is None:
            return sizes
        return f"{sizes}, regularizer={self.regularizer}, num_bases={self.num_bases}"


class WeightBasis(nn.Module):
    """``num_outputs`` weights of one ``shape``, each a learned mix of ``num_bases`` shared ones."""

    def __init__(self, shape: Sequence[int], num_bases: int, num_outputs: int) -> None:
        super().__init__()
        if not (isinstance(shape, tuple | list) and shape):
            raise DGLError(f"shape must be a tuple of one or more sizes, but got {shown(shape)}")
        for size in shape:
            check_sizes(1, shape=size)
        check_sizes(1, num_bases=num_bases, num_outputs=num_outputs)
        self.shape, self.num_bases, self.num_outputs = shape, num_bases, num_outputs
        self.weight = nn.Parameter(torch.empty(num_bases, *shape))
        self.w_comp = nn.Parameter(torch.empty(num_outputs, num_bases))
        for parameter in self.parameters():
            nn.init.xavier_uniform_(parameter, nn.init.calculate_gain("relu"))

    def forward(self) -> Tensor:
        """Gives ``[num_outputs, *shape]``."""
        return torch.tensordot(self.w_comp, self.weight, 1)
