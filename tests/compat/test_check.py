"""``python -m mpkernels check`` finds the names that we lack, and raises no false alarm."""

import json
import re
import textwrap
from pathlib import Path

import pytest

import mpkernels as mp
from mpkernels.__main__ import main

ROOT = Path(__file__).parents[2]


@pytest.fixture
def check(tmp_path, without_dgl, capsys, monkeypatch):
    """From files by name, the exit status and the lines printed."""
    monkeypatch.chdir(tmp_path)

    def run(files, *paths):
        for name, content in files.items():
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())
        with pytest.raises(SystemExit) as stop:
            main(["check", *map(str, paths or ["."])])
        printed = capsys.readouterr()
        return stop.value.code, (printed.out + printed.err).splitlines()

    return run


# A comment gives the name that its line lacks.
PROGRAMS = {
    "imports": """
        import dgl, os
        import dgl.graphbolt as gb  # dgl.graphbolt
        import dgl.nn.pytorch as layers, dgl.function
        from dgl.batch import batch
        from dgl.nn.pytorch import (
            GraphConv,
            CuGraphGATConv as Fast,  # dgl.nn.pytorch.CuGraphGATConv
        )
        from dgl.distributed import DistGraph  # dgl.distributed.DistGraph
        from .dgl import mine
        import dgllife.anything
        gb.ItemSampler(Fast, layers.SAGEConv)  # dgl.graphbolt.ItemSampler
        importlib.import_module("dgl.nn.mxnet")  # dgl.nn.mxnet
        raise SystemExit("it is never run")
    """,
    "aliases": """
        def early():
            return d.nn.Absent  # dgl.nn.Absent
        try:
            import dgl as d
        except ImportError:
            d = None
        conv = d.nn.pytorch.conv
        class Layer(conv.Absent):  # dgl.nn.pytorch.conv.Absent
            conv = 3
            def forward(self, x=d.function.absent):  # dgl.function.absent
                return conv.Other(x).weight  # dgl.nn.pytorch.conv.Other
        print(f"{getattr(d, 'absent')}", getattr(d, "optional", None))  # dgl.absent
        d.mine = 1
        d.mine, d.__version__.split("."), d.nn.GraphConv.forward, d.NID
    """,
    "shadows": """
        import dgl.function as fn
        from dgl import data, graph
        def apply(fn, *data):
            return fn.anything, data.count, graph.anything
        [fn.anything for fn in ()], lambda fn: fn.anything
        fn.absent  # dgl.function.absent
        for data in data.Absent():  # dgl.data.Absent
            data.x
        import torch.nn.functional as fn
        fn.relu
    """,
    "stars": """
        from dgl import *
        def f(x):
            return batch([x, later, len, __file__]), absent(x)  # dgl.absent
        later = nn.Absent  # dgl.nn.Absent
    """,
    "foreign stars": """
        from dgl.nn import *
        from helpers import *
        theirs(GraphConv, dgl.absent)  # dgl.absent
    """,
    "graphs": """
        import dgl, networkx
        g = networkx.DiGraph()
        g.add_edge(0, 1), g.in_degree(0)
        g = dgl.from_networkx(g.to_directed())
        g.in_degree(0), g.readonly()  # DGLGraph.readonly
        g.label, g.num_nodes(), g.mine()
        dgl.DGLGraph.mine = len
        dgl.DGLGraph.to_cugraph  # dgl.DGLGraph.to_cugraph
        def forward(self, block, other, typed: dgl.DGLGraph):
            block.register_message_func(len)  # DGLGraph.register_message_func
            block.srcdata["h"] = other.readonly()
            typed._graph  # DGLGraph._graph
            self.g.ndata, self.g.absent()  # DGLGraph.absent
        def plain(x):
            if isinstance(x, dgl.DGLGraph):
                return x.ndata, x.absent()  # DGLGraph.absent
            return x.detach()
        class Wrapper:
            def run(self):
                self.ndata, self.run()
    """,
    "annotations": """
        from __future__ import annotations
        import dgl, typing
        if typing.TYPE_CHECKING:
            from dgl.graphbolt import MiniBatch
        def f(g: dgl.DGLGraph, others: list[dgl.Graph]) -> dgl.Graph:
            g.absent()  # DGLGraph.absent
    """,
    "annotations that run": """
        import dgl
        def f(others: list[dgl.Graph]): ...  # dgl.Graph
    """,
    "versions": """
        import dgl
        def f(g):
            if dgl.__version__ < "0.5":
                g.ndata, g.is_homograph(), dgl.contrib
            elif dgl.__version__ >= "1":
                dgl.absent  # dgl.absent
            else:
                dgl.model_zoo
        import dgl as library
        if library.__version__ >= "0.5":
            from dgl import sampling
        else:
            from dgl.contrib import sampling
        sampling.random_walk
    """,
    "keywords": """
        import dgl
        from dgl.dataloading import NeighborSampler as Sampler
        dgl.edge_subgraph(g, [0], store_ids=True, **more)
        dgl.edge_subgraph(g, [0], preserve_nodes=True)  # dgl.edge_subgraph(preserve_nodes=)
        Sampler([1], return_eids=True)  # dgl.dataloading.NeighborSampler(return_eids=)
        dgl.DGLGraph(sort_csr=True), dgl.backend.cat([], dim=0)
        dgl.to_simple = print
        dgl.to_simple(g, end="")
    """,
    "a function as a module": """
        import dgl.sampling.select_topk  # The module dgl.sampling.select_topk
    """,
    "our own name": """
        import mpkernels as dgl
        from mpkernels.nn.pytorch import GraphConv  # mpkernels.nn.pytorch.GraphConv
        dgl.data.KarateClubDataset, dgl.backend  # mpkernels.backend
        dgl.rand_graph(2, 1).in_degree(0)  # DGLGraph.in_degree
    """,
}


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_lacking_name_is_listed_with_its_line(check, name):
    source = textwrap.dedent(PROGRAMS[name])
    marks = enumerate((line.partition("  # ")[2] for line in source.splitlines()), 1)
    status, (*lines, _) = check({"a.py": source})
    assert [line.partition(" is not offered. ")[0] for line in lines] == [
        f"a.py:{number}: {mark}" for number, mark in marks if mark
    ]
    assert status == 1


