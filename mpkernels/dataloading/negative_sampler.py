"""Negative samplers, for ``as_edge_prediction_sampler``."""

from mpkernels.dataloading._negative import GlobalUniform, PerSourceUniform, Uniform

__all__ = ["GlobalUniform", "PerSourceUniform", "Uniform"]
