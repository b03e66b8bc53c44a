"""Tools for writing a data set of one's own."""

from mpkernels._files.api import load_graphs as load_graphs
from mpkernels._files.api import load_labels as load_labels
from mpkernels._files.api import save_graphs as save_graphs
from mpkernels._pickles import publish as _publish
from mpkernels.data._archives import extract_archive as extract_archive
from mpkernels.data._download import download as download
from mpkernels.data._files import get_download_dir as get_download_dir
from mpkernels.data._files import load_info as load_info
from mpkernels.data._files import makedirs as makedirs
from mpkernels.data._files import save_info as save_info
from mpkernels.data._splits import Subset as Subset
from mpkernels.data._splits import split_dataset as split_dataset

_publish(__name__)
