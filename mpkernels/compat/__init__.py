"""mpkernels under the name ``dgl``, for programs and libraries that are not to be edited."""

from mpkernels.compat._name import install

__all__ = ["install"]
