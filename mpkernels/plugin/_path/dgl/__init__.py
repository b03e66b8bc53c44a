"""Puts real DGL in its own place, with the plugin enabled."""

import sys

from mpkernels._run import PLUGIN
from mpkernels.plugin import enable

del sys.modules["dgl"]
_path, sys.path = sys.path, [entry for entry in sys.path if entry != PLUGIN]
try:
    enable()
finally:
    sys.path = _path  # Spawned workers inherit it.
