"""Each rank's memory and traffic for 1, 2 and 4 parts: ``python -m benchmarks.distributed``.

The ranks are fresh processes on this machine, which talk through gloo on loopback. Both figures
are the operating system's, so this needs Linux. Memory is the peak growth of resident memory from
before the part is loaded to the end of the last step. Traffic is the bytes that the process
writes during the last step, all of which go to its sockets.
"""

import argparse
import json
import os
import re
import tempfile
import time
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from torch import Tensor, nn

import mpkernels
from benchmarks.graphs import GRAPHS
from benchmarks.memory import peak_growth
from mpkernels.distributed import Part, load_part, partition
from mpkernels.nn import GraphConv

WIDTH, LAYERS, STEPS = 64, 3, 2
MIB = 2**20


class GCN(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.layers = nn.ModuleList(GraphConv(WIDTH, WIDTH) for _ in range(LAYERS))

    def forward(self, part: Part, x: Tensor) -> Tensor:
        h = self.layers[0](part.graph, x)
        for layer in self.layers[1:]:
            h = layer(part.graph, part.exchange(h.relu()))
        return h


def bytes_written() -> int:
    return int(re.findall(r"wchar: (\d+)", Path("/proc/self/io").read_text())[0])


def train(model: nn.Module, folder: str) -> dict[str, float]:
    part = load_part(folder)
    g = part.graph
    x, labels = part.exchange(g.dstdata.pop("feat")), g.dstdata["label"]
    num_nodes = part.sum(torch.tensor(len(labels)))
    for _ in range(STEPS):
        before = bytes_written()
        loss = part.sum(F.cross_entropy(model(part, x), labels, reduction="sum")) / num_nodes
        model.zero_grad()
        loss.backward()
    return {
        "own": g.num_dst_nodes(),
        "halo": g.num_src_nodes() - g.num_dst_nodes(),
        "edges": g.num_edges(),
        "sent": (bytes_written() - before) / MIB,
        "loss": loss.item(),
    }


def run_rank(rank: int, size: int, folder: str) -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    os.environ["GLOO_SOCKET_IFNAME"] = "lo"
    dist.init_process_group("gloo", f"file://{folder}/store", world_size=size, rank=rank)
    model = nn.parallel.DistributedDataParallel(GCN())
    peak, figures = peak_growth(lambda: train(model, folder))
    Path(folder, f"{rank}.json").write_text(json.dumps(figures | {"memory": peak / MIB}))
    dist.destroy_process_group()


def measure(name: str, g: mpkernels.DGLGraph, size: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        start = time.process_time()
        peak, _ = peak_growth(lambda: partition(g, size, folder))
        cost = f"{time.process_time() - start:.1f} CPU seconds and {peak / MIB:.0f} MiB"
        torch.multiprocessing.start_processes(
            run_rank, (size, folder), size, start_method="forkserver"
        )
        ranks = [json.loads(Path(folder, f"{rank}.json").read_text()) for rank in range(size)]
    for rank, figures in enumerate(ranks):
        row = "{own:,} | {halo:,} | {edges:,} | {memory:,.0f} | {sent:.1f}".format(**figures)
        print(f"| {name} | {size} | {rank} | {row} |")
    print(f"Partitioned in {cost}. Loss {ranks[0]['loss']:.6f}.", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--graphs", nargs="+", choices=GRAPHS, default=["cnr-2000", "skewed"])
    parser.add_argument("--parts", nargs="+", type=int, default=[1, 2, 4])
    args = parser.parse_args()
    torch.set_num_threads(1)
    # The ranks inherit this. Otherwise glibc keeps freed tensors of under 32 MiB, by chance.
    os.environ["MALLOC_MMAP_THRESHOLD_"] = str(2**17)
    torch.multiprocessing.set_forkserver_preload(["mpkernels.distributed", "torch._dynamo"])
    print("| Graph | Parts | Rank | Own nodes | Halo | Edges | Memory, MiB | Sent a step, MiB |")
    for name in args.graphs:
        edges = GRAPHS[name]()
        g = mpkernels.graph((edges.src, edges.dst), num_nodes=edges.num_nodes).add_self_loop()
        torch.manual_seed(0)
        g.ndata["feat"] = torch.randn(g.num_nodes(), WIDTH)
        g.ndata["label"] = torch.randint(WIDTH, (g.num_nodes(),))
        for size in args.parts:
            measure(name, g, size)


if __name__ == "__main__":
    main()
