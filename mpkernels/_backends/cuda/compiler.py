"""Compiles a kernel with NVRTC, and keeps the result on disk."""

import hashlib
import importlib
import os
import tempfile
import warnings
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import torch

from mpkernels._backends.cuda.source import ROOT, Kernel, source_of
from mpkernels._errors import DGLError

_OPTIONS = (
    "--std=c++20",
    "-DMPK_TARGET=cuda",
    "-default-device",
    "--prec-div=true",
    "--ftz=false",
    "--ptxas-options=-v",
)
_CHECKSUM_BYTES = hashlib.sha256().digest_size


class Compiled(NamedTuple):
    cubin: bytes  # Or, for a card that NVRTC does not know, PTX for its driver to finish.
    log: str  # Warnings, then the assembler's count of registers, stack and spills.


def import_extra(module: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise DGLError(f"CUDA kernels need {module}: pip install 'mpkernels[cuda]'") from error


def nvrtc_version() -> tuple[int, int]:
    nvrtc = import_extra("cuda.bindings.nvrtc")
    try:
        major, minor = _checked(nvrtc.nvrtcVersion())
    except RuntimeError as error:  # The bindings look for the library on their first call.
        raise DGLError(
            "CUDA kernels need NVRTC. Install nvidia-cuda-nvrtc for CUDA 13 or, for CUDA 12, "
            "nvidia-cuda-nvrtc-cu12 and 'cuda-bindings==12.*'"
        ) from error
    return major, minor


def cache_folder() -> Path:
    if folder := os.environ.get("MPKERNELS_CACHE"):
        return Path(folder).expanduser()
    return Path(torch.hub.get_dir()).with_name("mpkernels")


def cubin_for(kernel: Kernel, architecture: int) -> bytes:
    """Code for an architecture, such as 90 for sm_90, from the cache if it is there."""
    options = _OPTIONS + kernel.options
    inputs = (source_of(kernel), _headers(), options, nvrtc_version(), architecture)
    entry = cache_folder() / hashlib.sha256(repr(inputs).encode()).hexdigest()
    cubin = _read(entry)
    if cubin is None:
        cubin = compile_kernel(kernel, architecture).cubin
        _write(entry, cubin)
    return cubin


def compile_kernel(kernel: Kernel, architecture: int) -> Compiled:
    version, nvrtc = nvrtc_version(), import_extra("cuda.bindings.nvrtc")
    (supported,) = _checked(nvrtc.nvrtcGetSupportedArchs())
    if architecture < min(supported):
        raise DGLError(
            f"NVRTC {version[0]}.{version[1]} cannot compile for sm_{architecture}. "
            "Install a build of torch, and so of NVRTC, that supports this card"
        )
    if architecture in supported:
        target, readers = f"sm_{architecture}", (nvrtc.nvrtcGetCUBINSize, nvrtc.nvrtcGetCUBIN)
    else:
        nearest = max(known for known in supported if known < architecture)
        target, readers = f"compute_{nearest}", (nvrtc.nvrtcGetPTXSize, nvrtc.nvrtcGetPTX)
    options = [x.encode() for x in (*_OPTIONS, *kernel.options, f"--gpu-architecture={target}")]
    if version >= (12, 9):
        options.append(b"--no-cache")  # A hit in NVRTC's own cache would leave the log empty.
    names, texts = list(_headers()), list(_headers().values())
    source = source_of(kernel).encode()
    (program,) = _checked(nvrtc.nvrtcCreateProgram(source, b"kernel.cu", len(names), texts, names))
    try:
        (status,) = nvrtc.nvrtcCompileProgram(program, len(options), options)
        raw_log = _output(program, nvrtc.nvrtcGetProgramLogSize, nvrtc.nvrtcGetProgramLog)
        log = raw_log.rstrip(b"\0").decode(errors="replace")
        if status != 0:
            raise DGLError(f"Cannot compile {kernel.function}: {status.name}\n{log}")
        return Compiled(_output(program, *readers), log)
    finally:
        _checked(nvrtc.nvrtcDestroyProgram(program))


@cache
def _headers() -> dict[bytes, bytes]:
    """Read once, so that the text which makes the key is the text which is compiled."""
    paths = sorted([*ROOT.glob("core/*.h"), *ROOT.glob("cuda/*.cuh")])
    return {path.relative_to(ROOT).as_posix().encode(): path.read_bytes() for path in paths}


def _checked(result: tuple[Any, ...]) -> tuple[Any, ...]:
    if result[0] != 0:
        raise DGLError(f"NVRTC failed with {result[0].name}")
    return result[1:]


def _output(program: Any, get_size: Any, get: Any) -> bytes:
    buffer = bytearray(*_checked(get_size(program)))
    _checked(get(program, buffer))
    return bytes(buffer)


def _checksum(entry: Path, cubin: bytes) -> bytes:
    return hashlib.sha256(entry.name.encode() + cubin).digest()


def _read(entry: Path) -> bytes | None:
    """The driver takes a cubin on trust, with no length, so a damaged one must not reach it."""
    try:
        content = entry.read_bytes()
    except OSError:
        return None
    cubin = content[_CHECKSUM_BYTES:]
    return cubin if content[:_CHECKSUM_BYTES] == _checksum(entry, cubin) else None


def _write(entry: Path, cubin: bytes) -> None:
    """By renaming, so that other processes see a whole entry or none."""
    try:
        entry.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=entry.parent) as scratch:
            draft = Path(scratch, entry.name)
            draft.write_bytes(_checksum(entry, cubin) + cubin)
            draft.replace(entry)
    except OSError as error:
        warnings.warn(
            f"Cannot keep CUDA kernels in {entry.parent} ({error.strerror}), so each process "
            "compiles its own. Set MPKERNELS_CACHE to a folder that can be written",
            stacklevel=1,
        )
