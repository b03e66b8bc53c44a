"""Layers that hold a module for each type of node or edge."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

import torch
from torch import Tensor, nn

from mpkernels._arguments import check_choice
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels._graphs.graph import checked_graph
from mpkernels._graphs.storage import Canonical, missing
from mpkernels._passing.multi_update import CROSS_REDUCERS
from mpkernels._primitives.compute import check_field
from mpkernels.nn._checks import check_dense_or_sparse, check_input
from mpkernels.nn._old_pickles import ChangedInDGL
from mpkernels.nn._options import check_sizes

_Key = TypeVar("_Key")
_ByNodeType = Mapping[str, Tensor]


def _by_type(name: str, values: Any) -> Any:
    if not hasattr(values, "items"):  # torch's ModuleDict and ParameterDict are not Mappings
        raise DGLError(f"{name} must be a dictionary by type, but got {type(values).__name__}")
    return values


def _module(modules: nn.ModuleDict, *keys: object) -> nn.Module:
    """The module for the first of ``keys`` that has one. The keys are stored as strings."""
    for key in keys:
        if str(key) in modules:
            return modules[str(key)]
    raise missing("module for the type", keys[0], modules)


class HeteroGraphConv(ChangedInDGL):
    """Runs a layer on each relation, and combines the results that reach the same node type.

    Args:
        mods: A layer for each edge type, by its name or its canonical triple. Each is told to
            accept nodes that no edge enters, since another relation may reach them.
        aggregate: ``"sum"``, ``"mean"``, ``"max"``, ``"min"``, ``"stack"`` (along dimension 1), or
            a function of the list of results and the node type.
    """

    def __init__(
        self,
        mods: Mapping[Any, nn.Module],
        aggregate: str | Callable[[list[Tensor], str], Tensor] = "sum",
    ) -> None:
        super().__init__()
        if not callable(aggregate):
            check_choice("aggregate", aggregate, tuple(CROSS_REDUCERS))
        for etype, layer in _by_type("mods", mods).items():
            if not (layer is None or isinstance(layer, nn.Module)):
                raise DGLError(f"mods[{etype!r}] must be a module, but got {shown(layer)}")
        self.mods = nn.ModuleDict({str(etype): layer for etype, layer in mods.items()})
        self.agg_fn = aggregate
        for layer in mods.values():
            if callable(allow := getattr(layer, "set_allow_zero_in_degree", None)):
                allow(True)

    def forward(
        self,
        g: DGLGraph,
        inputs: _ByNodeType | tuple[_ByNodeType, _ByNodeType],
        mod_args: Mapping[Any, tuple[Any, ...]] | None = None,
        mod_kwargs: Mapping[Any, Mapping[str, Any]] | None = None,
    ) -> dict[str, Tensor]:
        """Maps features by node type, or a pair of such for sources and destinations, to new ones.

        A relation that lacks features at either end is left out, and so is a node type that no
        relation reaches. ``mod_args`` and ``mod_kwargs`` hold more arguments for the layers, by
        an edge type's name or its canonical triple.
        """
        results: dict[str, list[Tensor]] = {ntype: [] for ntype in checked_graph(g).dsttypes}
        sides = inputs if isinstance(inputs, tuple) and len(inputs) == 2 else (inputs, inputs)
        sources, destinations = (_by_type("inputs", side) for side in sides)
        if g.is_block and not isinstance(inputs, tuple):
            for ntype in filter(results.__contains__, sources):
                check_field(sources[ntype], ntype)
            destinations = {t: x[: g.num_dst_nodes(t)] for t, x in sources.items() if t in results}
        relations = g.canonical_etypes
        args = self._by_relation("mod_args", mod_args, relations)
        kwargs = self._by_relation("mod_kwargs", mod_kwargs, relations)
        for relation in relations:
            src, name, dst = relation
            if src not in sources or dst not in destinations:
                if src in sources and not (g.is_block or isinstance(inputs, tuple)):
                    raise missing("input for the node type", dst, destinations)
                continue
            layer, feat = _module(self.mods, relation, name), (sources[src], destinations[dst])
            out = layer(g[relation], feat, *args.get(relation, ()), **kwargs.get(relation, {}))
            results[dst].append(out)
        return {ntype: self._combine(parts, ntype) for ntype, parts in results.items() if parts}

    def _by_relation(self, what: str, given: Any, relations: list[Canonical]) -> dict[Any, Any]:
        """Each relation's entry. As in ``mods``, a triple comes before a name."""
        if not given:
            return {}
        known = {key for relation in relations for key in (relation[1], relation)}
        for key in set(_by_type(what, given)) - known:
            # A subgraph may lack an edge type that has a layer, under its name or its triple.
            name = key[1] if isinstance(key, tuple) and len(key) == 3 else key
            has_layer = any(text == name or f", {name!r}, " in text for text in self.mods)
            if str(key) not in self.mods and (name in known or not has_layer):
                raise DGLError(f"{what} has the key {key!r}, but the edge types are {relations}")
        return {r: given[key] for r in relations for key in (r[1], r) if key in given}

    def _combine(self, parts: list[Tensor], ntype: str) -> Tensor:
        if callable(self.agg_fn):
            return self.agg_fn(parts, ntype)
        shapes = [tuple(part.shape) for part in parts]
        if any(shape != shapes[0] for shape in shapes):
            raise DGLError(f"the results for {ntype!r} need one shape, but have {shapes}")
        if self.agg_fn == "sum" and len(parts) == 1:
            return parts[0].clone()  # The layer may have saved it, or returned its own input.
        return CROSS_REDUCERS[self.agg_fn](parts)


