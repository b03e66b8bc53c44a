"""Tools for writing a data set of one's own."""

import typing as _typing

from mpkernels._errors import refuse_other_names as _refuse_other_names
from mpkernels._files.api import load_graphs, load_labels, save_graphs
from mpkernels._pickles import publish as _publish
from mpkernels.data._archives import extract_archive
from mpkernels.data._download import download
from mpkernels.data._files import get_download_dir, load_info, makedirs, save_info
from mpkernels.data._splits import Subset, split_dataset

__all__ = [
    "Subset",
    "download",
    "extract_archive",
    "get_download_dir",
    "load_graphs",
    "load_info",
    "load_labels",
    "makedirs",
    "save_graphs",
    "save_info",
    "split_dataset",
]

_publish(__name__)

if not _typing.TYPE_CHECKING:
    __getattr__ = _refuse_other_names(__name__)
