"""Public data sets, read from a local folder and downloaded when missing."""

from mpkernels._pickles import publish as _publish
from mpkernels.data import utils as utils
from mpkernels.data._base import DGLDataset as DGLDataset
from mpkernels.data._files import fetch as fetch
from mpkernels.data._karate import KarateClubDataset as KarateClubDataset
from mpkernels.data._planetoid import CiteseerGraphDataset as CiteseerGraphDataset
from mpkernels.data._planetoid import CoraGraphDataset as CoraGraphDataset
from mpkernels.data._planetoid import PubmedGraphDataset as PubmedGraphDataset
from mpkernels.data._tolokers import TolokersDataset as TolokersDataset
from mpkernels.data._tu import TUDataset as TUDataset
from mpkernels.data._wn18rr import WN18RRDataset as WN18RRDataset

_publish(__name__)
