"""Random numbers from the generator that the samplers use."""

from mpkernels._pickles import publish as _publish
from mpkernels._random import seed as seed
from mpkernels.random._choice import choice as choice

_publish(__name__)
