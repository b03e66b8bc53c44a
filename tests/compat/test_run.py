"""``python -m mpkernels run``, and the children of a process that has the name ``dgl``."""

import importlib
import os
import subprocess
import sys
from importlib.machinery import PathFinder
from pathlib import Path
from unittest import mock

import pytest

from mpkernels.__main__ import main
from mpkernels._conversion.real_dgl import import_real_dgl
from mpkernels._run import _python_options, run_if_asked
from tests.distributed.ranks import LOOPBACK

ROOT = Path(__file__).parents[2]

LOADER = """
import dgl
import torch

class Graphs(torch.utils.data.Dataset):
    def __len__(self):
        return 2

    def __getitem__(self, i):
        return dgl.graph(([0], [i + 1])), dgl.graph.__module__.partition(".")[0]

def load():
    loader = dgl.dataloading.GraphDataLoader(
        Graphs(), batch_size=2, num_workers=1, multiprocessing_context="spawn"
    )
    for batch, names in loader:
        print(batch.batch_num_nodes().tolist(), *names)
"""

MODEL = """
import dgl
import torch
from mpkernels import explain

class Net(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.dense = torch.nn.Linear(32, 32)

    def forward(self, g, h):
        src, dst = g.edges()
        g.edata["m"] = self.dense(h[src] * h[dst])
        g.update_all(dgl.function.copy_e("m", "m"), dgl.function.mean("m", "h"))
        return g.ndata["h"]

def gradients(model):
    torch.manual_seed(0)
    g, h = dgl.graph(tuple(torch.randint(500, (2, 20_000)))), torch.randn(500, 32)
    with explain() as report:
        model(g, h).square().sum().backward()
    print([(*call.functions, bool(call.fused)) for call in report.calls], flush=True)
    return [weight.grad for weight in model.parameters()]
"""
FUSED_ONCE = "[('Net.forward', True)]"


@pytest.fixture
def python(tmp_path):
    """Writes ``program.py`` into an empty folder, and runs the interpreter there."""

    def run(program, *arguments, status=0):
        (tmp_path / "program.py").write_text(program)
        path = os.pathsep.join([str(ROOT), *filter(None, [os.environ.get("PYTHONPATH")])])
        done = subprocess.run(
            [sys.executable, *arguments],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path, "OMP_NUM_THREADS": "1"},
            capture_output=True,
            text=True,
        )
        assert done.returncode == status, done.stderr
        return done.stdout.splitlines()

    return run


def test_a_script_starts_as_under_python(python, tmp_path):
    program = """
import sys
print(__name__, sys.argv, sys.path[0], sys.flags.bytes_warning, "torch" in sys.modules)
import dgl
print(dgl.graph.__module__.partition(".")[0])
sys.exit(3)
"""
    command = "-b", "-m", "mpkernels", "run", "program.py", "-h", "--", "a b"
    assert python(program, *command, status=3) == [
        f"__main__ ['program.py', '-h', '--', 'a b'] {tmp_path.resolve()} 1 False",
        "mpkernels",
    ]


@pytest.mark.parametrize(
    ("command", "options"),
    [
        ("-m mpkernels", []),
        ("-X dev -m mpkernels", ["-X", "dev"]),
        ("-um mpkernels", ["-u"]),
        ("-O -mmpkernels", ["-O"]),
        ("-Oummpkernels", ["-Ou"]),
    ],
)
def test_pythons_own_options_are_handed_on(command, options, monkeypatch):
    monkeypatch.setattr(sys, "argv", ["__main__.py", "run", "-m", "train"])
    monkeypatch.setattr(sys, "orig_argv", ["python", *command.split(), *sys.argv[1:]])
    assert _python_options() == options


def test_a_module_takes_over_the_process_with_the_name_handed_down(without_dgl, monkeypatch):
    arguments = ["run", "-m", "train", "--epochs=2"]
    monkeypatch.setattr(sys, "argv", ["__main__.py", *arguments])
    monkeypatch.setattr(sys, "orig_argv", ["python", "-m", "mpkernels", *arguments])
    with mock.patch("os.execv") as execv:
        main()
    execv.assert_called_once_with(sys.executable, [sys.executable, *arguments[1:]])
    assert PathFinder.find_spec("dgl", os.environ["PYTHONPATH"].split(os.pathsep)[:1])


@pytest.mark.slow
def test_the_workers_of_torchrun_have_the_name(python):
    program = "import os, dgl; print(os.environ['RANK'], dgl.graph.__module__.partition('.')[0])"
    # One node whose store is on a free port of this machine.
    options = "--rdzv-backend=c10d", "--rdzv-endpoint=127.0.0.1:0", "--local-addr=127.0.0.1"
    command = "-m", "mpkernels", "run", "-m", "torch.distributed.run", *options, "program.py"
    assert python(program, *command) == ["0 mpkernels"]


def test_install_reaches_spawned_workers_and_importing_does_not_install(python, tmp_path):
    (tmp_path / "library.py").write_text(LOADER)
    program = """
import os, sys

if __name__ == "__main__":
    before = list(sys.path), os.environ["PYTHONPATH"]
    import mpkernels.compat, mpkernels.plugin
    print("dgl" in sys.modules, (sys.path, os.environ["PYTHONPATH"]) == before)
    mpkernels.compat.install()
    import library
    library.load()
"""
    assert python(program, "program.py") == ["False True", "[2, 3] mpkernels mpkernels"]


