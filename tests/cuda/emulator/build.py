"""Compiles the runtime and the kernels' variants for the host, with a cache by content."""

import ctypes
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path

from mpkernels._backends.cuda import source

HERE = Path(__file__).parent
CACHE = HERE.parents[2] / "build" / "emulator"
COMPILER = os.environ.get("CXX", "c++")
FLAGS = ["-std=c++20", "-Wall", "-Wextra", "-Werror", "-shared", "-fPIC", "-pipe", f"-I{HERE}"]
# A fortified longjmp refuses to go to another stack.
RUNTIME_FLAGS = ["-O2", "-U_FORTIFY_SOURCE", "-fcf-protection=none"]
KERNEL_FLAGS = [
    *("-O0", "-DMPK_TARGET=cuda", "-fwrapv", "-fno-strict-aliasing", "-fsanitize=alignment"),
    # Hidden, or the loader could share a template's instance between different sources.
    *("-fvisibility=hidden", "-nostdinc", "-nostdlib", "-Wno-unknown-pragmas"),
    *("-fno-exceptions", "-fno-asynchronous-unwind-tables", "-include", "device.h"),
]
# The runtime comes before libubsan, so a misaligned address stays an error of the launch.
SANITIZER_FLAGS = [
    *("-g1", "-fsanitize=address,undefined,float-cast-overflow", "-fno-sanitize-recover=all"),
    *("-fsanitize-recover=alignment", "-fno-sanitize=null,vptr,pointer-overflow", "-lubsan"),
    "--param=asan-instrumentation-with-call-threshold=0",
]
SANITIZED = hasattr(ctypes.CDLL(None), "__asan_init")
ENTRY = """
extern "C" __global__ const int call_size = sizeof(Argument);
extern "C" __global__ void run_thread(const void* arguments) {
  Argument call;
  __builtin_memcpy(&call, arguments, sizeof call);
  kernel(call);
}
"""


def digest(*texts):
    return hashlib.sha256(repr(texts).encode()).hexdigest()[:24]


def library(cache, text, flags, inputs):
    """The shared library that ``text`` compiles to. ``inputs`` stands for all that it includes."""
    path = cache / f"{digest(text, flags, inputs)}.so"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        # Renamed when whole, since other test processes share the cache.
        with tempfile.TemporaryDirectory(dir=cache) as folder:
            built = Path(folder) / path.name
            command = [COMPILER, *FLAGS, "-xc++", "-", "-xnone", *flags, "-o", built]
            result = subprocess.run(command, input=text, capture_output=True, text=True)
            if result.returncode:
                raise RuntimeError(f"{result.stderr[:4000]}\nin\n{text[:400]}")
            built.replace(path)
    return path


class Builder:
    """Builds the kernels whose headers are under ``root``."""

    def __init__(self, root, cache):
        version = subprocess.check_output([COMPILER, "--version"], text=True)
        inputs = FLAGS, version, (HERE / "device.h").read_text()
        self.runtime = library(CACHE, (HERE / "runtime.cpp").read_text(), RUNTIME_FLAGS, inputs)
        headers = sorted([*root.glob("core/**/*.h"), *root.glob("cuda/**/*.cuh")])
        self.inputs = digest([(path.name, path.read_text()) for path in headers])
        self.flags, self.cache = [*KERNEL_FLAGS, f"-I{root}", str(self.runtime)], cache
        if SANITIZED:
            self.flags += SANITIZER_FLAGS

    def kernel(self, kernel):
        return library(self.cache, source.source_of(kernel) + ENTRY, self.flags, self.inputs)
