"""Functions that load a data set by its name."""

from argparse import ArgumentParser
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

from mpkernels._errors import DGLError, shown
from mpkernels.data import _knowledge, _node_sets, _planetoid
from mpkernels.data._base import DGLDataset


class _UnknownName(DGLError, ValueError):
    """DGL's programs expect a `ValueError` here."""


def _load(name: Any, sets: Mapping[str, Callable[[], DGLDataset]]) -> DGLDataset:
    if name not in tuple(sets):
        raise _UnknownName(f"the data set must be one of {tuple(sets)}, not {shown(name)}")
    return sets[name]()


def register_data_args(parser: ArgumentParser) -> None:
    """Adds the option `--dataset`, which `load_data` reads."""
    parser.add_argument("--dataset", help="cora, citeseer, pubmed, reddit or reddit-self-loop")


def load_data(args: Any) -> DGLDataset:
    """The set `args.dataset`: "cora", "citeseer", "pubmed", "reddit" or "reddit-self-loop"."""
    if str(args.dataset).startswith("reddit"):
        return _node_sets.RedditDataset(self_loop="self-loop" in args.dataset)
    names = ("cora", "citeseer", "pubmed")
    sets = {name: partial(_planetoid.CitationGraphDataset, name) for name in names}
    return _load(args.dataset, {**sets, "reddit": _node_sets.RedditDataset})


def load_knowledge_graph(dataset: str) -> DGLDataset:
    """The set "wn18", "FB15k" or "FB15k-237". DGL calls this `knowledge_graph.load_data`."""
    sets = _knowledge.WN18Dataset, _knowledge.FB15kDataset, _knowledge.FB15k237Dataset
    return _load(dataset, {cls._set: cls for cls in sets})


def AmazonCoBuy(name: str) -> DGLDataset:
    """`AmazonCoBuyComputerDataset` for "computers", or `AmazonCoBuyPhotoDataset` for "photo"."""
    computers, photo = _node_sets.AmazonCoBuyComputerDataset, _node_sets.AmazonCoBuyPhotoDataset
    return _load(name, {"computers": computers, "photo": photo})


def Coauthor(name: str) -> DGLDataset:
    """`CoauthorCSDataset` for "cs", or `CoauthorPhysicsDataset` for "physics"."""
    cs, physics = _node_sets.CoauthorCSDataset, _node_sets.CoauthorPhysicsDataset
    return _load(name, {"cs": cs, "physics": physics})
