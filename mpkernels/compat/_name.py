"""Takes the name ``dgl``, by putting a folder that holds a package of that name first on the path.

Child processes inherit the path, however they are started, so they need no hook of their own.
"""

import importlib
import os
import sys
from pathlib import Path

from mpkernels._errors import DGLError

_FOLDER = str(Path(__file__).parent / "_path")


def install() -> None:
    """Makes ``import dgl`` give mpkernels, here and in the processes that this one starts.

    Raises, and changes nothing, if real DGL is already imported.
    """
    present = sys.modules.get("dgl")
    if present is not None and not str(getattr(present, "__file__", "")).startswith(_FOLDER):
        raise DGLError(
            f"real DGL is already imported, as {present}. Call install() before anything imports "
            "dgl, or start the program with `python -m mpkernels run`"
        )
    if present is None:  # A failed import of real DGL leaves the modules that it got through.
        for name in [name for name in sys.modules if name.partition(".")[0] == "dgl"]:
            del sys.modules[name]
    install_for_children()
    sys.path[:] = _with_folder(sys.path)
    importlib.import_module("dgl")


def install_for_children() -> None:
    """Makes ``import dgl`` give mpkernels in the Python processes that start from now on."""
    path = os.environ.get("PYTHONPATH")
    os.environ["PYTHONPATH"] = os.pathsep.join(_with_folder(path.split(os.pathsep) if path else []))


def _with_folder(path: list[str]) -> list[str]:
    return [_FOLDER, *(entry for entry in path if entry != _FOLDER)]
