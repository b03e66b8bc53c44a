"""A program: hides each private name of torch's from mpkernels in turn, and tries every feature.

torch itself needs those names, so one is hidden only while mpkernels is imported, which is what a
rename looks like from outside. It prints what each feature gave, as JSON.
"""

import gc
import json
import multiprocessing
import pkgutil
import sys

import torch
import torch._dynamo
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import make_fx


def features():
    import mpkernels as mp
    from mpkernels.dataloading import DataLoader, GraphDataLoader, NeighborSampler

    g, x = mp.graph(([0, 1, 2, 2], [1, 2, 0, 1])), torch.arange(6.0).view(3, 2)
    torch.manual_seed(0)
    layer = mp.nn.GATConv(2, 2, 2)

    def loss(x):
        return mp.ops.copy_u_max(g, x).square().sum()

    def training():
        batch = mp.batch([g, g.subgraph([1, 2]).add_self_loop()], ndata=None, edata=None)
        out = layer(batch, torch.cat([x, x[:2]]))
        return torch.autograd.grad(out.square().sum(), layer.fc.weight)[0]

    def dual():
        with forward_ad.dual_level():
            return forward_ad.unpack_dual(loss(forward_ad.make_dual(x, x))).tangent

    def minibatch():
        return next(iter(DataLoader(g, [1], NeighborSampler([-1]), device="cpu")))[0]

    return {
        "training": training,
        "traversal": lambda: torch.cat(mp.bfs_nodes_generator(g, 0)),
        "tracing": lambda: make_fx(lambda x: layer(g, x))(x * 0)(x),
        "vjp": lambda: torch.func.vjp(loss, x)[1](torch.ones(()))[0],
        "vmap": lambda: torch.vmap(lambda x: mp.ops.segment_reduce([1, 2], x))(x.expand(2, 3, 2)),
        "forward mode": dual,
        "batches": lambda: next(iter(GraphDataLoader([g, g], batch_size=2))).edges()[0],
        "minibatches": minibatch,
    }


def attempt(feature):
    try:
        return feature().tolist()
    except Exception as error:
        return f"{type(error).__name__}: {error}"


def without(paths):
    hidden = []
    for path in paths.split():
        owner, name = path.rsplit(".", 1)
        owner = pkgutil.resolve_name(owner)
        if name in vars(owner):  # A build for the CPU lacks some already.
            hidden.append((owner, name, vars(owner)[name]))
            delattr(owner, name)
    import mpkernels  # noqa: F401

    for owner, name, value in hidden:
        setattr(owner, name, value)
    return {name: attempt(feature) for name, feature in features().items()}


if __name__ == "__main__":
    # The modules that torch imports on first use are imported once here, not in each child.
    make_fx(lambda x: torch.func.jvp(torch.sin, (x,), (x,)))(torch.ones(1))
    gc.freeze()
    cases = sys.argv[1:]
    with multiprocessing.get_context("fork").Pool(1, maxtasksperchild=1) as pool:
        print(json.dumps(dict(zip(cases, pool.map(without, cases, 1), strict=True))))
