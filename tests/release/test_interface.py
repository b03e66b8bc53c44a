"""Every module, name, argument, op and command of the release is still there. More may come."""

import ast
import importlib
import inspect
import os
import runpy
import sys
from collections import defaultdict
from pathlib import Path
from unittest import mock

import pytest
import torch

import mpkernels
from tests.compat.conftest import alias  # noqa: F401  a fixture
from tests.release.interface import public_modules, today

STORED = Path(__file__).with_name("stored")


def pinned(name):
    return (STORED / name).read_text().splitlines()


def changes(lines):
    return {old: new for old in lines if (new := today(old)) != old}


def test_names_and_arguments():
    assert changes(pinned("interface.txt")) == {}


@pytest.mark.parametrize(
    ("new", "is_compatible"),
    [
        (lambda a, b=1, added=2, *, c=3, also=4, **kwargs: None, True),
        (lambda a, added=2, b=1, *, c=3: None, False),
        (lambda a, b=1, *, c=3, required: None, False),
        (lambda a, b=2, *, c=3: None, False),
        (lambda a, renamed=1, *, c=3: None, False),
        (lambda a, *, b=1, c=3: None, False),
        (lambda a, b=1: None, False),
        (None, False),
    ],
)
def test_only_additions_that_break_no_call_pass(monkeypatch, new, is_compatible):
    monkeypatch.setattr(mpkernels, "batch", new)
    assert (changes(["mpkernels.batch(a, b=1, *, c=3)"]) == {}) == is_compatible


def test_public_modules_export_their_imports_on_purpose():
    """``__all__`` has every name without an underscore, but type checkers only ``x as x``."""
    for module in public_modules():
        for node in ast.walk(ast.parse(inspect.getsource(module))):
            if isinstance(node, ast.alias) and node.name != "*":
                bound = node.asname or node.name
                assert bound.startswith("_") or node.asname == node.name, (module, bound)


def test_op_schemas():
    for schema in pinned("ops.txt"):
        name = schema.removeprefix("mpkernels::").partition("(")[0]
        assert str(getattr(torch.ops.mpkernels, name).default._schema) == schema


@pytest.mark.usefixtures("alias")
def test_names_and_arguments_under_dgl():
    names = defaultdict(list)
    for row in pinned("dgl_names.txt"):
        module, _, words = row.partition(":")
        names[module] += [n for w in words.split() for n in (names[w[1:]] if w[0] == "*" else [w])]
    offered = {module: vars(importlib.import_module(module)) for module in names}
    assert [f"{m}.{name}" for m in names for name in names[m] if name not in offered[m]] == []
    assert changes(pinned("dgl_interface.txt")) == {}


def command(*arguments):
    with (
        mock.patch.object(sys, "argv", ["mpkernels", *arguments]),
        mock.patch.object(sys, "orig_argv", ["python", "-m", "mpkernels", *arguments]),
    ):
        runpy.run_path(Path(mpkernels.__file__).with_name("__main__.py"), run_name="__main__")


def test_the_command_info(capsys):
    command("info")
    labels = {row.partition(":")[0] for row in capsys.readouterr().out.splitlines()}
    assert labels >= {"instruction set", "threads", "torch", "NVRTC", "cards", "kernel cache"}


@pytest.mark.parametrize("program", [["script.py", "--help"], ["-m", "module", "-x"]])
def test_the_command_run(program):
    with mock.patch.dict(os.environ), mock.patch("os.execv") as execv:
        command("run", *program)
        assert Path(os.environ["PYTHONPATH"].split(os.pathsep)[0], "dgl").is_dir()
    execv.assert_called_once_with(sys.executable, [sys.executable, *program])
