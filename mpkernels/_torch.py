"""Every private name of torch's that mpkernels uses.

torch may rename any of them in any release. One that is missing gives way to a slower public
spelling, or else costs only the feature that needs it: using that feature then names the cause.
"""

import pkgutil
from collections.abc import Callable, Collection
from types import CodeType
from typing import Any, NoReturn

import torch
from torch import Tensor
from torch.autograd import forward_ad

from mpkernels._errors import DGLError

_TRACING = "torch.compile, torch.export and dispatch modes"
_TRANSFORMS = "torch.func"
_FORWARD_MODE = "forward-mode derivatives"
_FUSING = "fusing message and reduce functions"
_NESTS = "graphs as inputs of torch.export, and loaders that move minibatches to a device"

LOST: dict[str, str] = {}
"""The names that this torch lacks, and the feature that each costs."""


def describe_loss(path: str, feature: str) -> str:
    return f"torch {torch.__version__} has no {path}, which mpkernels needs for {feature}"


class _Missing:
    """Stands in for a name that torch lacks, and raises when it is used."""

    def __init__(self, path: str, feature: str) -> None:
        self._cause = describe_loss(path, feature)

    def __call__(self, *args: object, **kwargs: object) -> NoReturn:
        raise DGLError(self._cause)

    __getattr__ = __call__


def _optional(path: str, otherwise: Any) -> Any:
    try:
        return pkgutil.resolve_name(path)
    except (AttributeError, ImportError):
        return otherwise


def _needed(path: str, feature: str) -> Any:
    found = _optional(path, None)
    if found is None:
        LOST[path] = feature
        return _Missing(path, feature)
    return found


def _works(feature: str) -> bool:
    return feature not in LOST.values()


ModeKey = _needed("torch._C._TorchDispatchModeKey", _TRACING)
dispatch_mode = _needed("torch._C._get_dispatch_mode", _TRACING)
# Without the count, each call asks for the modes themselves.
any_dispatch_mode = _optional("torch._C._len_torch_dispatch_stack", lambda: _works(_TRACING))
DisableDispatch = _needed("torch._C._DisableTorchDispatch", "torch.export")
assert_async = _needed("torch._assert_async", "the check of in-degrees in a traced layer")

transforms = _needed("torch._C._functorch.get_interpreter_stack", _TRANSFORMS)
TransformType = _needed("torch._C._functorch.TransformType", _TRANSFORMS)
is_wrapped = _needed("torch._C._functorch.is_functorch_wrapped_tensor", _TRANSFORMS)
unwrap = _needed("torch._C._functorch.get_unwrapped", _TRANSFORMS)
unwrap_if_dead = _needed("torch._C._functorch.unwrap_if_dead", _TRANSFORMS)
DisableTransforms = _needed("torch._C._DisableFuncTorch", _TRANSFORMS)
in_transform = _optional(
    "torch._C._are_functorch_transforms_active", lambda: _works(_TRANSFORMS) and bool(transforms())
)

is_forward_grad_enabled = _needed("torch._C._is_fwd_grad_enabled", _FORWARD_MODE)
set_forward_grad_enabled = _needed("torch.autograd.forward_ad._set_fwd_grad_enabled", _FORWARD_MODE)

register_pytree_node = _needed("torch.utils._pytree.register_pytree_node", _NESTS)
MappingKey = _needed("torch.utils._pytree.MappingKey", _NESTS)
tree_iter = _needed("torch.utils._pytree.tree_iter", _NESTS)
tree_map = _needed("torch.utils._pytree.tree_map", _NESTS)
has_pytrees = _works(_NESTS)

collate = _needed("torch.utils.data._utils.collate.collate", "GraphDataLoader")
collate_rules = _needed("torch.utils.data._utils.collate.default_collate_fn_map", "GraphDataLoader")

make_wrapper = _needed("torch.Tensor._make_wrapper_subclass", _FUSING)
forbid_data_ptr = _needed("torch._C._set_throw_on_mutable_data_ptr", _FUSING)
swap_tensor_impl = _needed("torch._C._swap_tensor_impl", _FUSING)
DisableTorchFunction = _needed("torch._C.DisableTorchFunction", _FUSING)
FunctionBase = _needed("torch.autograd.function._SingleLevelFunction", _FUSING)
_function_modes = _needed("torch.overrides._get_current_function_mode_stack", _FUSING)
_DefaultDevice = _needed("torch.utils._device.DeviceContext", _FUSING)
has_live_modes = _needed("torch._C._is_torch_function_mode_enabled", _FUSING)
can_fuse = _works(_FUSING)
# Without it, every backward pass counts as one that names its inputs.
will_run = _optional("torch._C._will_engine_execute_node", lambda node: False)


def _nestings(change: str) -> list[tuple[Any, str]]:
    """The calls with which the transforms of ``torch.func`` begin or end, by their modules."""
    modules = [_optional(f"torch._functorch.{name}", None) for name in ("vmap", "eager_transforms")]
    names = [f"_{kind}_{change}_nesting" for kind in ("vmap", "grad", "jvp", "func")]
    return [(module, name) for module in modules for name in names if hasattr(module, name)]


TRANSFORM_ENTRIES, TRANSFORM_EXITS = _nestings("increment"), _nestings("decrement")

