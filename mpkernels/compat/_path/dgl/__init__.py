"""mpkernels, under the name ``dgl``."""

from mpkernels.compat._modules import register as _register

_register()
