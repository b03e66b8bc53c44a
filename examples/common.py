"""The flags, progress bar, plot and metrics that the examples share."""

import argparse
import resource
import sys
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

import torch
from tqdm import tqdm

from mpkernels.data import CiteseerGraphDataset, CoraGraphDataset, PubmedGraphDataset

CITATION_SETS = {
    "cora": CoraGraphDataset,
    "citeseer": CiteseerGraphDataset,
    "pubmed": PubmedGraphDataset,
}


def flags(description: str | None, datasets: Iterable[str], epochs: int) -> argparse.ArgumentParser:
    """The flags that every example takes. The first of `datasets` is the default."""
    names = list(datasets)
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    parser.add_argument("--dataset", choices=names, default=names[0], help="what to train on")
    parser.add_argument("--epochs", type=positive, default=epochs, help="passes over the data")
    parser.add_argument("--seed", type=int, default=0, help="fixes weights, dropout and splits")
    parser.add_argument("--device", type=device, default="cpu", help="a torch device")
    parser.add_argument("--plot", type=image, metavar="FILE", help="save the learning curves here")
    return parser


def positive(text: str) -> int:
    if int(text) < 1:
        raise argparse.ArgumentTypeError(f"must be at least 1, got {text}")
    return int(text)


def device(text: str) -> torch.device:
    try:
        return torch.empty(0, device=text).device
    except (RuntimeError, AssertionError) as error:
        raise argparse.ArgumentTypeError(str(error)) from error


def image(text: str) -> Path:
    """Refuses an unknown format now, and not after the training."""
    from matplotlib.backend_bases import FigureCanvasBase

    formats = FigureCanvasBase.get_supported_filetypes()
    if (Path(text).suffix[1:].lower() or "png") not in formats:
        raise argparse.ArgumentTypeError(f"must end in one of {', '.join(formats)}, got {text}")
    return Path(text)


class Curves:
    """Keeps some figures for each epoch, and shows the latest on a progress bar."""

    def __init__(self, epochs: int, label: str) -> None:
        self.history: dict[str, list[float]] = defaultdict(list)
        self.bar = tqdm(total=epochs, desc=label, unit="epoch", leave=False, disable=None)

    def record(self, **figures: float) -> None:
        for name, value in figures.items():
            self.history[name].append(value)
        self.bar.set_postfix(figures, refresh=False)
        self.bar.update()
        if self.bar.n == self.bar.total:
            self.bar.close()


def plot(path: Path, *runs: Curves) -> None:
    """Save a panel for each figure, with the mean over `runs` on top of the runs themselves."""
    from matplotlib.figure import Figure

    names = list(runs[0].history)
    figure = Figure(figsize=(4.5 * len(names), 3.5), layout="constrained")
    for name, axes in zip(names, figure.subplots(1, len(names), squeeze=False)[0], strict=True):
        values = torch.tensor([run.history[name] for run in runs])
        epochs = range(1, values.shape[1] + 1)
        axes.plot(epochs, values.T.numpy(), color="C0", alpha=0.15)
        axes.plot(epochs, values.mean(0).numpy(), color="C0")
        axes.set(xlabel="epoch", title=name.replace("_", " "))
    path.parent.mkdir(parents=True, exist_ok=True)
    figure.savefig(path)


def peak_bytes() -> int:
    """The most memory that this process has held."""
    unit = 1 if sys.platform == "darwin" else 1024
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit


def accuracy(logits: torch.Tensor, labels: torch.Tensor) -> float:
    return (logits.argmax(1) == labels).float().mean().item()


def roc_auc(positives: torch.Tensor, negatives: torch.Tensor) -> float:
    """The chance that a positive scores above a negative, with a tie as one half."""
    ranked = negatives.sort().values
    below, up_to = (torch.searchsorted(ranked, positives, side=side) for side in ("left", "right"))
    return (below + up_to).sum().item() / (2 * len(positives) * len(negatives))
