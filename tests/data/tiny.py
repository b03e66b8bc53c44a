"""Writes small data sets in the publishers' formats."""

import pickle
import zipfile
from collections import defaultdict

import numpy as np
import scipy.sparse

NUM_NODES, NUM_KNOWN, NUM_TRAIN, NUM_CLASSES, NUM_WORDS = 640, 540, 30, 3, 30
UNDESCRIBED = 600  # As in Citeseer, a node among the test nodes that has no row in any file.

# Three graphs: a path of three nodes, a lone node, and a pair followed by an isolated node.
MOLECULES = {
    "A": "2, 1\n1, 2\n3, 2\n2, 3\n5, 6\n6, 5\n",
    "graph_indicator": "1\n1\n1\n2\n3\n3\n3\n",
    "graph_labels": "1\n-1\n1\n",
    "node_labels": "1\n2\n3\n1\n2\n2\n1\n",
    "node_attributes": "".join(f"{i}.5, -{i}\n" for i in range(7)),
    "edge_labels": "0\n1\n2\n3\n4\n5\n",
}
FACTS = "01\tis\t1\n1\thas\t02\n"


def python2_pickle(content):
    """A pickle that names modules as Python 2 and the NumPy and SciPy of 2016 did."""
    # Protocol 3 stores bytes without calling a codec, and still spells names as lines of text.
    return (
        pickle.dumps(content, protocol=3)
        .replace(b"\x80\x03", b"\x80\x02", 1)
        .replace(b"cbuiltins\n", b"c__builtin__\n")
        .replace(b"cnumpy._core.", b"cnumpy.core.")
        .replace(b"cscipy.sparse._csr\n", b"cscipy.sparse.csr\n")
    )


def write_planetoid(root, name="cora"):
    """Papers that mostly cite and sound like their own class. Returns what was written."""
    rng = np.random.default_rng(0)
    labels = np.arange(NUM_NODES) % NUM_CLASSES
    topical = labels[:, None] == np.arange(NUM_WORDS) % NUM_CLASSES
    words = (rng.random(topical.shape) < np.where(topical, 0.5, 0.1)).astype(np.float32)
    one_hot = np.eye(NUM_CLASSES, dtype=np.int32)[labels]
    neighbours = defaultdict(list, {u: [] for u in range(NUM_NODES)})
    for u in range(NUM_NODES):
        for v in (u + NUM_CLASSES * rng.integers(1, 5, 3)) % NUM_NODES:  # With repeats.
            neighbours[u].append(int(v))
            neighbours[int(v)].append(u)
    test_ids = rng.permutation(np.setdiff1d(np.arange(NUM_KNOWN, NUM_NODES), [UNDESCRIBED]))

    parts = {"graph": neighbours}
    for prefix, rows in {"": slice(NUM_TRAIN), "all": slice(NUM_KNOWN), "t": test_ids}.items():
        parts[f"{prefix}x"] = scipy.sparse.csr_matrix(words[rows])
        parts[f"{prefix}y"] = one_hot[rows]
    folder = root / name
    folder.mkdir(parents=True)
    for part, content in parts.items():
        (folder / f"ind.{name}.{part}").write_bytes(python2_pickle(content))
    (folder / f"ind.{name}.test.index").write_text("".join(f"{i}\n" for i in test_ids))
    return {"words": words, "labels": labels, "neighbours": neighbours, "test_ids": test_ids}


def write_tu(root, tables=MOLECULES, name="TINY"):
    path = root / name / f"{name}.zip"
    path.parent.mkdir(parents=True, exist_ok=True)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for table, text in tables.items():
            if text is not None:
                archive.writestr(f"{name}//{name}_{table}.txt", text)
    return path


def write_tolokers(root, **changes):
    split = np.arange(40).reshape(10, 4) % 3
    arrays = {
        "edges": np.array([[2, 0], [0, 1]]),
        "node_features": np.arange(8, dtype=np.float32).reshape(4, 2),
        "node_labels": np.array([0, 1, 1, 0]),
        "train_masks": split == 0,
        "val_masks": split == 1,
        "test_masks": split == 2,
    } | changes
    path = root / "tolokers" / "tolokers.npz"
    path.parent.mkdir(parents=True)
    np.savez(path, **arrays)
    return path


def write_wn18rr(root, train=FACTS):
    (folder := root / "WN18RR").mkdir(parents=True)
    for split in ("train", "valid", "test"):
        text = train if split == "train" else "02\tis\t01\n"
        (folder / f"{split}.txt").write_bytes(text.encode())
