"""Public things pickle under public names, and every name in the release's pickles still loads."""

import inspect
import io
import pickle
import pickletools
import pkgutil
import subprocess
import sys

import pytest
import torch

import mpkernels
from mpkernels import _pickles, nn
from tests.release import cases
from tests.release.interface import public_modules, public_names
from tests.release.test_stored import STORED, assert_same, stored

# A process of its own, in which unpickling is the first to import mpkernels and its packages.
LOAD_ALL = """
import pickle, pkgutil, sys

for row in sys.stdin:
    module, old, owner, new = row.split()
    try:
        found = pickle.loads(b"\\x80\\x04c%s\\n%s\\n." % (module.encode(), old.encode()))
    except (ImportError, AttributeError):
        found = None
    if owner.startswith("mpkernels"):
        if found is not getattr(pkgutil.resolve_name(owner), new):
            print(row, end="")
    elif found is None:
        print(row, end="")
"""


def release_names():
    """The module and name in a pickle, and the public owner and name, or a kind of private one."""
    for row in (STORED / "pickled_names.txt").read_text().splitlines():
        module, _, owner, *names = row.replace(":", "").split()
        for name in names:
            yield module, name.partition("=")[0], owner, name.rpartition("=")[2]


def entry(module, old, owner, new):
    if "." in old:  # a method of a private base class, for which a subclass can stand
        old, (owner, _, new) = old.partition(".")[0], owner.rpartition(".")
    places = {"private": "mpkernels.ITS_MODULE:ITS_NAME", "cache": "mpkernels._pickles:Unused"}
    place = places.get(owner, f"{owner}:{new}".replace(".DGLGraph:", ":DGLGraph."))
    return f'    "{module.removeprefix("mpkernels.")}:{old}": "{place}",'


def test_every_name_in_the_releases_pickles_loads():
    rows = "\n".join(map(" ".join, release_names()))
    run = [sys.executable, "-c", LOAD_ALL]
    lost = subprocess.run(run, input=rows, stdout=subprocess.PIPE, text=True, check=True).stdout
    entries = "\n".join(entry(*row.split()) for row in lost.splitlines())
    advice = "Add these to _MOVED in mpkernels/_pickles.py. One entry can serve a whole module"
    assert not lost, f"{advice}:\n{entries}"


def test_the_table_has_only_the_releases_names_and_leads_somewhere():
    known = {module for module, *_ in release_names()}
    known |= {f"{module}:{old.partition('.')[0]}" for module, old, *_ in release_names()}
    for old, new in _pickles._MOVED.items():
        assert f"mpkernels.{old}" in known and pkgutil.resolve_name(new)


def test_other_names_are_still_missing():
    with pytest.raises(ModuleNotFoundError):
        pickle.loads(b"cmpkernels._graphs.never_there\nbatch\n.")
    with pytest.raises(AttributeError):
        pickle.loads(b"cmpkernels._graphs.batching\nnever_there\n.")


def test_classes_and_functions_pickle_under_public_names():
    values = [value for module in public_modules() for value in public_names(module).values()]
    for value in [*filter(callable, values), nn.GraphConv.forward, mpkernels.DGLGraph.update_all]:
        pickled = pickle.dumps(value)
        module, _ = (text for _, text, _ in pickletools.genops(pickled) if isinstance(text, str))
        assert "._" not in module and pickle.loads(pickled) is value, value


def test_the_source_of_functions_and_methods_is_found():
    for function in (mpkernels.batch, nn.GraphConv.forward, mpkernels.DGLGraph.update_all):
        assert f"def {function.__name__}(" in inspect.getsource(function)


@pytest.mark.parametrize(
    "name", ["APPNPConv", "SumPooling", "ToSimple", "NeighborSampler", "with_initializer"]
)
def test_weights_only_takes_an_allowed_class_under_its_old_name_and_its_new(name):
    case, today = cases.CASES[name], io.BytesIO()
    torch.save(value := case.make(), today)
    expected = case.use(value)
    allowed = {type(value), torch.nn.Dropout, set} - {mpkernels.DGLGraph}
    with torch.serialization.safe_globals(list(allowed)):
        for file in (stored(f"{name}.pt"), io.BytesIO(today.getvalue())):
            assert_same(case.use(torch.load(file, weights_only=True)), expected)


def test_weights_only_takes_no_data_set_unasked():
    """Their constructors read and write files."""
    with pytest.raises(pickle.UnpicklingError, match="DGLDataset"):
        torch.load(stored("DGLDataset.pt"), weights_only=True)
