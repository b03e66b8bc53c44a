"""Each call beside real ``dgl.sparse``, which loads only with torch 2.2.1 or older."""

import os
import subprocess

import pytest
import torch

import mpkernels
from mpkernels import sparse
from tests.sparse import calls

PYTHON = os.environ.get("MPKERNELS_DGL_PYTHON")

pytestmark = pytest.mark.skipif(not PYTHON, reason="MPKERNELS_DGL_PYTHON is not set")


@pytest.fixture(scope="module")
def outcomes(tmp_path_factory):
    path = tmp_path_factory.mktemp("sparse") / "outcomes.pt"
    # Its own libraries, and not those that the tests' torch needs.
    env = {name: value for name, value in os.environ.items() if name != "LD_LIBRARY_PATH"}
    subprocess.run([PYTHON, calls.__file__, path], check=True, env=env)
    return torch.load(path)


@pytest.mark.parametrize("call", calls.CALLS)
def test_a_call_gives_what_dgl_does(outcomes, call):
    calls.assert_same(calls.outcome(call, mpkernels, sparse), outcomes[call])
