"""Public data sets, read from a local folder and downloaded when missing."""

from mpkernels.data._karate import KarateClubDataset
from mpkernels.data._planetoid import CiteseerGraphDataset, CoraGraphDataset, PubmedGraphDataset
from mpkernels.data._tolokers import TolokersDataset
from mpkernels.data._tu import TUDataset

__all__ = [
    "CiteseerGraphDataset",
    "CoraGraphDataset",
    "KarateClubDataset",
    "PubmedGraphDataset",
    "TUDataset",
    "TolokersDataset",
]
