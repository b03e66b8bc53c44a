"""Which models there are. A new one is a program, and a line here."""

import importlib
from dataclasses import dataclass, field

import torch

from benchmarks.models.programs import Program
from tests.clients.workers import PROGRAMS

_HERE = "benchmarks.models.programs"


@dataclass(frozen=True)
class Model:
    code: str  # whose it is
    size: str
    module: str
    function: str = "build"
    arguments: tuple[str, ...] = ()
    smaller: dict[str, int] = field(default_factory=dict)  # sizes that give a few edges fewer

    def build(self, **sizes: int) -> Program:
        """Imports ``dgl``, so only a worker may call it."""
        build = getattr(importlib.import_module(self.module), self.function)
        torch.manual_seed(0)
        return build(*self.arguments, **sizes)


def _ours(module: str, size: str, **smaller: int) -> Model:
    return Model("ours", size, f"{_HERE}.{module}", smaller=smaller)


def _dgls(function: str, size: str) -> Model:
    return Model("DGL", size, f"{_HERE}.dgl_layers", function)


def _dgllifes(function: str, size: str) -> Model:
    return Model("dgllife", size, f"{_HERE}.molecules", function)


def _tested(client: str, name: str, size: str) -> Model:
    return Model(client, size, f"tests.clients.{client}_programs", arguments=(name,))


MODELS = {
    "GAT-mailbox": _ours("mailbox_gat", "4 layers of 8 heads of 10; 25,000 edges", nodes=121),
    "GraphTransformer": _ours(
        "graph_transformer", "10 layers of 8 heads of 10; 48,000 edges", nodes=119
    ),
    "NGCF": _ours("ngcf", "3 layers of 64; 200,000 edges", ratings=99_000),
    "R-GCN": _ours("rgcn", "2 layers of 200, in blocks of 2; 40,000 edges", edges=39_600),
    "GatedGCN": _ours("gated_gcn", "4 layers of 70; 95,000 edges", nodes=118),
    "MeshGraphNet": _ours("mesh_graph_net", "15 layers of 128; 11,000 edges", side=43),
    "GAT-ops": _ours("ops_gat", "2 layers of 512; 356,000 edges", degree=87),
    "PNA": _dgls("pna", "4 layers of 5 towers of 14; 128 molecules"),
    "EGNN": _dgls("egnn", "4 layers of 128; 33,000 edges"),
    "RelGraphConv": _dgls("rel_graph_conv", "2 layers of 64, with 30 bases; 150,000 edges"),
    "DGCNN": _dgls("dgcnn", "4 layers of 64 to 256; 4 clouds of 1,024 points"),
    "MPNN": _dgllifes("mpnn", "6 steps of 64; 64 molecules"),
    "AttentiveFP": _dgllifes("attentive_fp", "2 layers of 200; 128 molecules"),
    "M3GNet": _tested("matgl", "M3GNet", "3 layers of 64, with forces; 8 crystals"),
    "ALIGNN": Model("alignn", "8 layers of 256; 16 crystals", f"{_HERE}.crystals", "alignn"),
}

_BATCHES = {"dgllife": "128 molecules of ESOL", "matgl": "8 crystals"}
CLIENTS = {
    f"{client}.{name}": _tested(client, name, _BATCHES[client])
    for client, names in PROGRAMS.items()
    for name in names
}
"""All that ``make test-clients`` checks. dgllife's need ``MPKERNELS_DATA``."""

ALL = MODELS | CLIENTS

IN_PYG = "GatedGCN", "GraphTransformer"

CHECKED_IN_FLOAT64 = {"DGCNN", "PNA"}
"""In float32, rounding picks other neighbours, and a small variance's root magnifies it."""
