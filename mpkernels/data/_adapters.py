"""Any data set with the splits that a task needs. OGB's sets bring their own."""

import json
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Any

import numpy as np
import torch
from torch import Tensor

from mpkernels._arguments import at_least
from mpkernels._conversion.construct import graph
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError
from mpkernels._files.atomic import replacing
from mpkernels.data._arrays import integers
from mpkernels.data._base import DGLDataset
from mpkernels.data._builtin import cache_path
from mpkernels.data._files import dgl_dir
from mpkernels.data._splits import MASKS, checked_ratio, cut, masks_of, split_nodes

_OGB_PARTS = ("train", "valid", "test")


class _Adapter(DGLDataset):
    g: DGLGraph

    def __init__(
        self, dataset: Any, task: str, split_ratio: Sequence[float] | None, **kwargs: Any
    ) -> None:
        self.dataset, self.split_ratio = dataset, split_ratio
        self._ratio = None if split_ratio is None else checked_ratio(split_ratio, "split_ratio")
        kwargs["raw_dir"] = kwargs.get("raw_dir") or dgl_dir()
        name = f"{getattr(dataset, 'name', type(dataset).__name__)}-as-{task}"
        super().__init__(name, hash_key=(np.array(split_ratio).tolist(),), **kwargs)

    def _download(self) -> None:
        pass

    def _random(self) -> Any:
        """NumPy's generator, in the state that it had the first time.

        So a split lasts from run to run, as in DGL, and yet follows the data if that changes.
        """
        path = cache_path(self, ".json")
        if not self._force_reload:
            with suppress(OSError, LookupError, TypeError, ValueError):
                (random := np.random.RandomState()).set_state(json.loads(path.read_text()))
                return random
        state = np.random.get_state(legacy=False)
        with suppress(OSError), replacing(path) as file:
            file.write(json.dumps(state, default=np.ndarray.tolist).encode())
        return np.random

    def _without_split(self) -> DGLError:
        return DGLError(f"the data set of {self.name} has no split of its own: give split_ratio")

    def __getitem__(self, idx: Any) -> Any:
        """The whole graph, after `transform`. Its index is 0."""
        g = (self.g,)[idx]
        return g if self._transform is None else self._transform(g)

    def __len__(self) -> int:
        return 1

    def __iter__(self) -> Iterator[Any]:
        return (self[i] for i in range(len(self)))


class AsNodePredDataset(_Adapter):
    """A copy of a set's first graph, whose nodes have `label` and the three masks.

    It has `num_classes`, and the masks' ids as `train_idx`, `val_idx` and `test_idx`.

    Args:
        dataset: A set whose graph has `ndata["label"]`, or one of OGB's.
        split_ratio: Fractions for training, validation and testing. The split is drawn once, and
            is the same in later runs until `force_reload`. By default, the set's own split.
        target_ntype: The type of the labelled nodes.
        kwargs: Arguments of `DGLDataset`.
    """

    def __init__(
        self,
        dataset: Any,
        split_ratio: Sequence[float] | None = None,
        target_ntype: str | None = None,
        **kwargs: Any,
    ) -> None:
        self.target_ntype = target_ntype
        super().__init__(dataset, "nodepred", split_ratio, **kwargs)

    def process(self) -> None:
        is_ogb = hasattr(self.dataset, "get_idx_split")
        self.g = (self.dataset[0][0] if is_ogb else self.dataset[0]).clone()
        fields, size = self.g.nodes[self.target_ntype].data, self.g.num_nodes(self.target_ntype)
        if is_ogb:
            fields["label"] = self._of_target(self.dataset[0][1]).squeeze(-1)
        if "label" not in fields:
            raise DGLError(f"the nodes need the field 'label', but have only {list(fields)}")
        if self._ratio is not None:
            split_nodes(self.g, self._ratio, self.target_ntype, self._random())
        elif is_ogb:
            split = self.dataset.get_idx_split()
            fields.update(masks_of((self._of_target(split[part]) for part in _OGB_PARTS), size))
        elif not set(MASKS) <= set(fields):
            raise self._without_split()
        ids = (fields[mask].nonzero().squeeze(1) for mask in MASKS)
        self.train_idx, self.val_idx, self.test_idx = ids
        num_classes = getattr(self.dataset, "num_classes", None)
        self.num_classes = num_classes or len(fields["label"].unique())

    def _of_target(self, values: Any) -> Any:
        return values[self.target_ntype] if isinstance(values, dict) else values


