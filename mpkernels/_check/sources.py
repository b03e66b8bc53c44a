"""Finds and reads scripts and notebooks."""

import ast
import json
import os
import re
import textwrap
import tokenize
import warnings
from pathlib import Path

from mpkernels._errors import DGLError

UNREADABLE = (OSError, SyntaxError, ValueError, RecursionError)

_TIMERS = r"time|timeit|prun|capture"
_OTHER_LANGUAGE = re.compile(rf"\s*%%(?!({_TIMERS})\b)")
_TIMED_LINE = re.compile(rf"(?m)^([ \t]*)%({_TIMERS}) +(?!-)")
_MAGIC_LINE = re.compile(r"(?m)^([ \t]*)(([\w, ]+= *)?[%!?](.*\\\n)*.*|[\w.]+\?+)$")


def programs_in(path: Path) -> list[Path]:
    """A file, or a folder's scripts and notebooks outside hidden folders and environments."""
    if not path.is_dir():
        if not path.exists():
            raise DGLError(f"{path} does not exist")
        return [path]
    found: list[Path] = []
    for folder, inner, names in os.walk(path):
        inner[:] = [name for name in inner if not _is_foreign(Path(folder, name))]
        found += [Path(folder, n) for n in names if n.endswith((".py", ".ipynb")) and n[0] != "."]
    if not found:
        raise DGLError(f"{path} holds no .py or .ipynb file")
    return sorted(found)


def _is_foreign(folder: Path) -> bool:
    marks = folder / "pyvenv.cfg", folder / "conda-meta"
    return folder.name.startswith(".") or any(map(os.path.exists, marks))


def cells_of(file: Path) -> dict[str, str]:
    """The source of a script, or of each code cell of a notebook, by where it is."""
    if file.suffix != ".ipynb":
        with tokenize.open(file) as script:
            return {str(file): script.read()}
    try:
        cells = enumerate(json.loads(file.read_bytes())["cells"], 1)
        code = {i: "".join(cell["source"]) for i, cell in cells if cell["cell_type"] == "code"}
    except (KeyError, TypeError):
        raise ValueError("it is not a notebook of format 4") from None
    return {f"{file}:cell {i}": text for i, text in code.items() if not _OTHER_LANGUAGE.match(text)}


def parsed(source: str, in_notebook: bool) -> ast.Module:
    """In a notebook, IPython's own lines are passed over, and the others keep their numbers."""
    try:
        with warnings.catch_warnings(action="ignore"):  # such as of "\d" in a string
            return ast.parse(source, "the source")
    except SyntaxError:
        if not in_notebook:
            raise
    source = _TIMED_LINE.sub(r"\1", textwrap.dedent(source))
    return parsed(_MAGIC_LINE.sub(lambda m: f"{m[1]}pass" + "\n" * m[0].count("\n"), source), False)
