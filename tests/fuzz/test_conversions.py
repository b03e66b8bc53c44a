"""A graph from SciPy or NetworkX has the edges that they hold, or is refused."""

from collections import Counter
from itertools import pairwise, product

import networkx as nx
import numpy as np
import pytest
import scipy.sparse
from hypothesis import assume, given
from hypothesis import strategies as st

import mpkernels as mp
from tests.fuzz.strategies import (
    JUNK,
    Refused,
    answered,
    at_least,
    attempt,
    check_sound,
    fuzzed,
    junk,
)

FORMATS = ("coo", "csr", "csc", "bsr", "dia", "dok", "lil")
KINDS = (nx.Graph, nx.DiGraph, nx.MultiGraph, nx.MultiDiGraph)


@st.composite
def matrices(draw, formats=FORMATS):
    """With repeated entries, stored zeros and no order, as far as the format keeps those."""
    shape = draw(st.tuples(st.integers(1, 5), st.integers(1, 5)))
    entry = st.tuples(*(st.integers(0, size - 1) for size in shape), st.integers(0, 3))
    index = draw(st.sampled_from([np.int32, np.int64]))
    rows, columns, values = np.array(draw(st.lists(entry, max_size=12)), index).reshape(-1, 3).T
    dtype = draw(st.sampled_from([bool, np.uint8, np.int64, np.float32, np.complex128]))
    kind = draw(st.sampled_from([scipy.sparse.coo_array, scipy.sparse.coo_matrix]))
    matrix = kind((values.astype(dtype), (rows, columns)), shape)
    return matrix.asformat(draw(st.sampled_from(formats)))


@fuzzed(150)
@given(matrices())
def test_a_matrix_comes_back(matrix):
    dense = matrix.toarray()
    graphs = [mp.bipartite_from_scipy(matrix, "v", "to", "u", "w")]
    graphs += [mp.from_scipy(matrix, "w")] if len(set(matrix.shape)) == 1 else []
    for g in graphs:
        check_sound(g)
        found = np.zeros_like(dense)
        np.add.at(found, tuple(ids.numpy() for ids in g.edges()), g.edata["w"].numpy())
        assert (found == dense).all()
        counts = g.adj_external().to_dense().numpy()
        for form in ("coo", "csr"):
            assert (g.adj_external(True, scipy_fmt=form).toarray() == counts.T).all()
        g.edata["w"].zero_()
    assert (matrix.toarray() == dense).all()


def stored_entries(matrix):
    """The row and column of each, read from the raw arrays, or None if those make no matrix."""
    if matrix.format == "coo":
        entries = list(zip(matrix.row.tolist(), matrix.col.tolist(), strict=True))
    else:
        offsets, indices = matrix.indptr.tolist(), matrix.indices.tolist()
        if offsets[0] or offsets != sorted(offsets) or offsets[-1] > len(indices):
            return None
        entries = [
            (i, j) for i, ends in enumerate(pairwise(offsets)) for j in indices[slice(*ends)]
        ]
        if matrix.format == "csc":
            entries = [entry[::-1] for entry in entries]
        if matrix.format == "bsr":
            height, width = matrix.blocksize
            cells = product(entries, range(height), range(width))
            entries = [(i * height + down, j * width + right) for (i, j), down, right in cells]
    rows, columns = map(range, matrix.shape)
    return entries if all(i in rows and j in columns for i, j in entries) else None


@at_least(answered=0.04, refused=0.1)
@fuzzed(150)
@given(matrices(("coo", "csr", "csc", "bsr")), st.data())
def test_an_edited_matrix_is_refused_only_if_it_is_damaged(matrix, data):
    names = ("row", "col") if matrix.format == "coo" else ("indptr", "indices")
    array = getattr(matrix, data.draw(st.sampled_from(names)))
    assume(len(array))
    place = data.draw(st.integers(0, len(array) - 1))
    array[place] = data.draw(st.sampled_from([-(10**8), -1, 0, 1, 6, 10**8]))
    expected = stored_entries(matrix)
    g = attempt(mp.bipartite_from_scipy, matrix, "u", "to", "v", "w")
    assert answered(g) == (expected is not None)
    if expected is not None:
        check_sound(g)
        assert Counter(zip(*(ids.tolist() for ids in g.edges()), strict=True)) == Counter(expected)


@pytest.mark.parametrize("offsets", [[0, 10**8, 2], [0, 10**8, 0]])
def test_offsets_that_scipy_would_follow_out_of_bounds(offsets):
    matrix = scipy.sparse.csr_array(([1.0, 1.0], [0, 1], offsets), (2, 2))
    with pytest.raises(mp.DGLError, match="damaged matrix: its offsets do not rise"):
        mp.from_scipy(matrix)


@st.composite
def networks(draw):
    label = draw(st.sampled_from([st.integers(-3, 9), st.text("ab", max_size=2)]))
    network = draw(st.sampled_from(KINDS))()
    network.add_nodes_from(draw(st.lists(label, max_size=3)))
    for weight, (u, v) in enumerate(draw(st.lists(st.tuples(label, label), max_size=8))):
        network.add_edge(u, v, w=weight)
    for place, node in enumerate(network):
        network.nodes[node]["place"] = place
    return network


@fuzzed(150)
@given(networks())
def test_a_network_comes_back(network):
    directed, labels = network.is_directed(), sorted(network)
    g = mp.from_networkx(network, ["place"], ["w"] * directed)
    check_sound(g)
    assert [list(network)[place] for place in g.ndata["place"].tolist()] == labels
    found = Counter(
        (labels[u], labels[v], int(data["w"]) if directed else None)
        for u, v, data in mp.to_networkx(g, edge_attrs=list(g.edata)).edges(data=True)
    )
    edges = network.to_directed().edges(data="w" if directed else "absent")
    assert found == Counter(list(edges))


@at_least(answered=0.02, refused=0.3)
@fuzzed(150)
@given(junk, st.none() | junk, st.sampled_from(["node", "edge", "id", "side"]))
def test_junk_attributes_are_refused_or_keep_their_values(first, second, use):
    network, names = nx.DiGraph(), [first, second or first]
    for place, name in enumerate(names):
        network.add_node(place, x=JUNK[name](), bipartite=JUNK[name]())
        network.add_edge(place, 1 - place, x=JUNK[name]())
    if use == "side":  # Whatever the sides are, one of the two edges goes the wrong way.
        assert attempt(mp.bipartite_from_networkx, network, "u", "to", "v") is Refused
        return
    options = {"node": [["x"]], "edge": [None, ["x"]], "id": [None, None, "x"]}[use]
    if answered(g := attempt(mp.from_networkx, network, *options)):
        check_sound(g)
        # Edge i leaves node i, so the sources are the order of the edges, which is its own inverse.
        found = g.edges()[0] if use == "id" else (g.ndata if use == "node" else g.edata)["x"]
        for row, name in zip(found, names, strict=True):
            np.testing.assert_allclose(row.tolist(), as_numbers(JUNK[name]()), rtol=1e-6)


def as_numbers(value):
    return value.tolist() if hasattr(value, "tolist") else value