new_shared_storage = _optional(
    "torch.UntypedStorage._new_shared", lambda size: torch.UntypedStorage(size).share_memory_()
)
# A signal's exception can skip the Python exit of the public one. Its guard, freed along with the
# traceback, then switches gradients off or inference on for good.
InferenceMode = _optional("torch._C._InferenceMode", torch.inference_mode)
is_jit_tracing = _optional("torch._C._is_tracing", torch.jit.is_tracing)  # two calls fewer
# The public way builds an object, which takes microseconds.
raw_stream = _optional(
    "torch._C._cuda_getCurrentRawStream", lambda index: torch.cuda.current_stream(index).cuda_stream
)

_set_strategy = _optional("torch._C._dynamo.eval_frame.set_code_exec_strategy", None)
_Strategy = _optional("torch._C._dynamo.eval_frame._FrameExecStrategy", None)
_Action = _optional("torch._C._dynamo.eval_frame._FrameAction", None)
_skip_code = _optional("torch._C._dynamo.eval_frame.skip_code", lambda code: None)  # torch 2.6

_has_dual_level = _optional("torch.autograd.forward_ad._current_level", None) is not None


def in_dual_level() -> bool:
    if _has_dual_level:
        return forward_ad._current_level >= 0
    probe = torch.empty(0, device="cpu")  # Outside a level, it comes back as it is.
    return forward_ad.unpack_dual(probe).primal is not probe


def has_function_modes(besides: Collection[object] = ()) -> bool:
    """Other than the one behind ``torch.set_default_device``."""
    return not all(isinstance(x, _DefaultDevice) or x in besides for x in _function_modes())


def base_of(tensor: Tensor) -> Tensor:
    """The tensor that it is a view of, or itself."""
    return tensor if (base := getattr(tensor, "_base", None)) is None else base


def is_dynamos(error: Exception) -> bool:
    return type(error).__module__.startswith("torch._dynamo")


def is_innermost_mode(mode: object) -> bool:
    return _function_modes()[-1:] == [mode]


def with_side_effects(change: Callable[..., Any], *args: object) -> Any:
    """``change(*args)`` while Dynamo traces, which would refuse it inside a checkpoint."""
    allow = "_disable_side_effect_safety_checks_for_current_subtracer"
    if hasattr(torch._dynamo.utils, allow):  # Dynamo takes seconds to import, so not earlier.
        return getattr(torch._dynamo.utils, allow)(change, *args)
    return change(*args)


def sizes_may_be_0_or_1() -> Any:
    """A context in which ``torch.export`` does not assume that each symbolic size is at least 2."""
    config = _optional("torch.fx.experimental._config", None)  # slow to import, so not earlier
    if not hasattr(config, "backed_size_oblivious"):
        raise DGLError(describe_loss("backed_size_oblivious", "portable models"))
    return config.patch(backed_size_oblivious=True)


def expression_of(size: Any) -> Any:
    """A size in SymPy, or as an integer if the tracer has fixed it."""
    return size if isinstance(size, int) else int(x) if (x := size.node.expr).is_number else x


def filter_guards(size: Any, keeps: Callable[[Any, set[Any], Any], bool]) -> None:
    """Goes through the conditions on sizes that the tracer of ``size`` has assumed.

    ``keeps`` gets each one, the symbols in it that are still free, and the frame that tested it.
    """
    env = size.node.shape_env
    env.guards[:] = [
        guard
        for guard in env.guards
        if keeps(guard.expr, env.replace(guard.expr).free_symbols, guard.sloc.framework_loc)
    ]


def hide_from_dynamo(function: Any) -> None:
    """``torch.compiler.disable`` without its wrapper, and without importing Dynamo."""
    function._torchdynamo_disable = True
    for code in function.__code__, *function.__code__.co_consts:  # with those of its closures
        if isinstance(code, CodeType) and _set_strategy and _Strategy and _Action:
            _set_strategy(code, _Strategy(_Action.SKIP, _Action.SKIP))  # and what it calls
        elif isinstance(code, CodeType):
            _skip_code(code)


def bare_apply(function: type[torch.autograd.Function]) -> Callable[..., Any]:
    """``function.apply`` without its Python part, which serves only tensors of ``torch.func``."""
    return getattr(super(torch.autograd.Function, function), "apply", function.apply)


def has_hooks(module: torch.nn.Module) -> bool:
    """Or, where torch keeps them elsewhere, might have: a layer then calls the module unfused."""
    return bool(
        getattr(module, "_forward_hooks", True)
        or getattr(module, "_forward_pre_hooks", True)
        or getattr(module, "_backward_hooks", True)
        or getattr(module, "_backward_pre_hooks", True)
    )


def count_edits(tensor: Tensor) -> int:
    """How often a tensor was edited in place, or 0 where torch does not say."""
    return 0 if tensor.is_inference() else getattr(tensor, "_version", 0)


def restart_workers(loader: torch.utils.data.DataLoader[Tensor]) -> None:
    """Makes a loader with persistent workers start new ones for its next epoch."""
    if not hasattr(loader, "_iterator"):
        feature = "changing a graph that persistent workers sample"
        raise DGLError(describe_loss("DataLoader._iterator", feature))
    loader._iterator = None
