"""A small download in its publisher's format for each data set. A dictionary is an archive."""

import gzip
import json
import pickle
import tempfile
from pathlib import Path

import numpy as np
import scipy.io
import scipy.sparse
import torch

import mpkernels as mp
from tests.data import tiny
from tests.data.formats import lines, mat, npy, npz, sparse

N = 12


def random():
    return np.random.default_rng(0)


def adjacency(n=N, seed=0):
    """Directed, with some loops, and with an edge at the last node."""
    matrix = np.random.default_rng(seed).random((n, n)) < 0.2
    matrix[n - 1, 0] = True
    return scipy.sparse.csr_matrix(matrix.astype(np.float32))


def edges():
    return random().permutation(np.transpose(adjacency().nonzero()))


def features(n=N):
    return random().random((n, 3))


def classes(n=N):
    return random().permutation(np.arange(n) % 3)


def benchmark(name):
    matrices = {"adj": adjacency(), "attr": scipy.sparse.csr_matrix(features())}
    parts = ("data", "indices", "indptr", "shape")
    arrays = {f"{key}_{part}": getattr(m, part) for key, m in matrices.items() for part in parts}
    return {f"{name}.npz": npz(**arrays, labels=classes(), idx_to_node=np.array({0: "pickled"}))}


def wiki_cs():
    parts = enumerate(("train", "val", "stopping"))
    masks = {f"{part}_masks": [(classes() == i).tolist()] * 2 for i, part in parts}
    data = {"features": features().tolist(), "labels": classes().tolist(), "test_mask": [1] * N}
    return {"data.json": json.dumps(data | masks | {"links": adjacency().tolil().rows.tolist()})}


def reddit(name):
    data = npz(feature=features(), label=classes()[::-1], node_types=classes() + 1)
    return {f"{name}_graph.npz": sparse(adjacency().tocoo()), "reddit_data.npz": data}


def graph_saint(labels):
    return {
        "adj_full.npz": sparse(adjacency()),
        "feats.npy": npy(features()),
        "class_map.json": json.dumps(dict(reversed(list(enumerate(labels.tolist()))))),
        "role.json": json.dumps({"tr": [0, 5], "va": [2], "te": [11, 3]}),
    }


def heterophilous():
    masks = {f"{p}_masks": [classes() == i] * 10 for i, p in enumerate(("train", "val", "test"))}
    return npz(edges=edges(), node_features=features(), node_labels=classes(), **masks)


def geom_gcn(name):
    words = [",".join(map(str, row)) for row in random().integers(0, 5, (N, 3))]
    nodes = list(zip(range(N), words, classes(), strict=True))[:: -1 if name == "actor" else 1]
    files = {
        "out1_node_feature_label.txt": "node_id\tfeature\tlabel\n" + lines(nodes),
        "out1_graph_edges.txt": "node_id\tnode_id\n" + lines(edges()),
    }
    for i in range(10):
        parts = enumerate(("train_mask", "val_mask", "test_mask"))
        masks = {mask: np.uint8(np.roll(classes(), i) == k) for k, mask in parts}
        files[f"{name}_split_0.6_0.2_{i}.npz"] = npz(**masks)
    return files


def fraud(file, relations, n):
    def matrix(seed):
        ends = np.random.default_rng(seed).integers(n - N, n, (2, 40))
        return scipy.sparse.csc_matrix((np.ones(40), ends), (n, n))

    data = {f"net_{name}": matrix(seed) for seed, name in enumerate(relations.split())}
    data |= {"features": scipy.sparse.csc_matrix(features(n)), "label": classes(n)[None] % 2}
    return {file: mat(data)}


def knowledge():
    files = {"entities.dict": lines((i, f"0{i}") for i in reversed(range(N)))}
    files["relations.dict"] = lines(enumerate(["/is", "/has", "/near", "/unused"]))
    triples = [(f"0{u}", ["/near", "/is", "/has"][u * v % 3], f"0{v}") for u, v in edges()]
    parts = enumerate(("train", "valid", "test"))
    return files | {f"{part}.txt": lines(triples[i::3]) for i, part in parts}


