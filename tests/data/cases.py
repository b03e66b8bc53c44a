"""Each data set, with its arguments and its download."""

import re
from functools import partial
from pathlib import Path

import pytest

from mpkernels import DGLError, data
from tests.data.formats import packed
from tests.data.publishers import (
    N,
    aifb,
    am,
    ba2_motifs,
    benchmark,
    bgs,
    bitcoin,
    chain,
    classes,
    cora_binary,
    events,
    fake_news,
    features,
    fraud,
    geom_gcn,
    gin,
    graph_file,
    graph_saint,
    heterophilous,
    knowledge,
    movielens,
    mutag,
    peptides,
    ppi,
    qm7b,
    qm9,
    qm9_edge,
    reddit,
    segmentation,
    sst,
    superpixels,
    tu,
    wiki_cs,
)


class Case:
    """A class, its arguments, and what makes its download."""

    def __init__(self, name, make, *args, **kwargs):
        self.name = name if name == "CoraBinary" else f"{name}Dataset"
        self.make, self.args, self.kwargs = make, args, kwargs

    def download(self, url):
        return packed(self.make(url) if self.make is peptides else self.make(), url.strip())

    def load(self, library, **options):
        return getattr(library, self.name)(*self.args, **self.kwargs, **options)


RDF = ("AIFBDataset", "MUTAGDataset", "BGSDataset", "AMDataset")
BENCHMARKS = {
    "CoraFull": "cora_full",
    "CoauthorCS": "coauthor_cs",
    "CoauthorPhysics": "coauthor_physics",
    "AmazonCoBuyComputer": "amazon_co_buy_computer",
    "AmazonCoBuyPhoto": "amazon_co_buy_photo",
}
HETEROPHILOUS = ("Tolokers", "RomanEmpire", "AmazonRatings", "Minesweeper", "Questions")
GEOM_GCN = ("Chameleon", "Squirrel", "Cornell", "Texas", "Wisconsin", "Actor")
VOC, COCO = "voc_superpixels_edge_wt_region_boundary", "coco_superpixels_edge_wt_only_coord"

CASES = [
    *(Case(name, partial(benchmark, file)) for name, file in BENCHMARKS.items()),
    *(Case(name, heterophilous) for name in HETEROPHILOUS),
    *(Case(name, partial(geom_gcn, name.lower())) for name in GEOM_GCN),
    Case("WikiCS", wiki_cs),
    Case("Reddit", partial(reddit, "reddit")),
    Case("Reddit", partial(reddit, "reddit_self_loop"), True),
    Case("Flickr", partial(graph_saint, classes())),
    Case("Yelp", partial(graph_saint, features() > 0.5), reorder=True),
    Case("FraudYelp", partial(fraud, "YelpChi.mat", "rsr rtr rur", N), train_size=0.4),
    Case("FraudAmazon", partial(fraud, "Amazon.mat", "upu usu uvu", 3330), random_seed=1),
    Case("WN18", knowledge),
    Case("FB15k", knowledge, False),
    Case("FB15k237", knowledge),
    Case("AIFB", aifb),
    Case("MUTAG", mutag),
    Case("BGS", bgs, insert_reverse=False),
    Case("AM", am),
    Case("BitcoinOTC", bitcoin),
    Case("ICEWS18", events),
    Case("GDELT", events, "Valid"),
    Case("QM7b", qm7b),
    Case("QM9", qm9, ["gap", "mu"], 2.5),
    Case("QM9Edge", qm9_edge),
    Case("QM9Edge", qm9_edge, ["C", "homo"]),
    Case("PeptidesFunctional", peptides, smiles2graph=chain),
    Case("PeptidesStructural", peptides, smiles2graph=chain),
    Case("MNISTSuperPixel", partial(superpixels, "mnist_75sp_train")),
    Case(
        "CIFAR10SuperPixel",
        partial(superpixels, "cifar10_150sp_test"),
        split="test",
        use_feature=True,
    ),
    Case("VOCSuperpixels", partial(segmentation, VOC, [0, 20, 3, 3]), split="val"),
    Case(
        "COCOSuperpixels",
        partial(segmentation, COCO, [0, 90, 13, 31]),
        split="val",
        construct_format="edge_wt_only_coord",
        slic_compactness=10,
    ),
    Case("PATTERN", partial(graph_file, "SBM_PATTERN_train.bin")),
    Case("CLUSTER", partial(graph_file, "CLUSTER_test.bin"), "test"),
    Case("ZINC", partial(graph_file, "ZincDGL_valid.bin"), "valid"),
    Case("PPI", partial(ppi, True), "valid"),
    Case("LegacyPPI", partial(ppi, False), "valid"),
    Case("FakeNews", fake_news, "politifact", "bert"),
    Case("BA2Motif", ba2_motifs),
    Case("GIN", gin, "TINY", False),
    Case("GIN", partial(gin, "7 -1 3"), "TINY", True),
    Case("GIN", gin, "TINY", True, True),
    Case("TU", partial(tu, graph_labels=None, graph_attributes="0.5\n2\n-1\n"), "TINY"),
    Case("LegacyTU", tu, "TINY"),
    Case("LegacyTU", partial(tu, node_attributes=None), "TINY", max_allow_node=2),
    Case("LegacyTU", partial(tu, node_attributes=None, node_labels=None), "TINY", hidden_size=4),
    Case("SST", sst, "dev"),
    Case("CoraBinary", cora_binary),
    Case("MovieLens", partial(movielens, "ml-100k"), "ml-100k", 0.3),
    Case("MovieLens", partial(movielens, "ml-1m"), "ml-1m", 0.2, 0.3, random_state=5),
    Case("MovieLens", partial(movielens, "ml-10m"), "ml-10m", 0.2, 0.1),
]


def case_of(name):
    return next(case for case in CASES if case.name == f"{name}Dataset")


def supplied(case, **options):
    """Loads a set as a user without a network does: by putting files where the errors say."""
    if case.name in RDF:
        pytest.importorskip("rdflib")
    for _ in range(2):
        try:
            return case.load(data, **options)
        except DGLError as error:
            if not (advice := re.match(r"Cannot download (\S+) .* save it as (.*)$", str(error))):
                raise
            Path(advice[2]).write_bytes(case.download(advice[1]))
    raise AssertionError("the files were not found where the errors asked for them")