class HeteroLinear(nn.Module):
    """A dense layer for each key of ``in_size``, from that width to ``out_size``."""

    def __init__(self, in_size: Mapping[Any, int], out_size: int, bias: bool = True) -> None:
        super().__init__()
        check_sizes(out_size=out_size)
        for width in _by_type("in_size", in_size).values():
            check_sizes(in_size=width)
        self.linears = nn.ModuleDict(
            {str(key): nn.Linear(width, out_size, bias) for key, width in in_size.items()}
        )

    def forward(self, feat: Mapping[_Key, Tensor]) -> dict[_Key, Tensor]:
        """Applies each key's layer to its rows."""
        out = {}
        for key, rows in _by_type("feat", feat).items():
            linear = _module(self.linears, key)
            check_dense_or_sparse(f"feat[{key!r}]", rows)
            check_input(rows if rows.dim() > 1 else rows[None], linear, f"feat[{key!r}]")
            out[key] = linear(rows)
        return out


class HeteroEmbedding(nn.Module):
    """A table for each key of ``num_embeddings``, with that many rows of ``embedding_dim``."""

    def __init__(self, num_embeddings: Mapping[Any, int], embedding_dim: int) -> None:
        super().__init__()
        check_sizes(1, embedding_dim=embedding_dim)
        for rows in _by_type("num_embeddings", num_embeddings).values():
            check_sizes(num_embeddings=rows)
        self.raw_keys = {str(key): key for key in num_embeddings}
        self.embeds = nn.ModuleDict(
            {str(key): nn.Embedding(rows, embedding_dim) for key, rows in num_embeddings.items()}
        )

    @property
    def weight(self) -> dict[Any, Any]:
        """Each key's whole table."""
        return {key: self.embeds[text].weight for text, key in self.raw_keys.items()}

    def reset_parameters(self) -> None:
        """Draws Glorot-uniform tables. A new layer has torch's standard normal ones."""
        for table in self.weight.values():
            nn.init.xavier_uniform_(table)

    def forward(self, input_ids: Mapping[_Key, Tensor]) -> dict[_Key, Tensor]:
        """Looks up each key's ids in its table."""
        by_type = _by_type("input_ids", input_ids)
        return {key: self._look_up(key, ids) for key, ids in by_type.items()}

    def _look_up(self, key: object, ids: Tensor) -> Tensor:
        check_dense_or_sparse(f"the ids of {key!r}", ids)
        if ids.dtype not in (torch.int32, torch.int64):
            raise DGLError(f"the ids of {key!r} must be int32 or int64, but got {ids.dtype}")
        table = _module(self.embeds, key)
        try:
            return table(ids)
        except IndexError as error:  # torch checks the ids anyway, but does not say which is bad
            raise DGLError(
                f"the ids of {key!r} must be at least 0 and below {table.num_embeddings}, "
                f"but run from {int(ids.min())} to {int(ids.max())}"
            ) from error