def rdf(entity, others, predicates, file="graph.nt", entity_column=0):
    """Each of six entities has an edge to each of ``others``. The seventh has only a label."""
    names = [entity.format(i) for i in range(7)]
    objects = [*others, f"<{names[0]}>", '"text"', '"12"', "_:blank", "<http://else.where/x>"]
    predicates = [*predicates, "http://www.w3.org/1999/02/22-rdf-syntax-ns#type", "http://a.b/type"]
    triples = [
        (f"<{name}>", f"<{predicates[(i + k) % len(predicates)]}>", obj, ".")
        for i, name in enumerate(names[:6])
        for k, obj in enumerate(objects)
        if (i, k) != (3, 0)
    ]
    rows = [(name, i) if entity_column == 0 else (i, name) for i, name in enumerate(names)]
    rows = [(*row, "bac"[i % 3]) for i, row in enumerate(rows)]
    sets = {"trainingSet.tsv": rows[:3], "testSet.tsv": rows[4:]}
    return {file: lines(triples, " ")} | {k: "a\tb\tc\n" + lines(v) for k, v in sets.items()}


def aifb():
    site, ontology = "http://www.aifb.uni-karlsruhe.de", "http://swrc.ontoware.org/ontology#"
    predicates = [ontology + name for name in ("author", "employs", "affiliation", "name")]
    return rdf(site + "/Personen/view/id{}", [f"<{site}/Projekte/view/id1>"], predicates, "a.n3")


def mutag():
    site = "http://dl-learner.org/carcinogenesis#"
    others = [f"<{site}{name}>" for name in ("bond1", "Carbon", "d1_2")]
    return rdf(site + "d{}", others, [site + name for name in ("hasBond", "isMutagenic", "has")])


def bgs():
    site = "http://data.bgs.ac.uk"
    others = [f"<{site}/{name}>" for name in ("id/Geo/Age/J", "ref/CurrentStatus/a/b", "id/short")]
    predicates = [f"{site}/ref/{name}" for name in ("Lexicon/hasLithogenesis", "Lexicon/has", "x")]
    return rdf(site + "/id/Lexicon/NamedRockUnit/R{}", others, predicates, entity_column=1)


def am():
    site = "http://purl.org/collections/nl/am/"
    others = [f"<{site}{name}>" for name in ("t-1", "Exhibition", "a-b-c")]
    return rdf(site + "proxy-{}", others, [site + p for p in ("material", "objectCategory", "by")])


def bitcoin():
    rows = [(u + 1, v + 1, u - v, 1e9 + 0.5 + 2e5 * i) for i, (u, v) in enumerate(edges())]
    return gzip.compress(lines(rows, ",").encode())


def events():
    rows = [(u, u + v, v, 48 + 5 * i, 0) for i, (u, v) in enumerate(edges())]
    return {"train.txt": lines(rows[:9]), "valid.txt": lines(rows[9:])}


def qm7b():
    matrices = np.zeros((2, 4, 4))
    matrices[0, :3, :3], matrices[1] = features(3), random().random((4, 4))
    return mat({"X": matrices, "T": random().random((2, 14))})


def qm9():
    return npz(N=[5, 7], R=3 * features(), Z=classes() + 1, mu=[1.0, 2.0], gap=[3.0, 4.0])


def qm9_edge():
    atoms = {"n_node": [2, 3], "node_pos": features(5), "node_attr": -features(5)}
    bonds = {"n_edge": [2, 2], "src": [0, 1, 2, 0], "dst": [1, 0, 0, 2], "edge_attr": features(4)}
    return npz(**atoms, **bonds, targets=random().random((2, 19)))


def chain(smiles):
    """Stands in for RDKit."""
    n, atoms = len(smiles), np.array([[ord(atom)] for atom in smiles])
    ends = np.stack([np.arange(n - 1), np.arange(1, n)])
    return {"num_nodes": n, "node_feat": atoms, "edge_index": ends, "edge_feat": atoms[1:]}


def peptides(url):
    if "splits" in url:
        return pickle.dumps({"train": np.array([2]), "val": np.array([0]), "test": np.array([1])})
    names = [f"{m}_{axis}" for m in ("length", "Inertia_mass", "Inertia_valence") for axis in "abc"]
    rows = [["name", "smiles", "labels", *names, "Plane_best_fit", "Spherocity"]]
    for i, (smiles, row) in enumerate(
        zip(("CCO", "NC", "CSCC"), random().random((3, 11)), strict=True)
    ):
        rows.append([f"p{i}", smiles, f'"[{i % 2}, 1, 0]"', *row])
    return gzip.compress(lines(rows, ",").encode())


def superpixels(stem):
    rng = random()
    images = [(rng.random((n, 3), np.float32), 28 * rng.random((n, 2)), None) for n in (20, 9, 4)]
    return {f"superpixels/{stem}.pkl": pickle.dumps((np.array([3, 1, 4], np.int32), images), 2)}


