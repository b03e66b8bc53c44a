"""CSRs, whether sorted or concatenated, against a stable sort in Python."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from mpkernels._adjacency.adjacency import Adjacency
from mpkernels._adjacency.concat import Concatenation, block, split
from mpkernels._adjacency.segments import Segments


@st.composite
def bipartite(draw):
    num_src, num_dst = draw(st.integers(0, 4)), draw(st.integers(0, 4))
    pairs = [(u, v) for u in range(num_src) for v in range(num_dst)]
    edges = draw(st.lists(st.sampled_from(pairs), max_size=8)) if pairs else []
    return edges, num_src, num_dst


def adjacency(device, edges, num_src, num_dst):
    src, dst = torch.tensor(edges, dtype=torch.int32, device=device).view(-1, 2).T.contiguous()
    return Adjacency(src, dst, num_src, num_dst)


def listed(a):
    return list(zip(a.src.tolist(), a.dst.tolist(), strict=True)), a.num_src, a.num_dst


def assert_csrs_are_right(a):
    for end, rows, others in (("u", a.src, a.dst), ("v", a.dst, a.src)):
        rows, csr = rows.tolist(), a.csr(end)
        order = sorted(range(len(rows)), key=rows.__getitem__)
        offsets = [sum(row < r for row in rows) for r in range(a.count(end) + 1)]
        assert [ids.tolist() for ids in csr] == [offsets, others[order].tolist(), order]
        assert [ids.dtype for ids in csr] == [torch.int64, torch.int32, torch.int32]
        assert all(ids.is_contiguous() for ids in csr)


@given(st.lists(bipartite(), min_size=1, max_size=5), st.data())
def test_concatenation(device, specs, data):
    parts = [adjacency(device, *spec) for spec in specs]
    for part in parts:
        for end in data.draw(st.sampled_from(["", "u", "v", "uv"])):
            part.csr(end)
    repeated = [*parts, parts[0]]
    whole = Concatenation([Concatenation(parts), parts[0]])

    edges, num_src, num_dst = [], 0, 0
    for own, sources, destinations in map(listed, repeated):
        edges += [(u + num_src, v + num_dst) for u, v in own]
        num_src, num_dst = num_src + sources, num_dst + destinations
    assert listed(whole) == (edges, num_src, num_dst)
    assert_csrs_are_right(whole)

    axes = [Segments([part.count(side) for part in repeated], device) for side in "uve"]
    assert list(map(listed, split(whole, *axes))) == [*specs, specs[0]]
    assert listed(block(whole, *(axis.span(len(parts)) for axis in axes))) == specs[0]


def test_large_parts_keep_their_csrs_for_later_batches(device):
    edges = [(edge % 7, edge % 5) for edge in range(5000)]
    parts = [adjacency(device, edges, 7, 5), adjacency(device, edges[::-1], 8, 6)]
    assert_csrs_are_right(Concatenation(parts))
    assert all(set(part.csrs) == {"u", "v"} for part in parts)


@pytest.mark.parametrize("num_edges", [10, 5000])
def test_a_part_keeps_no_memory_of_the_whole(device, num_edges):
    ids = [torch.ones(num_edges, dtype=torch.int32, device=device) for _ in range(3)]
    parts = [Adjacency(each, each, 2, 2) for each in ids]
    whole = Concatenation(parts)
    whole.csr("u"), whole.csr("v")
    axes = [Segments([part.count(side) for part in parts], device) for side in "uve"]
    for part in (*parts, *split(whole, *axes), block(whole, *(axis.span(1) for axis in axes))):
        held = part.src, part.dst, *part.csr("u"), *part.csr("v")
        assert all(ids.untyped_storage().nbytes() == ids.nbytes for ids in held)


def test_a_reversed_adjacency_shares_its_csrs(device):
    forward = adjacency(device, [(1, 2), (0, 0), (1, 0)], 2, 3)
    csr = forward.csr("u")
    assert forward.reversed().csr("v") is csr
    assert_csrs_are_right(forward.reversed())
