"""Models in plain torch ops, for ONNX and for processes that lack mpkernels."""

from mpkernels._pickles import publish as _publish
from mpkernels.deploy._portable import Portable as Portable

_publish(__name__)
