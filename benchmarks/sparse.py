"""GCN and GAT written with sparse matrices, beside the same written with builtins.

python -m benchmarks.sparse
"""

import argparse
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import elu, leaky_relu

import mpkernels
import mpkernels.function as fn
from benchmarks.programs import Case, milliseconds
from mpkernels import ops, sparse

GRAPHS = {"Cora-sized": (2_708, 10_556, 200), "large": (170_000, 2_300_000, 5)}
"""Nodes, edges, and how often each way is timed."""

FEATURES, HIDDEN, HEADS, CLASSES = 128, 64, 8, 8

Model = Callable[..., list[Tensor]]


def gcn(g: Any, A: sparse.SparseMatrix, x: Tensor) -> tuple[list[Model], list[Tensor]]:
    scale = sparse.diag(A.sum(1)) ** -0.5
    normalised = scale @ A @ scale
    g.edata["w"] = normalised.val

    def with_builtins(h: Tensor) -> Tensor:
        with g.local_scope():
            g.ndata["h"] = h
            g.update_all(fn.u_mul_e("h", "w", "m"), fn.sum("m", "h"))
            return g.ndata["h"]

    def model(spread: Callable[[Tensor], Tensor]) -> Model:
        return lambda first, second: [spread(spread(x @ first).relu() @ second)]

    weights = [_weight(FEATURES, HIDDEN), _weight(HIDDEN, CLASSES)]
    return [model(with_builtins), model(lambda h: normalised @ h)], weights


def gat(
    g: Any, A: sparse.SparseMatrix, x: Tensor, by_index: bool = False
) -> tuple[list[Model], list[Tensor]]:
    """Each way has the heads where its programs do: before the features, or after them."""

    def with_builtins(h: Tensor, weight: Tensor, a: Tensor) -> Tensor:
        z = _project(h, weight.permute(1, 0, 3, 2))
        with g.local_scope():
            left, right = ((z * side.T).sum(2, keepdim=True) for side in a)
            g.ndata.update(z=z, left=left, right=right)
            g.apply_edges(fn.u_add_v("right", "left", "e"))
            g.edata["a"] = ops.edge_softmax(g, leaky_relu(g.edata["e"], 0.2))
            g.update_all(fn.u_mul_e("z", "a", "m"), fn.sum("m", "h"))
            return g.ndata["h"]

    def with_matrices(h: Tensor, weight: Tensor, a: Tensor) -> Tensor:
        z = _project(h, weight)
        left, right = ((z * side).sum(1) for side in a)
        if by_index:
            scores = left[A.row] + right[A.col]
        else:
            scores = sparse.sp_add_v(sparse.sp_mul_v(A, left[:, None]), right[None]).val
        return sparse.bspmm(sparse.val_like(A, leaky_relu(scores, 0.2)).softmax(), z)

    def model(layer: Callable[..., Tensor]) -> Model:
        return lambda w, a, w2, a2: [layer(elu(layer(x, w, a)), w2, a2).flatten(1)]

    width = HIDDEN // HEADS
    shapes = [(FEATURES, 1, width, HEADS), (2, width, HEADS)]
    shapes += [(width, HEADS, CLASSES, 1), (2, CLASSES, 1)]
    return [model(with_builtins), model(with_matrices)], [_weight(*shape) for shape in shapes]


def _project(h: Tensor, weight: Tensor) -> Tensor:
    return (h.flatten(1) @ weight.flatten(2).flatten(0, 1)).unflatten(1, weight.shape[2:])


def _weight(*shape: int) -> Tensor:
    return (torch.randn(shape) / 10).requires_grad_()


def rows(name: str, nodes: int, edges: int, turns: int) -> Iterator[str]:
    g = mpkernels.rand_graph(nodes, edges).add_self_loop()
    A, x = g.adj().T, torch.randn(nodes, FEATURES) / nodes**0.5  # small, so that sums agree
    models = {"GCN": gcn, "GAT": gat, "GAT by indexing": partial(gat, by_index=True)}
    models["GAT by indexing, in fuse"] = models["GAT by indexing"]
    for label, model in models.items():
        (with_builtins, with_matrices), weights = model(g, A, x)
        if "fuse" in label:
            with_matrices = mpkernels.fuse(with_matrices)
        case = Case(label, "", (), with_builtins, with_matrices)
        builtins, matrices = milliseconds(case, weights, turns)
        times = f"{builtins:.2f} | {matrices:.2f} | {matrices / builtins:.2f}"
        yield f"| {label} | {name} | {times} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=1)
    torch.set_num_threads(parser.parse_args().threads)
    torch.manual_seed(0)
    print("| Model | Graph | Builtins, ms | Sparse matrices, ms | Ratio |")
    print("|---|---|--:|--:|--:|")
    for name, sizes in GRAPHS.items():
        for row in rows(name, *sizes):
            print(row, flush=True)


if __name__ == "__main__":
    main()
