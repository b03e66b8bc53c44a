import contextlib
import io
import os
import sys
from unittest import mock

import pytest
import torch

from mpkernels import compat
from mpkernels.compat._methods import METHODS


def _take_out_dgl():
    names = [name for name in sys.modules if name.partition(".")[0] == "dgl"]
    return {name: sys.modules.pop(name) for name in names}


@contextlib.contextmanager
def _methods_restored():
    before = [(cls, name, vars(cls).get(name)) for cls in METHODS for name in METHODS[cls]]
    try:
        yield
    finally:
        for cls, name, method in before:
            if method:
                setattr(cls, name, method)
            elif name in vars(cls):
                delattr(cls, name)


@contextlib.contextmanager
def _without_dgl():
    real = _take_out_dgl()
    with (
        mock.patch.dict(os.environ),
        mock.patch.object(sys, "path", list(sys.path)),
        mock.patch.object(sys, "meta_path", list(sys.meta_path)),
        _methods_restored(),
    ):
        try:
            yield
        finally:
            _take_out_dgl()
            sys.modules.update(real)


@contextlib.contextmanager
def _aliased():
    with _without_dgl():
        compat.install()
        yield sys.modules["dgl"]


@pytest.fixture
def without_dgl():
    """Nothing has the name ``dgl`` yet, and whatever takes it gives it back after the test."""
    with _without_dgl():
        yield


@pytest.fixture
def aliased():
    """A context in which we have the name ``dgl``. It can be entered beside real DGL."""
    return _aliased


@pytest.fixture
def alias():
    with _aliased() as module:
        yield module


@pytest.fixture
def carried(aliased):
    """Saves with real DGL, and loads under the name."""

    def carry(anything):
        file = io.BytesIO()
        torch.save(anything, file)
        with aliased():
            return torch.load(io.BytesIO(file.getvalue()), weights_only=False)

    return carry
