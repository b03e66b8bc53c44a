import pytest

from mpkernels import DGLError
from mpkernels.data import WN18RRDataset
from tests.data import tiny


def facts(dataset):
    g, names = dataset[0], dataset.entities
    columns = zip(*(ids.tolist() for ids in (*g.edges(), g.edata["etype"])), strict=True)
    return [(names[u], dataset.relations[kind], names[v]) for u, v, kind in columns]


@pytest.mark.parametrize(
    "train",
    [
        tiny.FACTS,
        "\ufeff" + tiny.FACTS.replace("\n", " \r\n\r\n"),
        tiny.FACTS.replace("\t", " \t "),
        "head\trelation\ttail\n" + tiny.FACTS,
        "sep=,\nSubject,Object,Predicate\n01,1,is\n1,02,has\n",
        "0\t1\t2\n" + tiny.FACTS,
    ],
    ids=["plain", "from Windows", "padded", "a header", "a header in another order", "from pandas"],
)
def test_each_line_is_an_edge(train, root):
    tiny.write_wn18rr(root, train)
    dataset = WN18RRDataset()
    assert facts(dataset) == [("01", "is", "1"), ("1", "has", "02"), *[("02", "is", "01")] * 2]
    assert dataset[0].edata["val_mask"].tolist() == [False, False, True, False]


@pytest.mark.parametrize("train", ["01\tis\n", "01\t\t1\n", "01\tis\t1\n02\tis\n"])
def test_a_fact_that_lacks_a_part(train, root):
    tiny.write_wn18rr(root, train)
    with pytest.raises(DGLError, match=r"train\.txt"):
        WN18RRDataset()


def test_an_unknown_header_is_not_taken_for_a_triple(root):
    tiny.write_wn18rr(root, "Kopf\tBeziehung\tZiel\n" + tiny.FACTS)
    with pytest.raises(DGLError, match="'Kopf' starts neither a triple nor a known header"):
        WN18RRDataset()
