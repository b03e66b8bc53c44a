"""The example, under torchrun."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import mpkernels as mp
from tests.data import tiny
from tests.distributed.ranks import LOOPBACK, PATIENCE

EXAMPLE = Path(__file__).parents[2] / "examples" / "distributed_training.py"
EPOCHS = 5


def loss_on_the_whole_graph(data):
    g = mp.data.CoraGraphDataset(raw_dir=data, verbose=False)[0].remove_self_loop().add_self_loop()
    x, labels, train = (g.ndata[name] for name in ("feat", "label", "train_mask"))
    torch.manual_seed(3)
    first, second = mp.nn.GATConv(x.shape[1], 8, 8), mp.nn.GATConv(64, tiny.NUM_CLASSES, 1)
    parameters = [*first.parameters(), *second.parameters()]
    optimizer = torch.optim.Adam(parameters, lr=0.01, weight_decay=5e-4)
    for _ in range(EPOCHS):
        logits = second(g, first(g, x).flatten(1).relu()).flatten(1)
        loss = F.cross_entropy(logits[train], labels[train])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
    return loss.item()


def test_two_ranks_train_as_one_process_does(tmp_path):
    pytest.importorskip("pymetis")
    data, scratch = tmp_path / "data", tmp_path / "scratch"
    data.mkdir()
    scratch.mkdir()
    tiny.write_planetoid(data, "cora")
    torchrun = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    flags = [f"--epochs={EPOCHS}", "--model=gat", "--seed=3", f"--scratch={scratch}"]
    done = subprocess.run(
        [sys.executable, "-m", *torchrun, "--nproc-per-node=2", EXAMPLE, *flags],
        env=os.environ | LOOPBACK | {"MPKERNELS_DATA": str(data), "OMP_NUM_THREADS": "1"},
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("Final training loss") == 1
    assert float(done.stdout.split()[-1]) == pytest.approx(loss_on_the_whole_graph(data), abs=1e-5)
    assert list(scratch.iterdir()) == []
