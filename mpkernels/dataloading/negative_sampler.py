"""Negative samplers, for ``as_edge_prediction_sampler``."""

from mpkernels._pickles import publish as _publish
from mpkernels.dataloading._negative import GlobalUniform as GlobalUniform
from mpkernels.dataloading._negative import PerSourceUniform as PerSourceUniform
from mpkernels.dataloading._negative import Uniform as Uniform

_publish(__name__, weights_only=True)
