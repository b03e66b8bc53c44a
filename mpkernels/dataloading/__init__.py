"""Loaders that turn a data set of graphs into a stream of batches."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels.dataloading._graph_loader import GraphDataLoader

__all__ = ["GraphDataLoader"]

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
