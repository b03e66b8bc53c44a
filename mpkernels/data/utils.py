"""Tools for writing a data set of one's own."""

from mpkernels._files.api import load_graphs as load_graphs
from mpkernels._files.api import load_labels as load_labels
from mpkernels._files.api import save_graphs as save_graphs
from mpkernels._pickles import publish as _publish
from mpkernels.data._archives import extract_archive as extract_archive
from mpkernels.data._download import check_sha1 as check_sha1
from mpkernels.data._download import download as download
from mpkernels.data._files import get_download_dir as get_download_dir
from mpkernels.data._files import load_info as load_info
from mpkernels.data._files import makedirs as makedirs
from mpkernels.data._files import save_info as save_info
from mpkernels.data._helpers import deprecate_property as deprecate_property
from mpkernels.data._helpers import load_tensors as load_tensors
from mpkernels.data._helpers import loadtxt as loadtxt
from mpkernels.data._helpers import save_tensors as save_tensors
from mpkernels.data._splits import Subset as Subset
from mpkernels.data._splits import add_node_property_split as add_node_property_split
from mpkernels.data._splits import add_nodepred_split as add_nodepred_split
from mpkernels.data._splits import generate_mask_tensor as generate_mask_tensor
from mpkernels.data._splits import idx2mask as idx2mask
from mpkernels.data._splits import mask_nodes_by_property as mask_nodes_by_property
from mpkernels.data._splits import split_dataset as split_dataset

deprecate_class = deprecate_function = deprecate_property

_publish(__name__)
