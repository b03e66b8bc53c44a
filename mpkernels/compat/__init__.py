"""mpkernels under the name ``dgl``, for programs and libraries that are not to be edited."""

from mpkernels._pickles import publish as _publish
from mpkernels.compat import _helpers  # noqa: F401  so that publish forwards its old names
from mpkernels.compat._name import install as install

_publish(__name__)
