"""The Stanford Sentiment Treebank (Socher et al. 2013)."""

import re
from pathlib import Path

import numpy as np
import torch

from mpkernels._arguments import check_choice
from mpkernels._conversion.construct import graph
from mpkernels._dglgraph import DGLGraph
from mpkernels._files.atomic import Filename
from mpkernels.data._arrays import integers
from mpkernels.data._base import Transform
from mpkernels.data._builtin import Alias
from mpkernels.data._dataset import MultiGraphDataset
from mpkernels.data._files import dgl_url, within
from mpkernels.data._text import each_line, open_text

_TOKEN = re.compile(r"\(\s*([^\s()]*)\s*([^\s()]*)[^()]*|\)")  # a node's label and word, or its end


class SSTDataset(MultiGraphDataset):
    """Sentences as parse trees, with an edge from each child to its parent.

    `ndata` holds the sentiment `y`, from 0 to 4, the word's id `x` in `vocab`, and `mask`, which is
    1 at the leaves. `x` is -1 at inner nodes and for unknown words.

    Args:
        mode: "train", "dev", "test" or "tiny".
        glove_embed_file: GloVe's text file. In the mode "train", `pretrained_emb` then has a row
            for each word of `vocab`, which is random if GloVe lacks the word.
        vocab_file: A word on each line, in place of the set's own.
    """

    PAD_WORD = UNK_WORD = -1
    num_classes, _trees = 5, Alias("graphs")

    def __init__(
        self,
        mode: str = "train",
        glove_embed_file: Filename | None = None,
        vocab_file: Filename | None = None,
        raw_dir: Filename | None = None,
        force_reload: bool = False,
        verbose: bool = False,
        transform: Transform | None = None,
    ) -> None:
        check_choice("mode", mode, ("train", "dev", "test", "tiny"))
        self.mode, self._vocab_file = mode, vocab_file
        self._glove_embed_file = glove_embed_file if mode == "train" else None
        super().__init__("sst", dgl_url("sst.zip"), raw_dir, force_reload, verbose, transform)

    def _read(self, path: Path) -> None:
        with within(file := Path(self._vocab_file or path / "vocab.txt")):
            words = dict.fromkeys(
                line.strip() for line in open_text(file).read().rstrip().split("\n")
            )
        self.vocab, self.vocab_size = {word: i for i, word in enumerate(words)}, len(words)
        glove = self._glove_embed_file
        self.pretrained_emb = self._read_glove(Path(glove)) if glove else None
        with each_line(path / f"{self.mode}.txt") as lines:
            self.graphs = list(map(self._tree, lines))

    def _read_glove(self, path: Path) -> torch.Tensor:
        with within(path), path.open(encoding="utf-8-sig") as file:  # too large to read whole
            rows = (line.rstrip().partition(" ") for line in file)
            found = {word.lower(): row for word, _, row in rows if word.lower() in self.vocab}
            vectors = {word: np.array(row.split(" "), float) for word, row in found.items()}
            width = len(next(iter(vectors.values()), range(300)))
            table = np.random.uniform(-0.05, 0.05, (len(self.vocab), width))
            for word, i in self.vocab.items():
                table[i] = vectors.get(word.lower(), table[i])
        return torch.from_numpy(table)

    def _tree(self, line: str) -> DGLGraph:
        """From brackets such as `(3 (2 It) (4 works))`. Parents come before their children."""
        nodes, ancestors = list[tuple[int, int, int, bool]](), list[int]()
        for token in _TOKEN.finditer(line):
            if not ancestors and (nodes or token[0] == ")"):
                raise ValueError("expected one tree, but its brackets close too early")
            if token[0] == ")":
                ancestors.pop()
                continue
            label, word = token.groups()
            x = self.vocab.get(word.lower(), self.UNK_WORD) if word else self.PAD_WORD
            nodes.append((ancestors[-1] if ancestors else -1, x, int(label), bool(word)))
            ancestors.append(len(nodes) - 1)
        if ancestors or not nodes:
            raise ValueError("expected one tree, with a closing bracket for each opening one")
        parents, x, y, mask = integers(np.transpose(nodes))
        g = graph((integers(range(1, len(nodes))), parents[1:]), num_nodes=len(nodes))
        g.ndata.update(x=x, y=y, mask=mask)
        return g
