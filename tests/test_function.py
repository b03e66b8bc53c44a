"""The registry of builtins, as data. What they compute is tested under ``ops``."""

import pickle

import pytest

import mpkernels.function as fn
from tests.ops.cases import BUILTINS, REDUCERS, parse


def test_the_public_names_are_the_builtins():
    public = {name for name in vars(fn) if not name.startswith("_")}
    assert public == {*BUILTINS, *REDUCERS, "BuiltinFunction"}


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
