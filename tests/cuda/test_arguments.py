"""The ctypes structs have the layout that NVRTC gives those of csrc/cuda. No GPU is needed."""

import ctypes

import pytest

from mpkernels import DGLError
from mpkernels._backends.cuda import arguments, compiler
from mpkernels._backends.cuda.source import Kernel

STRUCTS = [x for x in vars(arguments).values() if hasattr(x, "_fields_")]


def compare_with_cpp(structs):
    """Compiles a static_assert for each struct's size, and each field's offset and size."""
    claims = []
    for struct in structs:
        name = struct.__name__
        claims.append(f"sizeof({name}) == {ctypes.sizeof(struct)}")
        for member, _ in struct._fields_:
            field = getattr(struct, member)
            # NVRTC has no offsetof. __INTADDR__ makes an address a constant integer.
            claims.append(f"(size_t)__INTADDR__(&(({name}*)0)->{member}) == {field.offset}")
            claims.append(f"sizeof({name}::{member}) == {field.size}")
    checks = "".join(f'static_assert({claim}, "{claim}");\n' for claim in claims)
    kernel = Kernel("cuda/attention_backward.cuh", f"[](Argument) {{ {checks} }}")
    compiler.compile_kernel(kernel, 90)


def test_every_struct_matches_its_declaration():
    assert arguments.GradientCall in STRUCTS
    compare_with_cpp(STRUCTS)


def test_swapped_fields_are_noticed():
    class Offsets(ctypes.Structure):
        _fields_ = [(name, ctypes.c_int64) for name in ("b", "a", "argmax")]

    with pytest.raises(DGLError, match=r"static assertion failed.*->b\) == 0"):
        compare_with_cpp([Offsets])
