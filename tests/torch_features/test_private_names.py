"""A private name that torch drops costs one feature at most, and never the import."""

import json
import re
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import mpkernels
from mpkernels import DGLError, _torch

PACKAGE = Path(mpkernels.__file__).parent
PATHS = re.findall(r'(?:_needed|_optional)\(\s*"([\w.]+)"', Path(_torch.__file__).read_text())
EVERY_PATH = " ".join(PATHS)


@pytest.fixture(scope="module")
def outcomes():
    program = Path(__file__).with_name("without_private_names.py")
    command = [sys.executable, program, "", EVERY_PATH, *PATHS]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)


def test_no_other_module_names_what_is_private_to_torch():
    private = re.compile(r"\b(torch|forward_ad)(\.\w+)*(\.| import )_[A-Za-z]")
    users = [path.name for path in PACKAGE.rglob("*.py") if private.search(path.read_text())]
    assert users == ["_torch.py"]


def test_this_torch_costs_nothing(outcomes):
    assert not _torch.LOST
    assert not [found for found in outcomes[""].values() if isinstance(found, str)]


@pytest.mark.parametrize("path", PATHS)
def test_each_feature_is_right_or_names_what_it_lacks(outcomes, path):
    lost = {name: found for name, found in outcomes[path].items() if found != outcomes[""][name]}
    assert not lost.keys() & {"training", "traversal"}
    for found in lost.values():
        assert re.match(rf"DGLError: torch \S+ has no {path}, which mpkernels needs", found)


def test_training_needs_none_of_them(outcomes):
    for name in ("training", "traversal"):
        assert outcomes[EVERY_PATH][name] == outcomes[""][name]


def test_a_side_effect_happens_without_dynamos_leave(monkeypatch):
    allow, changes = "_disable_side_effect_safety_checks_for_current_subtracer", []
    monkeypatch.delattr(f"torch._dynamo.utils.{allow}")
    _torch.with_side_effects(changes.append, "change")
    assert changes == ["change"]


def test_a_module_whose_hooks_cannot_be_seen_is_called():
    linear = torch.nn.Linear(1, 1)
    assert not _torch.has_hooks(linear)
    del linear._backward_pre_hooks
    assert _torch.has_hooks(linear)


def test_workers_that_cannot_be_restarted_are_an_error():
    loader = torch.utils.data.DataLoader([0])
    del loader._iterator
    with pytest.raises(DGLError, match=r"has no DataLoader\._iterator"):
        _torch.restart_workers(loader)
