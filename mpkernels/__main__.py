"""``python -m mpkernels info`` says what the kernels would run on."""

import argparse
from collections.abc import Callable

import torch

from mpkernels._backends import cpu
from mpkernels._backends.cuda import compiler


def _cards() -> str:
    cards = map(torch.cuda.get_device_properties, range(torch.cuda.device_count()))
    described = (
        f"cuda:{index} {card.name}, sm_{card.major}{card.minor}, {card.total_memory >> 20} MiB"
        for index, card in enumerate(cards)
    )
    return "; ".join(described) or "none"


_FACTS: dict[str, Callable[[], object]] = {
    "instruction set": lambda: cpu._isa.name,
    "threads": torch.get_num_threads,
    "torch": lambda: torch.__version__,
    "NVRTC": lambda: ".".join(map(str, compiler.nvrtc_version())),
    "cards": _cards,
    "kernel cache": compiler.cache_folder,
}


def main(arguments: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(prog="python -m mpkernels")
    parser.add_argument("command", choices=["info"], help="say what the kernels would run on")
    parser.parse_args(arguments)
    for name, find in _FACTS.items():
        try:
            value = find()
        except Exception as error:  # A broken set-up is what this is run on.
            value = f"unavailable. {error}"
        print(f"{name}: {value}")


if __name__ == "__main__":
    main()
