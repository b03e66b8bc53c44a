"""Loads kernels and launches them through the CUDA driver, in torch's context and stream."""

import ctypes
from functools import cache
from typing import Any, NamedTuple

import torch

from mpkernels._backends.cuda import compiler
from mpkernels._backends.cuda.source import Kernel
from mpkernels._errors import DGLError
from mpkernels._torch import raw_stream

_MAX_BLOCKS = 2**31 - 1
_OLDEST_ARCHITECTURE = 75
# torch's default stream. Its other name, 0, changes meaning with a setting of the bindings.
_LEGACY_STREAM = 1


class _Card(NamedTuple):
    context: Any
    architecture: int


def launch(device: torch.device, kernel: Kernel, blocks: int, arguments: bytes) -> None:
    """Queues ``kernel`` on the device's current stream. ``arguments`` holds its struct's bytes."""
    if not 0 < blocks <= _MAX_BLOCKS:
        if blocks:
            raise DGLError(f"This call needs {blocks} CUDA blocks, and a grid holds {_MAX_BLOCKS}")
        return
    index = device.index
    if index is None:
        index = torch.cuda.current_device()
    api, context, function = _loaded(index, kernel)
    threads, stream = kernel.block_threads, raw_stream(index) or _LEGACY_STREAM
    # As a buffer this is an array of one pointer, to bytes that the driver copies at once.
    pointers = ctypes.c_char_p(arguments)
    # This thread may have another device's context, or none yet.
    if status := api.cuCtxPushCurrent(context)[0]:
        raise _error(status)
    try:
        result = api.cuLaunchKernel(function, blocks, 1, 1, threads, 1, 1, 0, stream, pointers, 0)
    finally:
        status = api.cuCtxPopCurrent()[0]
    if status := result[0] or status:
        raise DGLError(f"Cannot launch {kernel.function} on cuda:{index}. {_error(status)}")


def _error(status: Any) -> DGLError:
    return DGLError(f"The CUDA driver failed with {status.name}")


def _checked(result: tuple[Any, ...]) -> Any:
    """The value that follows the status, for the calls that have one."""
    if result[0] != 0:
        raise _error(result[0])
    return result[-1]


@cache
def _api() -> Any:
    api = compiler.import_extra("cuda.bindings.driver")
    try:
        _checked(api.cuInit(0))
    except RuntimeError as error:  # The bindings look for the library on their first call.
        raise DGLError("CUDA kernels need libcuda: install NVIDIA's GPU driver") from error
    runs, compiles = _checked(api.cuDriverGetVersion()) // 1000, compiler.nvrtc_version()[0]
    if runs < compiles:  # The bindings of either version load the newest NVRTC installed.
        raise DGLError(
            f"A driver for CUDA {runs} cannot run what NVRTC {compiles} compiles. Install a newer "
            "driver. Or, for CUDA 12, uninstall nvidia-cuda-nvrtc and install "
            "nvidia-cuda-nvrtc-cu12 and 'cuda-bindings==12.*'"
        )
    return api


@cache
def _card(index: int) -> _Card:
    api = _api()
    device, names = _checked(api.cuDeviceGet(index)), api.CUdevice_attribute
    major, minor = (
        _checked(api.cuDeviceGetAttribute(name, device))
        for name in (
            names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR,
            names.CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
        )
    )
    architecture = 10 * major + minor
    if architecture < _OLDEST_ARCHITECTURE:
        raise DGLError(
            f"cuda:{index} has compute capability {major}.{minor}, and the kernels need 7.5 or "
            "more. Use a newer card, or move the graph to the CPU"
        )
    # The primary context is torch's too. It is never released, so functions stay valid.
    return _Card(_checked(api.cuDevicePrimaryCtxRetain(device)), architecture)


@cache
def _loaded(index: int, kernel: Kernel) -> tuple[Any, Any, Any]:
    """The bindings, the device's context, and the kernel's function there."""
    api, (context, architecture) = _api(), _card(index)
    _checked(api.cuCtxPushCurrent(context))
    try:
        return api, context, _load(api, compiler.cubin_for(kernel, architecture))
    except DGLError as error:
        raise DGLError(f"Cannot launch {kernel.function} on cuda:{index}. {error}") from None
    finally:
        _checked(api.cuCtxPopCurrent())


def _load(api: Any, cubin: bytes) -> Any:
    # Loading may allocate, which a CUDA graph's capture forbids in the other modes.
    relaxed = api.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    former = _checked(api.cuThreadExchangeStreamCaptureMode(relaxed))
    try:
        module = _checked(api.cuModuleLoadData(cubin))
        return _checked(api.cuModuleGetFunction(module, b"kernel"))
    finally:
        _checked(api.cuThreadExchangeStreamCaptureMode(former))
