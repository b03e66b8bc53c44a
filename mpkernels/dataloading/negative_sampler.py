"""Negative samplers, for ``as_edge_prediction_sampler``."""

from mpkernels._pickles import publish as _publish
from mpkernels.dataloading._negative import GlobalUniform, PerSourceUniform, Uniform

__all__ = ["GlobalUniform", "PerSourceUniform", "Uniform"]

_publish(__name__, weights_only=True)
