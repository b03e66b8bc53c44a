"""The loaders under the real Lightning and Accelerate, on one process and on two."""

import os
import re
from pathlib import Path

import lightning
import pytest
import torch
import torch.distributed as dist
from accelerate import Accelerator

import mpkernels as mp
from mpkernels.dataloading import DataLoader, GraphDataLoader, NeighborSampler
from tests.distributed.ranks import launch

NODES = list(range(24))
WORKER = {"num_workers": 1, "multiprocessing_context": "fork"}


def sampled(**options):
    g = mp.graph((NODES, NODES[::-1]))
    g.ndata["id"] = torch.arange(24.0)[:, None]
    return DataLoader(g, NODES, NeighborSampler([2]), batch_size=5, **options)


def batched(**options):
    graphs = [mp.graph(([0], [0])) for _ in NODES]
    for node, g in enumerate(graphs):
        g.ndata["id"] = torch.full((1, 1), float(node))
    return GraphDataLoader(graphs, batch_size=5, **options)


class Model(lightning.LightningModule):
    """Notes the nodes that each stage sees. With ``make``, it has loaders of its own."""

    def __init__(self, make=None):
        super().__init__()
        self.layer, self.make, self.seen = mp.nn.SAGEConv(1, 1, "mean"), make, {}

    def forward(self, batch, stage="predict"):
        g = batch if isinstance(batch, mp.DGLGraph) else batch[2][0]
        self.seen.setdefault(stage, []).extend(g.dstdata["id"].flatten().int().tolist())
        return self.layer(g, g.srcdata["id"]).mean()

    def training_step(self, batch):
        return self(batch, f"fit {self.current_epoch}")

    def validation_step(self, batch):
        self(batch, "validate")

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 1e-3)

    def train_dataloader(self):
        return self.make(shuffle=True)

    def predict_dataloader(self):
        return self.make()


def join_ranks():
    """What a launcher tells its processes. They have met already."""
    size, rank = (dist.get_world_size(), dist.get_rank()) if dist.is_initialized() else (1, 0)
    if size > 1:
        os.environ.update(RANK=str(rank), LOCAL_RANK=str(rank), MASTER_ADDR="127.0.0.1")
        os.environ.update(WORLD_SIZE=str(size), LOCAL_WORLD_SIZE=str(size))
    return size


def under_lightning(folder):
    size, found = join_ranks(), {}

    def run(make, in_hooks):
        model = Model(make)
        options = {"devices": size, "strategy": "ddp" if size > 1 else "auto", "barebones": True}
        trainer = lightning.Trainer(accelerator="cpu", max_epochs=2, **options)
        trainer.fit(model, None if in_hooks else make(shuffle=True))
        trainer.validate(model, make(), verbose=False)
        trainer.predict(model, None if in_hooks else make())
        return model.seen | {"weight": model.layer.fc_self.weight.item()}

    for make, in_hooks, options in [
        (sampled, False, {}),
        (sampled, True, WORKER),
        (sampled, False, WORKER | {"persistent_workers": True}),
        (batched, False, {}),
        (batched, True, {}),
    ]:
        options = options | {"use_ddp": size > 1}
        found[len(found)] = run(lambda m=make, o=options, **more: m(**o, **more), in_hooks)
    return found, run(sampled, False)


def under_accelerate(folder):
    size, accelerator, found = join_ranks(), Accelerator(cpu=True), {}
    assert accelerator.num_processes == size
    for options in {}, WORKER, {"use_ddp": size > 1}, WORKER | {"multiprocessing_context": "spawn"}:
        model = Model()
        loaders = sampled(shuffle=True, **options), sampled(**options)
        wrapped, optimizer, train, test = accelerator.prepare(
            model, model.configure_optimizers(), *loaders
        )
        for epoch in range(1 if options.get("multiprocessing_context") == "spawn" else 2):
            for batch in train:
                optimizer.zero_grad()
                accelerator.backward(wrapped(batch, f"fit {epoch}"))
                optimizer.step()
        gathered = [accelerator.gather_for_metrics(nodes) for _, nodes, _ in test]
        assert torch.cat(gathered).tolist() == NODES
        found[len(found)] = model.seen | {"weight": model.layer.fc_self.weight.item()}
    return found


def on_ranks(job, size, folder):
    results = launch(job, size, folder) if size > 1 else [job(folder)]
    assert not any(isinstance(result, str | None) for result in results), results
    return results


@pytest.mark.parametrize("size", [1, 2])
def test_lightning_fits_validates_and_predicts(size, tmp_path):
    sharded, whole = zip(*on_ranks(under_lightning, size, tmp_path), strict=True)
    stages = ["fit 0", "fit 1", "validate", "predict"]
    for case in sharded[0]:
        ranks = [found[case] for found in sharded]
        for stage in stages:
            assert sorted(node for seen in ranks for node in seen[stage]) == NODES, (case, stage)
        assert ranks[0]["fit 0"] != ranks[0]["fit 1"]
        assert ranks[0]["weight"] == ranks[-1]["weight"]
    # As in DGL, each rank has all the nodes unless use_ddp is set.
    assert all(sorted(seen[stage]) == NODES for seen in whole for stage in stages)


@pytest.mark.parametrize("size", [1, 2])
def test_accelerate_deals_out_each_epoch_once(size, tmp_path):
    results = on_ranks(under_accelerate, size, tmp_path)
    for case, first in results[0].items():
        nodes = [node for found in results for node in found[case]["fit 0"]]
        assert set(nodes) == set(NODES) and len(nodes) == (24 if size == 1 else 30)  # filled up
        assert first["fit 0"] != first.get("fit 1")
        assert first["weight"] == results[-1][case]["weight"]


def test_the_page_runs(tmp_path, monkeypatch):
    page = Path(__file__).parents[2].joinpath("docs", "lightning.md").read_text("utf-8")
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "page"}
    for block in re.findall(r"(?ms)^```py\n(.*?)^```", page):
        exec(block, names)
    assert torch.cat(names["logits"]).shape == (1000, 3)