def test_what_is_offered_comes_from_the_modules(check, alias, monkeypatch):
    assert check({"a.py": "import dgl\ndgl.brand_new"})[0] == 1
    monkeypatch.setattr(alias, "brand_new", len, raising=False)
    assert check({}) == (0, ["Names not offered: 0. Files checked: 1 of 1."])


@pytest.mark.parametrize("code", ["dgl.graphbolt", "dgl.rand_graph(2, 1).readonly"])
def test_the_advice_is_that_of_the_error(check, code):
    advice = check({"a.py": f"import dgl\n{code}"})[1][0].partition("not offered. ")[2]
    assert "plugin" not in advice
    with pytest.raises(AttributeError, match=re.escape(advice)):
        exec(code, {"dgl": mp})


def test_a_notebook_is_read_cell_by_cell(check):
    sources = [
        "!pip install \\\n dgl\n%matplotlib inline\nimport dgl.nn as layers\nlayers.First",
        "%%bash\necho dgl.nothing",
        "%%time\nfiles = !ls\nlayers?\nif files:\n    %time layers.Second()",
        "def broken(:",
        "x = (7\n % 2)\nawait layers.Third",
        "  layers.Fourth",
    ]
    cells = [{"cell_type": "code", "source": text.splitlines(True)} for text in sources]
    cells.insert(0, {"cell_type": "markdown", "source": "dgl.nothing"})
    _, lines = check({"a.ipynb": json.dumps({"cells": cells}).encode("utf-8-sig")})
    assert [line.split(" is not")[0].split(": not checked")[0] for line in lines[:-1]] == [
        "a.ipynb:cell 5",
        "a.ipynb:cell 2:5: dgl.nn.First",
        "a.ipynb:cell 4:5: dgl.nn.Second",
        "a.ipynb:cell 6:3: dgl.nn.Third",
        "a.ipynb:cell 7:1: dgl.nn.Fourth",
    ]


def test_a_folder_is_read_as_people_save_it(check):
    lacks = "import dgl\r\ndgl.absent  # é '\\d'\r\n"
    unreadable = {
        "old.py": "print 'hello'",
        "binary.py": b"\xff\x00",
        "deep.py": "1" + "+1" * 5000,
        "cut.ipynb": '{"cells": [',
        "list.ipynb": "[]",
    }
    readable = {
        "in/bom.py": lacks.encode("utf-8-sig"),
        "in/latin.py": f"# coding: latin-1\n{lacks}".encode("latin-1"),
    }
    foreign = {".cache/a.py": lacks, "env/a.py": lacks, "env/pyvenv.cfg": "", "notes.txt": lacks}
    status, lines = check(unreadable | readable | foreign)
    assert {line.split(":")[0] for line in lines if "not checked" in line} == set(unreadable)
    assert [line.split(" ")[0] for line in lines[5:-1]] == ["in/bom.py:2:", "in/latin.py:3:"]
    assert (status, lines[-1]) == (1, "Names not offered: 1. Files checked: 2 of 7.")


def test_a_file_that_was_not_read_is_no_success(check):
    assert check({"old.py": "print 'hello'"})[0] == 1


def test_a_path_that_only_the_name_dgl_has_is_told_apart(check):
    _, lines = check({"a.py": "import mpkernels as dgl\ndgl.nn.pytorch.GraphConv\ndgl.storages"})
    assert lines[0].endswith("use `python -m mpkernels run`") and "lazy_features" in lines[1]


@pytest.mark.parametrize(("path", "cause"), [("nowhere", "does not exist"), (".", "holds no")])
def test_nothing_to_check_is_an_error(check, path, cause):
    status, lines = check({}, path)
    assert status == 2 and cause in lines[-1]


def test_our_examples_lack_nothing(check):
    status, lines = check({}, ROOT / "examples")
    assert status == 0 and len(lines) == 1
