"""The example, in our own ranks and under torchrun."""

import os
import subprocess
import sys
from functools import partial
from pathlib import Path

import pytest
import torch
import torch.nn.functional as F

import mpkernels as mp
from tests.data import tiny
from tests.distributed import jobs
from tests.distributed.ranks import LOOPBACK, PATIENCE, launch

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


@pytest.fixture
def flags(tmp_path):
    pytest.importorskip("pymetis")
    (tmp_path / "data").mkdir()
    (tmp_path / "scratch").mkdir()
    tiny.write_planetoid(tmp_path / "data", "cora")
    return [f"--epochs={EPOCHS}", "--model=gat", "--seed=3", f"--scratch={tmp_path / 'scratch'}"]


def check(output, folder):
    assert output.count("Final training loss") == 1, output
    expected = loss_on_the_whole_graph(folder / "data")
    assert float(output.split()[-1]) == pytest.approx(expected, abs=1e-5)
    assert list((folder / "scratch").iterdir()) == []


def test_two_ranks_train_as_one_process_does(flags, tmp_path):
    check("".join(launch(partial(jobs.script, EXAMPLE, flags), 2, tmp_path)), tmp_path)


@pytest.mark.slow
def test_under_torchrun(flags, tmp_path):
    torchrun = ["torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]
    settings = {"MPKERNELS_DATA": str(tmp_path / "data"), "OMP_NUM_THREADS": "1"}
    done = subprocess.run(
        [sys.executable, "-m", *torchrun, "--nproc-per-node=2", EXAMPLE, *flags],
        env=os.environ | LOOPBACK | settings,
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert done.returncode == 0, done.stderr
    check(done.stdout, tmp_path)