@pytest.mark.parametrize(
    "arguments", [[], ["run"], ["run", "--plugin"], ["walk"], ["info", "more"]]
)
def test_a_wrong_command_gets_the_usage(arguments, capsys):
    with pytest.raises(SystemExit, match="2"):
        main(arguments)
    assert "usage: python -m mpkernels" in capsys.readouterr().err


def test_fuse_and_the_plugin_are_refused_together(capsys):
    with mock.patch("os.execv") as execv, pytest.raises(SystemExit, match="2"):
        main(["run", "--fuse", "--plugin", "program.py"])
    assert "--fuse needs our own graphs" in capsys.readouterr().err and not execv.called


def test_an_interpreter_that_would_ignore_the_name_is_refused(capsys):
    flags = mock.patch("sys.flags", ignore_environment=1)
    with flags, mock.patch("os.execv") as execv, pytest.raises(SystemExit, match="2"):
        main(["run", "program.py"])
    assert "-E and -I ignore" in capsys.readouterr().err and not execv.called


def test_torch_is_not_imported_before_the_program_starts(python, tmp_path):
    (tmp_path / "torch.py").write_text("raise SystemExit('torch was imported')")
    assert python("print('ran')", "-m", "mpkernels", "run", "program.py") == ["ran"]


def test_another_packages_run_command_is_left_alone(monkeypatch):
    monkeypatch.setattr(sys, "argv", ["-m", "run", "program.py"])
    monkeypatch.setattr(sys, "orig_argv", ["python", "-m", "my_mpkernels", *sys.argv[1:]])
    monkeypatch.setattr(os, "execv", lambda *_: pytest.fail("the process was taken over"))
    run_if_asked()


def test_the_plugin_imports_dgl_after_graphbolt_has_failed(without_dgl, tmp_path):
    (tmp_path / "dgl/graphbolt").mkdir(parents=True)
    (tmp_path / "dgl/__init__.py").write_text("from .base import *; from . import graphbolt")
    (tmp_path / "dgl/base.py").write_text("class DGLGraph: pass")
    (tmp_path / "dgl/graphbolt/__init__.py").write_text("raise FileNotFoundError('no library')")
    sys.path.insert(0, str(tmp_path))
    with pytest.raises(FileNotFoundError):
        importlib.import_module("dgl")
    dgl = import_real_dgl()
    assert dgl.DGLGraph is dgl.base.DGLGraph


def test_the_plugin_imports_real_dgl_unaided_and_children_inherit_it(python, dgl):
    program = """
import os, sys
print("torch" in sys.modules)
import torch
from dgl.ops import copy_u_sum
import dgl
g = dgl.graph(([0], [1]))
print(type(g).__module__, copy_u_sum(g, torch.tensor([3, 4])).tolist())  # DGL sums no integers.
print(os.environ["PYTHONPATH"].split(os.pathsep)[0] in sys.path)
"""
    lines = python(program, "-m", "mpkernels", "run", "--plugin", "program.py")
    assert lines == ["False", "dgl.heterograph [0, 3]", "True"]


def test_fuse_takes_each_outermost_module_call_in_spawned_children_too(python):
    program = """
def step():
    gradients(Net())

if __name__ == "__main__":
    step()
    torch.multiprocessing.get_context("spawn").Process(target=step).start()
"""
    command = "-m", "mpkernels", "run", "--fuse", "program.py"
    assert python(MODEL + program, *command) == [FUSED_ONCE] * 2


@pytest.mark.parametrize(
    "flags", [[], pytest.param(["--fuse"], marks=pytest.mark.slow)], ids=["fuse(model)", "--fuse"]
)
def test_a_fused_module_gets_the_same_gradients_under_ddp(flags, python, tmp_path, monkeypatch):
    program = f"""
import copy, os
from unittest import mock
import mpkernels

torch.distributed.init_process_group("gloo", "file://{tmp_path}/store", world_size=1, rank=0)
for find_unused in False, True:
    model = Net()
    model.unused = torch.nn.Linear(1, 1) if find_unused else None
    with mock.patch.dict(os.environ, MPKERNELS_FUSE="0"):
        want = gradients(copy.deepcopy(model))
    model = {"model" if flags else "mpkernels.fuse(model)"}
    model = torch.nn.parallel.DistributedDataParallel(model, find_unused_parameters=find_unused)
    model.register_comm_hook(None, lambda _, bucket: torch.futures.collect_all([]).then(
        lambda _: bucket.buffer() * 2  # shows that the gradients passed through DDP
    ))
    for _ in range(2):  # A gradient that DDP missed is an error in the next step.
        model.zero_grad()
        torch.testing.assert_close(
            [x if x is None else x / 2 for x in gradients(model)], want, rtol=1e-4, atol=1e-4
        )
torch.distributed.destroy_process_group()
"""
    monkeypatch.setenv(*next(iter(LOOPBACK.items())))
    lines = python(MODEL + program, "-m", "mpkernels", "run", *flags, "program.py")
    assert lines[1:3] == lines[4:] == [FUSED_ONCE] * 2
