"""The check of scaling runs at toy size. Nothing here asserts a timing."""

import pytest

from benchmarks import memory, scaling
from benchmarks.agreement import DisagreementError
from mpkernels import ops


@pytest.mark.skipif(not memory.can_measure(), reason="needs Linux with glibc")
def test_every_task_is_reported_with_its_steps(monkeypatch, tmp_path):
    monkeypatch.setattr(scaling, "_in_fresh_process", lambda _, call, *args: call(*args))
    sizes = ["--edges", "100", "1000", "--graphs", "2", "20", "--rows", "50"]
    scaling.main([*sizes, "--out", str(tmp_path)])
    lines = (tmp_path / "scaling.md").read_text().splitlines()
    times = [line for line in lines if "| ms | " in line]
    assert len(times) == 10
    assert all(line.endswith("x) |") for line in times)
    assert "## A field of 51,200 elements" in lines


def test_one_wrong_element_of_the_huge_field_is_caught(monkeypatch):
    def wrong(graph, field, right=ops.copy_u):
        out = right(graph, field)
        out[-1, -1] += 1
        return out

    monkeypatch.setattr(ops, "copy_u", wrong)
    with pytest.raises(DisagreementError, match="copy_u to the edges"):
        scaling.huge_field(50)
