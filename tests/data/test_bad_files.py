"""Files that name code, that were saved again, or that hold a bad line."""

import os
import pickle
from functools import partial
from pathlib import Path

import numpy as np
import pytest
import torch

from mpkernels import DGLError, data
from tests.data import formats, publishers
from tests.data.cases import Case, case_of, supplied
from tests.data.plain import assert_same_items

pytestmark = [pytest.mark.usefixtures("offline"), pytest.mark.filterwarnings("ignore")]


class MakesAFolder:
    def __init__(self, path):
        self.path = str(path)

    def __reduce__(self):
        return os.mkdir, (self.path,)


class Storage:
    """torch's function for a pickled tensor unpickles what it is given."""

    def __init__(self, content):
        self.content = formats.written(lambda file: torch.save(content, file))

    def __reduce__(self):
        return torch.storage._load_from_bytes, (self.content,)


@pytest.mark.parametrize(
    ("name", "make"),
    [
        ("BA2Motif", pickle.dumps),
        ("BA2Motif", lambda code: pickle.dumps(Storage(code))),
        ("QM9", lambda code: formats.npz(N=np.array([code]))),
        ("Flickr", lambda code: publishers.graph_saint(publishers.classes()) | feats(code)),
    ],
    ids=["pickle", "torch", "npz", "npy"],
)
def test_no_file_runs_code(name, make, tmp_path):
    case = Case(name, partial(make, MakesAFolder(tmp_path / "made")), *case_of(name).args)
    with pytest.raises(DGLError, match=r"not allowed|Weights only|Object arrays cannot"):
        supplied(case)
    assert not (tmp_path / "made").exists()


def feats(content):
    return {"feats.npy": formats.npy(np.array([content]))}


@pytest.mark.parametrize("name", ["WN18", "Actor", "GIN", "SST", "ICEWS18"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_text_that_windows_saved_again(name, encoding):
    expected = supplied(case := case_of(name))
    for path in Path(expected.raw_path).rglob("*.txt"):
        path.write_text(path.read_text() + "\n", encoding, newline="\r\n")
    assert_same_items(case.load(data), expected)


@pytest.mark.parametrize(
    ("name", "file", "text", "message"),
    [
        ("WN18", "test.txt", "00\t/is\t01\n\n0\t/is\t01\n", "line 3: found no '0'"),
        ("WN18", "test.txt", "00 /is 01\n", "line 1: expected 3 values"),
        ("WN18", "entities.dict", "0\ta\n0\tb\n", "must number its 2 names from 0"),
        ("Texas", "out1_graph_edges.txt", "0\t1\n", "line 1: expected a header"),
        ("GIN", "TINY.txt", "1\n2 0\n0 1 1\n0 1 2\n", "line 4: expected 1 neighbours from 0 to 1"),
        ("GIN", "TINY.txt", "2\n1 0\n0 0\n", "more is expected after line 3"),
        ("GIN", "TINY.txt", "1\n1 0\n0 0\n1 0\n", "line 4: the first line counts 1 graphs"),
        ("SST", "dev.txt", "(1 (2 a) (2 b)\n", "line 1: expected one tree"),
        ("SST", "dev.txt", "(1 a)\n(1 a) (2 b)\n", "line 2: expected one tree"),
    ],
)
def test_a_bad_line_is_named(name, file, text, message):
    dataset = supplied(case := case_of(name))
    next(Path(dataset.raw_path).rglob(file)).write_text(text)
    with pytest.raises(DGLError, match=f"{file}.*{message}"):
        case.load(data)


@pytest.mark.parametrize(
    ("load", "message"),
    [
        (lambda: data.PPIDataset("val"), "mode must be one of"),
        (lambda: data.FraudDataset("yelp", train_size=0.95), r"train_size \+ val_size must"),
        (lambda: data.QM9EdgeDataset(["Mu"]), "each of label_keys must be one of"),
        (lambda: data.MovieLensDataset("ml-1m", 0.1), "test_ratio must be a number"),
        (lambda: data.VOCSuperpixelsDataset(slic_compactness=20), "must be 10 or 30"),
        (lambda: supplied(Case("GIN", publishers.gin, "TINI", False)), "no set 'TINI', but TINY"),
    ],
)
def test_a_bad_argument_is_named(load, message):
    with pytest.raises(DGLError, match=message):
        load()
