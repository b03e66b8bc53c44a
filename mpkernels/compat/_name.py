"""Takes the name ``dgl``, by putting a folder with a package of that name first on the path."""

import importlib
import sys

from mpkernels._conversion.real_dgl import forget_failed_import
from mpkernels._errors import DGLError
from mpkernels._run import ALIAS, put_first_for_children, with_first


def install() -> None:
    """Makes ``import dgl`` give mpkernels, here and in the processes that this one starts.

    Raises, and changes nothing, if real DGL is already imported.
    """
    present = sys.modules.get("dgl")
    if present is not None and not str(getattr(present, "__file__", "")).startswith(ALIAS):
        raise DGLError(
            f"real DGL is already imported, as {present}. Call install() before anything imports "
            "dgl, or start the program with `python -m mpkernels run`"
        )
    if present is None:
        forget_failed_import()
    put_first_for_children(ALIAS)
    sys.path[:] = with_first(ALIAS, sys.path)
    importlib.import_module("dgl")
