"""Whole layers that an older DGL pickled: what they lack, and which computed something else."""

import sys
import warnings
from typing import Any

from torch import nn

from mpkernels._errors import DGLError

_REWRITTEN = {
    "ChebConv": ("linear", "0.5"),
    "DotGatConv": ("_num_heads", "0.6"),
    "EdgeConv": ("_allow_zero_in_degree", "0.5"),
    "RelGraphConv": ("linear_r", "0.9"),
}
"""An attribute that came when DGL rewrote the layer, and a release that has it."""

_ADDED: dict[str, dict[str, Any]] = {
    "GATConv": {"bias": None},
    "GINConv": {"activation": None},
    "NeedsInEdges": {"_allow_zero_in_degree": True},
}
"""Attributes that DGL added later, with the values that keep the old results."""

_CHANGED = {
    "APPNPConv": "DGL 0.4 normalised by in-degrees alone",
    "ChebConv": "DGL 0.6 computed lambda_max where it was not given",
    "DotGatConv": "DGL 0.6 scaled the attention after the softmax",
    "EdgeConv": "DGL 0.5 applied phi to the sources",
    "GATv2Conv": "DGL 0.9 applied fc_src to a block's destinations",
    "HeteroGraphConv": "DGL 0.6 skipped relations without edges",
}
"""Changes that left the attributes as they were, so that a pickle does not show which it had."""

_OURS = "_pickled_by_mpkernels"


class ChangedInDGL(nn.Module):
    """A layer that was not the same in every release of DGL."""

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {_OURS: True}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if vars(self).pop(_OURS, False):
            return
        for name in (cls.__name__ for cls in type(self).__mro__ if "mpkernels" in cls.__module__):
            if name in _REWRITTEN and not hasattr(self, _REWRITTEN[name][0]):
                raise DGLError(
                    f"this {name} was pickled by a DGL before {_REWRITTEN[name][1]}, where it had "
                    "other parameters or another formula. Run it with that DGL, or train it again"
                )
            for attribute, value in _ADDED.get(name, {}).items():
                if not hasattr(self, attribute):
                    setattr(self, attribute, value)
            if name == "SAGEConv":
                _move_sage_bias(self)
            if name in _CHANGED and _has_the_name_dgl() and "mod_dict" not in state:  # from DGL 1.0
                warnings.warn(
                    f"this pickled {name} now computes as in DGL 2.1. If it is older, check its "
                    f"output: {_CHANGED[name]}, and a pickle does not say which release wrote it",
                    stacklevel=2,
                )


def _has_the_name_dgl() -> bool:
    """Otherwise DGL's pickles do not load, and this is one of our first release."""
    return getattr(sys.modules.get("dgl"), "DGLError", None) is DGLError


def _move_sage_bias(layer: Any) -> None:
    """DGL 0.6 to 0.9 kept it in the layer, and earlier releases had one in ``fc_neigh`` too."""
    if layer._aggre_type == "gcn":
        if not hasattr(layer, "bias"):
            layer.bias, layer.fc_neigh.bias = layer.fc_neigh.bias, None
        return
    order = [name for name, _ in layer.named_children() if name in ("fc_self", "fc_neigh")]
    if order != ["fc_self", "fc_neigh"]:  # They swapped in DGL 1.0: another bias is the user's.
        return
    for old in (layer, layer.fc_neigh):
        if isinstance(bias := getattr(old, "bias", None), nn.Parameter):
            own, old.bias = layer.fc_self.bias, None
            layer.fc_self.bias = bias if own is None else nn.Parameter(own + bias)
