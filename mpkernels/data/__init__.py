"""Public data sets, read from a local folder and downloaded when missing."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels._pickles import publish as _publish
from mpkernels.data import utils
from mpkernels.data._base import DGLDataset
from mpkernels.data._files import fetch
from mpkernels.data._karate import KarateClubDataset
from mpkernels.data._planetoid import CiteseerGraphDataset, CoraGraphDataset, PubmedGraphDataset
from mpkernels.data._tolokers import TolokersDataset
from mpkernels.data._tu import TUDataset
from mpkernels.data._wn18rr import WN18RRDataset

__all__ = [
    "CiteseerGraphDataset",
    "CoraGraphDataset",
    "DGLDataset",
    "KarateClubDataset",
    "PubmedGraphDataset",
    "TUDataset",
    "TolokersDataset",
    "WN18RRDataset",
    "fetch",
    "utils",
]

_publish(__name__)

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
