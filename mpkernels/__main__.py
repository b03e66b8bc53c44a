"""``python -m mpkernels``: describes this machine, or checks or runs a program written for DGL."""

import argparse
import sys
from collections.abc import Callable
from pathlib import Path

import torch

from mpkernels import _torch
from mpkernels._backends import cpu
from mpkernels._backends.cuda import compiler
from mpkernels._check import check
from mpkernels._errors import DGLError
from mpkernels._run import run


def _cards() -> str:
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    described = (
        f"cuda:{index} {card.name}, sm_{card.major}{card.minor}, {card.total_memory >> 20} MiB"
        for index, card in enumerate(cards)
    )
    return "; ".join(described) or "none"


_REPORT: dict[str, Callable[[], object]] = {
    "instruction set": lambda: cpu.runtime.isa.name,
    "threads": torch.get_num_threads,
    "torch": lambda: torch.__version__,
    "lost with this torch": lambda: "; ".join(dict.fromkeys(_torch.LOST.values())) or "nothing",
    "NVRTC": lambda: ".".join(map(str, compiler.nvrtc_version())),
    "cards": _cards,
    "kernel cache": compiler.cache_folder,
}


def _info() -> None:
    for name, find in _REPORT.items():
        try:
            value = find()
        except Exception as error:  # A broken set-up is what this is run on.
            value = f"unavailable. {error}"
        print(f"{name}: {value}")


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(prog="python -m mpkernels")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="say what the kernels would run on")
    commands.add_parser("run", help="run a program in which `import dgl` gives mpkernels")
    checking = commands.add_parser("check", help="list the DGL names that a program would lack")
    checking.add_argument(
        "paths", nargs="+", type=Path, metavar="PATH", help="a script, a notebook or a folder"
    )
    if arguments[:1] == ["run"]:
        run(arguments[1:])
    elif (options := parser.parse_args(arguments)).command == "info":
        _info()
    else:
        try:
            sys.exit(0 if check(options.paths) else 1)
        except DGLError as error:
            checking.error(str(error))


if __name__ == "__main__":
    main()
