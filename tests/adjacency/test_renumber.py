"""``renumber`` on the CPU, and as other devices run it, beside a dictionary."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import mpkernels as mp
from mpkernels._adjacency import selection
from tests.sampling.cases import contents, hetero

IMPLEMENTATIONS = [selection._renumber_natively, selection._renumber_with_torch]


@pytest.mark.parametrize("renumber", IMPLEMENTATIONS)
@pytest.mark.parametrize("count", [20, 10**6], ids=["direct table", "hash table"])
@given(parts=st.lists(st.lists(st.integers(0, 19)), min_size=1, max_size=4))
def test_ids_go_by_first_appearance(renumber, count, parts):
    old_ids, new_ids = renumber([torch.tensor(part, dtype=torch.int32) for part in parts], count)
    expected = list(dict.fromkeys(node for part in parts for node in part))
    assert old_ids.tolist() == expected
    assert [ids.tolist() for ids in new_ids] == [list(map(expected.index, part)) for part in parts]
    assert all(ids.dtype == torch.int32 and ids.is_contiguous() for ids in (old_ids, *new_ids))


@pytest.mark.parametrize(
    "call",
    [
        lambda g: g.subgraph({"user": [3, 0, 1], "item": [2, 1]}),
        lambda g: g.edge_subgraph({"buys": [3, 0]}),
        lambda g: g.khop_in_subgraph({"item": [1]}, 2)[0],
        lambda g: mp.remove_nodes(g, [1], "user"),
        mp.compact_graphs,
        mp.to_block,
    ],
)
def test_graphs_are_the_same_with_either_implementation(monkeypatch, call):
    native = contents(call(hetero(mp)))
    monkeypatch.setattr(selection, "_renumber_natively", selection._renumber_with_torch)
    assert contents(call(hetero(mp))) == native
