"""A graph as text."""

from collections.abc import Sequence
from typing import Any

import torch

from mpkernels._graphs.graph import Graph
from mpkernels._graphs.lazy import row_models
from mpkernels._graphs.rows import describe
from mpkernels._graphs.storage import Table


def summary(g: Graph) -> str:
    """The counts, what is not as by default, and a line for each table that has fields."""
    groups: list[tuple[str, str, Sequence[Any], Sequence[Table]]]
    if g.is_block:
        sources, destinations = g._node_tables("u"), g._node_tables("v")
        groups = [
            ("src_nodes", "srcdata", g.srctypes, sources),
            ("dst_nodes", "dstdata", g.dsttypes, destinations),
        ]
    else:
        groups = [("nodes", "ndata", g.ntypes, g._nodes)]
    groups.append(("edges", "edata", g.canonical_etypes, [r.edges for r in g._relations]))
    is_heterogeneous = len(set(g.ntypes)) > 1 or len(g._relations) > 1

    details, lines = [], []
    for what, view, types, tables in groups:
        counts = {key: table.rows.total for key, table in zip(types, tables, strict=True)}
        details.append(f"num_{what}={counts if is_heterogeneous else tables[0].rows.total}")
        lines += _field_lines(
            f"{what.replace('_', '')}[{{!r}}].data" if is_heterogeneous else view, types, tables
        )
    if g.batch_size != 1:
        details.append(f"batch_size={g.batch_size}")
    if g.idtype != torch.int64:
        details.append(f"idtype={g.idtype}")
    if g.device.type != "cpu":
        details.append(f"device='{g.device}'")
    return (
        f"{'Block' if g.is_block else 'Graph'}("
        + ",\n      ".join([", ".join(details), *lines])
        + ")"
    )


def _field_lines(view: str, types: Sequence[Any], tables: Sequence[Table]) -> list[str]:
    lines = []
    for key, table in zip(types, tables, strict=True):
        models = row_models(table).items()
        if fields := [f"{name!r}: {describe(x, table.rows.total)}" for name, x in models]:
            lines.append(f"{view.format(key)}={{{', '.join(fields)}}}")
    return lines
