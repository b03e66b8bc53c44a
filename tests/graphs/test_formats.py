"""What ``formats`` reports and restricts, beside DGL."""

from multiprocessing.reduction import ForkingPickler

import pytest
import scipy.sparse
import torch

import mpkernels as mp
from mpkernels import DGLError
from tests.graphs.twins import CATALOGUE, assert_same, twins

CSR = [0, 1, 2], [1, 0], []


def filled(g):
    g.create_formats_()
    return g


GRAPHS = {
    "plain": lambda _, g: g,
    "filled": lambda _, g: filled(g),
    "original": lambda _, g: (filled(g.formats(["coo", "csr", "csc"])), g)[1],
    "one": lambda _, g: g.formats("csc"),
    "two": lambda _, g: g.formats(["csc", "csr"]),
    "two_filled": lambda _, g: filled(g.formats(["coo", "csc"])),
    "overlap": lambda _, g: filled(g.formats(["coo", "csr"])).formats(["csr", "csc"]),
    "copies": lambda _, g: g.formats("csr").int().local_var().clone(),
    "batch": lambda lib, g: lib.batch([g.formats("csr")] * 2),
    "from_csr": lambda lib, _: lib.graph(("csr", CSR)),
    "from_csc": lambda lib, _: lib.heterograph({("a", "r", "b"): ("csc", CSR)}),
    "from_scipy": lambda lib, _: lib.from_scipy(scipy.sparse.eye(3, format="csr")),
}


@pytest.mark.parametrize("name", ["homogeneous", "hetero"])
@pytest.mark.parametrize("make", GRAPHS.values(), ids=GRAPHS)
def test_reports_in_memory_and_in_files(dgl, make, name, tmp_path):
    def reports(library, g):
        g, path = make(library, g), str(tmp_path / library.__name__)
        before = g.formats()
        library.save_graphs(path, g)
        return before, [reader.load_graphs(path)[0][0].formats() for reader in (mp, dgl)]

    ours, theirs = twins(name, dgl)
    assert reports(mp, ours) == reports(dgl, theirs)


@pytest.mark.parametrize("make", GRAPHS.values(), ids=GRAPHS)
def test_another_process_gets_the_same_report(make):
    g = make(mp, CATALOGUE["hetero"](mp))
    assert ForkingPickler.loads(ForkingPickler.dumps(g)).formats() == g.formats()


def test_a_file_reports_what_it_stored_and_stores_only_what_is_allowed(tmp_path):
    g, path = CATALOGUE["hetero"](mp), tmp_path / "graphs.bin"
    mp.save_graphs(path, g, formats=["csr", "csc"])
    with pytest.raises(DGLError, match=r"asks for \('csr',\), but a graph allows only \('coo',\)"):
        mp.save_graphs(path, g.formats("coo"), formats="csr")
    assert mp.load_graphs(path)[0][0].formats() == {
        "created": ["csr", "csc"],
        "not created": ["coo"],
    }


def test_a_restricted_graph_still_trains():
    g = mp.graph(([0, 0], [1, 2])).formats("coo")
    x = torch.ones(3, requires_grad=True)
    mp.ops.copy_u_sum(g, x).sum().backward()
    assert (x.grad.tolist(), g.formats()) == ([2, 0, 0], {"created": ["coo"], "not created": []})


@pytest.mark.parametrize("form", ["coo", "csr", "csc"])
@pytest.mark.parametrize("name", ["homogeneous", "hetero_int32", "bipartite"])
def test_adj_tensors(dgl, form, name):
    def tensors(g):
        etype = max(g.canonical_etypes, key=g.num_edges)
        found = g.adj_tensors(form, etype)
        if form != "coo" and not len(found[2]):  # DGL may leave out edge ids that count up.
            return *found[:2], torch.arange(len(found[1]), dtype=g.idtype)
        return tuple(found)

    assert_same(*map(tensors, twins(name, dgl)))