class AsLinkPredDataset(_Adapter):
    """A set's first graph, split into `train_graph`, `val_edges` and `test_edges`.

    The last two are `((src, dst), (negative_src, negative_dst))`. Each edge is assigned by itself,
    so its reverse may be in another part. `neg_ratio` is the number of negative pairs for each
    edge, and these are distinct. The other arguments are those of `AsNodePredDataset`.
    """

    def __init__(
        self,
        dataset: Any,
        split_ratio: Sequence[float] | None = None,
        neg_ratio: int = 3,
        **kwargs: Any,
    ) -> None:
        self.neg_ratio = neg_ratio
        super().__init__(dataset, "linkpred", split_ratio, **kwargs)

    def process(self) -> None:
        self.g = self.train_graph = g = self.dataset[0]
        self.num_nodes = g.num_nodes()
        if self._ratio is None:
            if not hasattr(self.dataset, "get_edge_split"):
                raise self._without_split()
            split = self.dataset.get_edge_split()
            self.val_edges, self.test_edges = _ogb_edges(split["valid"]), _ogb_edges(split["test"])
            return
        ends, random = torch.stack(g.edges()).long(), self._random()
        parts = cut(random.permutation(g.num_edges()), self._ratio)
        train, val, test = (ends[:, ids] for ids in parts)
        sizes = (g.num_edges() * self._ratio[1:]).astype(int)
        sizes *= at_least(0, self.neg_ratio, "neg_ratio")
        negative = _non_edges(ends.cpu().numpy(), self.num_nodes, sizes.sum(), random).to(g.device)
        num_val = sizes[0] * negative.shape[1] // max(sizes.sum(), 1)
        self.val_edges = val.unbind(), negative[:, :num_val].unbind()
        self.test_edges = test.unbind(), negative[:, num_val:].unbind()
        self.train_graph = graph(train.unbind(), num_nodes=self.num_nodes)
        if "feat" in g.ndata:
            self.train_graph.ndata["feat"] = g.ndata["feat"]

    @property
    def feat_size(self) -> int:
        """The width of `ndata["feat"]`."""
        return self.train_graph.ndata["feat"].shape[-1]


def _ogb_edges(part: dict[str, Tensor]) -> tuple[Any, Any]:
    if "edge" in part:
        return part["edge"].unbind(1), part["edge_neg"].unbind(1)
    src, negative = part["source_node"], part["target_node_neg"]
    repeated = src.repeat_interleave(negative.shape[1])
    return (src, part["target_node"]), (repeated, negative.flatten())


def _non_edges(ends: np.ndarray, n: int, count: int, random: Any) -> Tensor:
    """Distinct pairs that are neither edges nor loops: `count` of them, or all that there are."""
    taken = np.union1d(ends[0] * n + ends[1], np.arange(n) * (n + 1))
    free = n * n - len(taken)
    ranks = np.random.default_rng(random.randint(2**31)).choice(free, min(count, free), False)
    keys = ranks + (taken - np.arange(len(taken))).searchsorted(ranks, "right")
    return integers(np.divmod(keys, n))


class AsGraphPredDataset(_Adapter):
    """A set of graphs and labels, with the ids `train_idx`, `val_idx` and `test_idx`.

    It has `num_tasks`, and `num_classes`, which is None for regression. The arguments are those of
    `AsNodePredDataset`.
    """

    def __init__(
        self, dataset: Any, split_ratio: Sequence[float] | None = None, **kwargs: Any
    ) -> None:
        super().__init__(dataset, "graphpred", split_ratio, **kwargs)

    def process(self) -> None:
        if self._ratio is not None:
            parts = list(map(integers, cut(self._random().permutation(len(self)), self._ratio)))
        elif hasattr(self.dataset, "get_idx_split"):
            split = self.dataset.get_idx_split()
            parts = [split["train"], split["valid" if "valid" in split else "val"], split["test"]]
        elif all(hasattr(self.dataset, mask) for mask in MASKS):
            parts = [getattr(self.dataset, mask).nonzero().squeeze(1) for mask in MASKS]
        else:
            raise self._without_split()
        self.train_idx, self.val_idx, self.test_idx = parts
        self.num_classes = getattr(self.dataset, "num_classes", None)
        self.num_tasks = getattr(self.dataset, "num_tasks", 1)

    def __getitem__(self, idx: Any) -> Any:
        """The item of the set that it was given."""
        return self.dataset[idx]

    def __len__(self) -> int:
        return len(self.dataset)

    @property
    def node_feat_size(self) -> int | None:
        """The width of `ndata["feat"]`, or None without that field."""
        return _width(self[0][0].ndata)

    @property
    def edge_feat_size(self) -> int | None:
        """The width of `edata["feat"]`, or None without that field."""
        return _width(self[0][0].edata)


def _width(fields: Any) -> int | None:
    return fields["feat"].shape[-1] if "feat" in fields else None
