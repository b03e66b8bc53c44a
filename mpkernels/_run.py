"""``python -m mpkernels run``. It comes before the rest of the package, and imports no torch.

A program gets the name ``dgl`` from a folder on ``PYTHONPATH`` that holds a package of that name.
Child processes inherit the path, however they are started, so they need no hook of their own.
"""

import argparse
import os
import re
import sys
from itertools import takewhile
from typing import NoReturn

ALIAS = os.path.join(os.path.dirname(__file__), "compat", "_path")
PLUGIN = os.path.join(os.path.dirname(__file__), "plugin", "_path")


def run_if_asked() -> None:
    """Python imports the package before its ``__main__``, and meanwhile ``argv[0]`` is ``-m``."""
    is_run = sys.argv[:2] == ["-m", "run"]  # perhaps of another package, which imports this one
    if is_run and re.fullmatch(r"(-\w*m)?mpkernels", sys.orig_argv[-len(sys.argv)]):
        run(sys.argv[2:])


def run(arguments: list[str]) -> NoReturn:
    """A fresh interpreter takes over this process, so the program starts as ``python`` starts it.

    It may thus set ``OMP_NUM_THREADS`` and the like before torch is imported.
    """
    parser = argparse.ArgumentParser(
        "python -m mpkernels run", "%(prog)s [--plugin | --fuse] (script.py | -m module) [ARGS ...]"
    )
    parser.add_argument("--plugin", action="store_true", help="keep real DGL, on our kernels")
    parser.add_argument("--fuse", action="store_true", help="fuse each outermost module call")
    flags = list(takewhile(lambda word: word in ("--plugin", "--fuse"), arguments))
    program = arguments[len(flags) :]
    if program in (["-h"], ["--help"]):
        parser.parse_args(program)
    if not program:
        parser.error("name a script, or a module after -m")
    if sys.flags.ignore_environment:
        parser.error("the name is handed down in PYTHONPATH, which Python's -E and -I ignore")
    if "--fuse" in flags and "--plugin" in flags:
        parser.error("--fuse needs our own graphs, and --plugin keeps DGL's")
    if "--fuse" in flags and os.environ.get("MPKERNELS_FUSE") != "0":
        os.environ["MPKERNELS_FUSE"] = "modules"
    put_first_for_children(PLUGIN if "--plugin" in flags else ALIAS)
    os.execv(sys.executable, [sys.executable, *_python_options(), *program])


def put_first_for_children(folder: str) -> None:
    path = os.environ.get("PYTHONPATH")
    entries = path.split(os.pathsep) if path else []
    os.environ["PYTHONPATH"] = os.pathsep.join(with_first(folder, entries))


def with_first(folder: str, path: list[str]) -> list[str]:
    return [folder, *(entry for entry in path if entry != folder)]


def _python_options() -> list[str]:
    """Those before ``-m mpkernels``, which may be joined to them, as in ``-um mpkernels``."""
    *options, module = sys.orig_argv[1 : -len(sys.argv) + 1]
    last = module.removesuffix("mpkernels") or options.pop()
    return options if last == "-m" else [*options, last.removesuffix("m")]