def segmentation(stem, labels):
    ends = torch.tensor([[0, 1, 1], [1, 0, 2]])
    image = torch.tensor(features(4)), torch.tensor(features(3)), ends, torch.tensor(labels)
    return {f"{stem}/val.pickle": pickle.dumps([image])}


def graph_file(name):
    graphs = [mp.from_scipy(adjacency(n)) for n in (4, 6)]
    for g in graphs:
        g.ndata["feat"] = torch.tensor(classes(g.num_nodes()))
    with tempfile.TemporaryDirectory() as folder:
        mp.save_graphs(path := Path(folder, name), graphs, {"g_label": torch.tensor([0.5, 2])})
        return {name: path.read_bytes()}


def ppi(directed):
    links = [{"source": int(u), "target": int(v)} for u, v in [*edges(), *edges()[:3]]]
    data = {"directed": directed, "multigraph": False, "nodes": [{"id": i} for i in range(N)]}
    return {
        "valid_graph.json": json.dumps(data | {"links": links, "edges": links}),  # for NetworkX 3.6
        "valid_feats.npy": npy(features()),
        "valid_labels.npy": npy(features() > 0.5),
        "valid_graph_id.npy": npy(21 + np.arange(N) // 7),
    }


def fake_news():
    files = {f"{part}_idx.npy": npy([i]) for i, part in enumerate(("test", "train", "val"))}
    return files | {
        "A.txt": lines([(0, 2), (0, 1), (4, 5), (3, 4), (6, 7)], ", "),
        "graph_labels.npy": npy([1, 0, 1]),
        "node_graph_id.npy": npy([0, 0, 0, 1, 1, 1, 2, 2]),
        "new_bert_feature.npz": sparse(scipy.sparse.csr_matrix(features(8))),
    }


def ba2_motifs():
    matrices = np.stack([adjacency(seed=seed).toarray() for seed in (0, 1)])
    return pickle.dumps((matrices, np.stack([features(), -features()]), np.eye(2)))


def gin(tags="2 0 1"):
    a, b, c = tags.split()
    text = f"2\n3 2\n{a} 1 1\n{b} 2 2 0\n{a} 1 1\n3 0\n{c} 0\n{b} 1 2\n{b} 1 1\n"
    return {"dataset/TINY/TINY.txt": text}


def tu(**changes):
    tables = tiny.MOLECULES | {"A": tiny.MOLECULES["A"].replace("6", "7")} | changes
    return {f"TINY/TINY_{name}.txt": text for name, text in tables.items() if text}


def sst():
    trees = "(3 (2 It) (4 (3 (2 really) (4 WORKS)) (2 .)))\n(1 (2 8\xa01\\/2) (0 fails))\n"
    return {"vocab.txt": "works\nit\n.\nfails\n8\n", "dev.txt": trees, "train.txt": trees}


def cora_binary():
    matrices = [adjacency(3).tocoo(), adjacency(2).tocoo()]
    return {
        "graphs.txt": "graph_0\n0 1\n2 1\ngraph_1\n1 0\n",
        "labels.txt": "graph_0\n0\n1\n1\ngraph_1\n1\n0\n",
        "pmpds.pkl": pickle.dumps(matrices, 0),
    }


def movielens(name):
    rows = [(u + 1, v + 1, 1 + u * v % 5, 99) for u, v in edges() if 3 not in (u, v)]
    movies = [(i + 1, "Café (1999)", "Drama") for i in range(N)]
    files = {"movie_feat.pkl": pickle.dumps(torch.tensor(features(len({r[1] for r in rows}))))}
    if name == "ml-100k":  # DGL orders named occupations by their hashes, which vary.
        users = [(i + 1, 20 + i, "MF"[i % 2], "writer", "0123") for i in reversed(range(N))]
        files |= {"u1.base": lines(rows[:-5]), "u1.test": lines(rows[-5:])}
        files |= {"u.user": lines(users, "|"), "u.item": lines(movies, "|").encode("latin1")}
    else:
        users = [(i + 1, "MF"[i % 2], 20 + i, i % 4, "0123") for i in range(N)]
        files |= {"ratings.dat": lines(rows, "::"), "users.dat": lines(users, "::")}
        files["movies.dat"] = lines(movies, "::").encode("latin1")
    return {f"{name}/{file}": content for file, content in files.items()}
