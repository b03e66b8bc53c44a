"""Real processes give the whole graph's results, and fail together."""

import shutil
from functools import cache
from importlib.util import find_spec

import pytest
import torch

from mpkernels.distributed import partition
from tests.distributed import cases, jobs
from tests.distributed.ranks import launch

CUTS = [(size, cut) for size in cases.CUTS for cut in cases.CUTS[size]]
HAS_METIS = find_spec("pymetis") is not None
TO_ROUNDING = {"rtol": 1e-10, "atol": 1e-13}


def finished(results):
    for result in results:
        assert isinstance(result, dict), result
    return results


@pytest.fixture(scope="module")
def launched(tmp_path_factory):
    """What each rank saw. One launch serves every test for that number of ranks."""

    @cache
    def results(size):
        folder = tmp_path_factory.mktemp("ranks")
        for cut, assignment in cases.CUTS[size].items():
            if cut != "metis" or HAS_METIS:
                partition(cases.whole_graph(), size, folder / cut, assignment)
        return launch(jobs.everything, size, folder)

    def seen(size, cut):
        if cut == "metis":
            pytest.importorskip("pymetis")
        return [result[cut] for result in finished(results(size))]

    return seen


@cache
def expected(layer):
    return cases.outcome(cases.Whole(cases.whole_graph()), layer, 1)


@pytest.mark.parametrize(("size", "cut"), CUTS)
class TestEachCut:
    @pytest.mark.parametrize("layer", cases.LAYERS)
    def test_layers_give_the_whole_graphs_results(self, launched, size, cut, layer):
        for seen in launched(size, cut):
            torch.testing.assert_close(seen["layers"][layer], expected(layer), **TO_ROUNDING)

    def test_data_parallel_gives_the_whole_graphs_gradient(self, launched, size, cut):
        whole = expected("GraphConv")["gradient of the parameters"]
        for seen in launched(size, cut):
            torch.testing.assert_close(seen["ddp"], whole, **TO_ROUNDING)

    def test_the_bits_repeat(self, launched, size, cut):
        for seen in launched(size, cut):
            torch.testing.assert_close(seen["again"], seen["layers"]["GATConv"], rtol=0, atol=0)

    def test_rows_of_any_type_and_shape_cross(self, launched, size, cut):
        forms = [(dtype, shape) for dtype in jobs.TYPES for shape in jobs.SHAPES]
        for seen in launched(size, cut):
            for form, found in zip(forms, seen["rows"], strict=True):
                wanted = [jobs.rows_for(ids, *form) for ids in (seen["sources"], cases.NODES)]
                torch.testing.assert_close(found, wanted, rtol=0, atol=0)


def test_the_cuts_are_what_their_names_say(launched):
    def halos(*cut):
        return [len(seen["sources"]) - seen["own"] for seen in launched(*cut)]

    assert halos(2, "no boundary at all") == [0, 0]
    assert list(map(bool, halos(3, "one part with no boundary"))) == [True, False, True]
    assert [seen["own"] for seen in launched(3, "an empty part")] == [0, 30, 30]
    idle = 2, "a boundary but no training nodes"
    assert all(halos(*idle))
    assert launched(*idle)[1]["training"] == 0


@pytest.fixture(scope="module")
def refusals(tmp_path_factory):
    folder, g = tmp_path_factory.mktemp("refusals"), cases.whole_graph()
    good, bad = folder / "good", folder / "bad"
    partition(g, 3, good, cases.NODES % 3)
    partition(g, 2, bad / "two parts", cases.NODES % 2)
    partition(g, 4, bad / "four parts", cases.NODES % 4)
    partition(g, 3, folder / "cut", cases.NODES // 20)
    g.ndata["x"][7, 0] += 1
    partition(g, 3, folder / "field", cases.NODES % 3)

    def spoil(name, change):
        path = shutil.copytree(good, bad / name) / "part-1.bin"
        path.write_bytes(change(path.read_bytes()))
        return path

    def words(*numbers):
        return torch.tensor(numbers).numpy().tobytes()

    spoil("missing", lambda data: data).unlink()
    spoil("cut short", lambda data: data[:-9])
    spoil("renamed", lambda _: (good / "part-2.bin").read_bytes())
    spoil("another cut", lambda _: (folder / "cut" / "part-1.bin").read_bytes())
    spoil("another field", lambda _: (folder / "field" / "part-1.bin").read_bytes())
    spoil("stray node", lambda data: data.replace(words(58, 0), words(58, 2)))
    spoil("node count", lambda data: data[:64] + words(61) + data[72:])
    return finished(launch(jobs.refusals, 3, folder))


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("two parts", "cut into 2 parts, but the number of ranks is 3"),
        ("four parts", "cut into 4 parts, but the number of ranks is 3"),
        ("missing", "No such file"),
        ("cut short", "cut short, damaged"),
        ("renamed", "holds part 2"),
        ("another cut", "come from different partitionings"),
        ("another field", "come from different partitionings"),
        ("stray node", "part 0 lacks a node"),
        ("node count", "own 60 of 61 nodes"),
    ],
)
def test_every_rank_names_the_cause(refusals, name, message):
    for seen in refusals:
        assert message in seen[name]


def test_a_group_of_some_ranks(refusals):
    assert "not a member" in refusals[1]["pair"]
    for received, sources in (refusals[0]["pair"], refusals[2]["pair"]):
        assert len(sources) > 30
        assert received.equal(sources)


def test_a_field_that_was_exchanged_makes_no_cycle(refusals):
    assert all(seen["freed"] for seen in refusals)


def test_a_rank_that_dies_ends_the_others_in_an_error(tmp_path):
    partition(cases.whole_graph(), 3, tmp_path / "parts", cases.NODES % 3)
    first, dead, last = launch(jobs.one_dies, 3, tmp_path)
    assert dead is None
    for trace in (first, last):
        assert "all_to_all" in trace
        assert "Error" in trace
