"""Train on one citation graph that is spread over several processes, each with only its part.

Start it with, for example: torchrun --standalone --nproc-per-node 3 distributed_training.py
"""

import argparse
import os
import tempfile
from pathlib import Path

import torch
import torch.distributed as dist
import torch.nn.functional as F
from common import CITATION_SETS, Curves, flags, plot
from torch import Tensor, nn

import mpkernels
from mpkernels.distributed import Part, load_part, partition
from mpkernels.nn import GATConv, GraphConv, SAGEConv

LAYERS = {
    "gcn": lambda words, classes: (GraphConv(words, 16), GraphConv(16, classes)),
    "gat": lambda words, classes: (GATConv(words, 8, 8), GATConv(8 * 8, classes, 1)),
    "sage": lambda words, classes: (SAGEConv(words, 16, "mean"), SAGEConv(16, classes, "mean")),
}


class Network(nn.Module):
    """Two ordinary layers. All that is new is the exchange between them."""

    def __init__(self, first: nn.Module, second: nn.Module, dropout: float) -> None:
        super().__init__()
        self.first, self.second, self.dropout = first, second, nn.Dropout(dropout)

    def forward(self, part: Part, x: Tensor) -> Tensor:
        h = self.dropout(self.first(part.graph, x).flatten(1).relu())
        return self.second(part.graph, part.exchange(h)).flatten(1)


def get_part(args: argparse.Namespace) -> tuple[Part, int]:
    """Rank 0 alone reads the data set and cuts it up. Also returns the number of classes."""
    with tempfile.TemporaryDirectory(prefix="parts-", dir=args.scratch) as folder:
        shared = [folder, 0]
        if dist.get_rank() == 0:
            dataset = CITATION_SETS[args.dataset](transform=mpkernels.AddSelfLoop())
            partition(dataset[0], dist.get_world_size(), folder)
            shared[1] = dataset.num_classes
        dist.broadcast_object_list(shared, src=0)
        return load_part(shared[0], args.device), shared[1]


def train(args: argparse.Namespace) -> None:
    part, num_classes = get_part(args)
    fields, leads = part.graph.dstdata, dist.get_rank() == 0
    x = part.exchange(fields["feat"])  # The input never changes, so it crosses only once.
    labels, training = fields["label"], fields["train_mask"]
    num_training = part.sum(training.sum())

    torch.manual_seed(args.seed)
    network = Network(*LAYERS[args.model](x.shape[1], num_classes), args.dropout)
    model = nn.parallel.DistributedDataParallel(network.to(args.device))
    optimizer = torch.optim.Adam(model.parameters(), lr=0.01, weight_decay=5e-4)
    torch.manual_seed(args.seed + 1 + dist.get_rank())  # Each rank draws its own dropout.

    def accuracy(split: str) -> float:
        with torch.no_grad():
            right = network.eval()(part, x).argmax(1) == labels
        mask = fields[f"{split}_mask"]
        return (part.sum(right[mask].sum()) / part.sum(mask.sum())).item()

    curves = Curves(args.epochs, args.model) if leads else None
    for _ in range(args.epochs):
        logits = model.train()(part, x)
        own_loss = F.cross_entropy(logits[training], labels[training], reduction="sum")
        loss = part.sum(own_loss) / num_training
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        score = accuracy("val")
        if curves:
            curves.record(training_loss=loss.item(), validation_accuracy=score)

    score = accuracy("test")
    if curves:
        if args.plot:
            plot(args.plot, curves)
        print(f"Test accuracy {score:.4f}")
        print(f"Final training loss {loss.item():.6f}")


def main() -> None:
    parser = flags(__doc__, CITATION_SETS, epochs=200)
    parser.add_argument("--model", choices=LAYERS, default="gcn", help="the network")
    parser.add_argument("--dropout", type=float, default=0.0, help="the hidden layer's rate")
    parser.add_argument(
        "--scratch",
        type=Path,
        metavar="FOLDER",
        help="where the parts' temporary folder goes: on several machines, one that they share",
    )
    args = parser.parse_args()
    if "RANK" not in os.environ:
        parser.error("start it with torchrun, as in: torchrun --standalone --nproc-per-node 3 ...")
    if args.device.type == "cuda":
        args.device = torch.device("cuda", int(os.environ["LOCAL_RANK"]))
        torch.cuda.set_device(args.device)

    dist.init_process_group("nccl" if args.device.type == "cuda" else "gloo")
    try:
        train(args)
        dist.barrier()  # Gloo aborts if Python exits while its threads still hold a tensor.
    finally:
        dist.destroy_process_group()


if __name__ == "__main__":
    main()
