"""Each example reaches its score under ``run --fuse``. tests/compat has the flag's quick tests."""

import os
import subprocess
import sys

import pytest

from tests.distributed.ranks import LOOPBACK

pytestmark = pytest.mark.slow

# The test's graphs are too small to be recorded unless the threshold goes.
RECORDED = """
import os, runpy, sys
from mpkernels._fusion import scope
scope.THRESHOLD = 0
del sys.argv[0]
sys.path.insert(0, os.path.dirname(sys.argv[0]))
runpy.run_path(sys.argv[0], run_name="__main__")
"""


def score(*command):
    environment = os.environ | LOOPBACK | {"OMP_NUM_THREADS": "1"}
    command = sys.executable, "-m", "mpkernels", "run", *command
    return float(subprocess.check_output(command, env=environment).split()[-1])


@pytest.mark.usefixtures("families", "tastes")
@pytest.mark.parametrize(
    "command",
    [
        "explanation --epochs 10 --steps 10 --out {folder}/picture.png",
        "graph_classification --epochs 3",
        "graph_transformer --epochs 5",
        "link_prediction --epochs 5",
        "minibatch_sage --dataset cora --epochs 5",
        "node_classification --model gat --epochs 5",
        "recommendation --epochs 2",
        "relational_gcn --epochs 1",
    ],
    ids=lambda command: command.split()[0],
)
def test_the_score_is_the_same(command, run, example, tmp_path):
    name, *flags = (word.format(folder=tmp_path) for word in command.split())
    fused = score("--fuse", "-c", RECORDED, example(name).__file__, *flags)
    assert fused == pytest.approx(run(name, *flags), abs=0.01)


@pytest.mark.usefixtures("run")  # for its data
def test_the_loss_is_the_same_on_two_ranks(example):
    pytest.importorskip("pymetis")
    torchrun = "-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"
    ranks = *torchrun, "--nproc-per-node=2"
    program = example("distributed_training").__file__, "--model=gat", "--epochs=5"
    fused = score("--fuse", *ranks, "--no-python", sys.executable, "-c", RECORDED, *program)
    assert fused == pytest.approx(score(*ranks, *program), abs=1e-4)
