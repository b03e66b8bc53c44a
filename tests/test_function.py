"""The registry of builtins, as data. What they compute is tested under ``ops``."""

import pickle

import pytest
import torch

import mpkernels.function as fn
from mpkernels import DGLError
from tests.ops.cases import BUILTINS, REDUCERS, parse


def test_the_public_names_are_the_builtins():
    public = {name for name in vars(fn) if not name.startswith("_")}
    assert public == {*BUILTINS, *REDUCERS, "BuiltinFunction"}


def test_a_tensor_is_no_name_of_a_field():
    x = torch.ones(3)
    for builtin, *fields in [(fn.copy_u, x), (fn.copy_e, x), (fn.u_mul_e, "h", x)]:
        with pytest.raises(DGLError, match="names of fields"):
            builtin(*fields, "m")


@pytest.mark.parametrize("name", BUILTINS + REDUCERS)
def test_a_builtin_describes_itself_and_pickles(name):
    fields = ("a", "b", "c") if name in BUILTINS and parse(name)[0] != "copy" else ("a", "c")
    builtin = getattr(fn, name)
    spec = builtin(*fields)
    assert isinstance(spec, fn.BuiltinFunction)
    assert (builtin.__name__, spec.name, spec.out_field) == (name, name, "c")
    assert repr(spec) == f"{name}{fields}"
    # Layers keep these as attributes, and are saved whole.
    assert pickle.loads(pickle.dumps((builtin, spec))) == (builtin, spec)
