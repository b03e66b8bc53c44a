"""``python -m mpkernels``: ``info`` says what the kernels would run on; ``run`` runs DGL code."""

import argparse
import os
import sys
from collections.abc import Callable
from typing import NoReturn

import torch

from mpkernels import _torch
from mpkernels._backends import cpu
from mpkernels._backends.cuda import compiler
from mpkernels.compat._name import install_for_children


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


def _run(program: list[str]) -> NoReturn:
    """A fresh interpreter takes over this process, so the program starts as ``python`` starts it.

    It may thus set ``OMP_NUM_THREADS`` and the like before torch is imported.
    """
    install_for_children()
    os.execv(sys.executable, [sys.executable, *_python_options(), *program])


def _python_options() -> list[str]:
    """Those before ``-m mpkernels``, which may be joined to them, as in ``-um mpkernels``."""
    *options, module = sys.orig_argv[1 : -len(sys.argv) + 1]
    last = module.removesuffix("mpkernels") or options.pop()
    return options if last == "-m" else [*options, last.removesuffix("m")]


def main(arguments: list[str] | None = None) -> None:
    arguments = sys.argv[1:] if arguments is None else arguments
    parser = argparse.ArgumentParser(prog="python -m mpkernels")
    commands = parser.add_subparsers(dest="command", required=True)
    commands.add_parser("info", help="say what the kernels would run on")
    run = commands.add_parser(
        "run",
        help="run a program in which `import dgl` gives mpkernels",
        usage="%(prog)s (script.py | -m module) [ARGS ...]",
    )
    if arguments[:1] != ["run"] or arguments[1:] in (["-h"], ["--help"]):
        parser.parse_args(arguments)
        _info()
    elif not arguments[1:]:
        run.error("name a script, or a module after -m")
    elif sys.flags.ignore_environment:
        run.error("the name is handed down in PYTHONPATH, which Python's -E and -I ignore")
    else:
        _run(arguments[1:])


if __name__ == "__main__":
    main()
