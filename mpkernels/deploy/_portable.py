"""Exports a model with its graphs' structure as tensor inputs."""

import inspect
import threading
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.export import Dim, ExportedProgram

from mpkernels import _torch
from mpkernels._dglgraph import DGLGraph
from mpkernels._errors import DGLError, shown
from mpkernels.deploy._inputs import Flattened, Rebuilt
from mpkernels.deploy._plain_ops import PlainOps
from mpkernels.deploy._refusals import explained, free_sizes
from mpkernels.deploy._sizes import symbolic_sizes

_tracing = threading.RLock()  # A trace patches builtins, so two at once would leave them patched.


class Portable:
    """A model in plain torch ops, traced from the example call ``model(*args, **kwargs)``.

    Its ``program`` takes only tensors, by keyword, and serves graphs and batches of any size. Give
    it to ``torch.export.save`` or to ``torch.onnx.export``. Arguments that are neither graphs nor
    tensors keep the example's values. What would hold for only some graphs raises ``DGLError``.
    """

    def __init__(self, model: Callable[..., Any], /, *args: Any, **kwargs: Any) -> None:
        if not callable(model):
            raise DGLError(f"expected a model, but got {shown(model)}")
        self._signature = inspect.signature(getattr(model, "forward", model))
        call = self._bound(args, kwargs)
        example = Flattened(call.arguments)
        if not example.structure:
            raise DGLError("a portable model takes its graph as an argument, but got no graph")
        self._constants = example.constants
        self._program = _export(model, call, example)
        if unread := example.fields - _read_by(self._program):  # such as labels and masks
            example.tensors = {n: x for n, x in example.tensors.items() if n not in unread}
            self._program = _export(model, call, example)
        self._names, self._unread = list(example.tensors), unread

    @property
    def program(self) -> ExportedProgram:
        """The exported program, which needs only torch."""
        return self._program

    def inputs(self, /, *args: Any, **kwargs: Any) -> dict[str, Tensor]:
        """The program's inputs by name, for the call ``model(*args, **kwargs)``."""
        given = Flattened(self._bound(args, kwargs).arguments)
        if lacking := [name for name in self._names if name not in given.tensors]:
            raise DGLError(f"the program needs {lacking}, but these give {list(given.tensors)}")
        if extra := sorted(given.tensors.keys() - given.fields - {*self._names}):
            raise DGLError(f"the program takes no {extra}, since the example had none")
        if given.constants != self._constants:
            raise DGLError(f"the program was made for {self._constants}, not {given.constants}")
        return {name: given.tensors[name] for name in self._names}

    def _bound(self, args: Any, kwargs: Any) -> inspect.BoundArguments:
        try:
            return self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise DGLError(f"the model cannot take these arguments: {error}") from None


def _on_tensors(model: Any, call: inspect.BoundArguments, example: Flattened) -> torch.nn.Module:
    """The model as the tracer calls it, with a keyword for each tensor."""

    def forward(**tensors: Tensor) -> Any:
        rebuilt = Rebuilt(tensors)
        arguments: Any = {name: rebuilt.visit(name, x) for name, x in call.arguments.items()}
        traced = inspect.BoundArguments(call.signature, arguments)
        try:
            with PlainOps(), symbolic_sizes():
                out = model(*traced.args, **traced.kwargs)
        except Exception as error:
            raise explained(error) from error
        free_sizes(tensors, example.structure)
        if any(map(_is_graph, _torch.tree_iter(out, _is_graph))):
            raise DGLError("a portable model cannot return a graph: return its fields")
        return out

    keywords = [inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY) for name in example.tensors]
    forward.__signature__ = inspect.Signature(keywords)  # type: ignore[attr-defined]
    module = torch.nn.Module()
    module.model, module.forward = model, forward
    return module


def _is_graph(value: object) -> bool:
    return isinstance(value, DGLGraph)


def _export(model: Any, call: inspect.BoundArguments, example: Flattened) -> ExportedProgram:
    tensors, structure = example.tensors, example.structure
    counts = {tensors[name].shape[-1] for name in structure} - {0, 1}

    def free(name: str, x: Tensor) -> dict[int, Any]:
        if name in structure:
            return {x.dim() - 1: Dim.DYNAMIC}
        # The model shows which of these follow the graph, and which it fixes.
        return {dim: Dim.AUTO for dim, size in enumerate(x.shape) if not dim or size in counts}

    shapes = {name: free(name, x) for name, x in tensors.items()}
    with _tracing, _torch.sizes_may_be_0_or_1():
        module = _on_tensors(model, call, example)
        program = torch.export.export(module, (), tensors, dynamic_shapes=shapes, strict=False)
    program.graph.eliminate_dead_code()
    program.graph_module.recompile()
    return program


def _read_by(program: ExportedProgram) -> set[str]:
    return {node.name for node in program.graph.find_nodes(op="placeholder") if node.users}
