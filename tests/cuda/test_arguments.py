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
    more = '#include "cuda/argmax.cuh"'
    kernel = Kernel("cuda/attention_backward.cuh", f"[](Argument) {{ {checks} }}", definition=more)
    compiler.compile_kernel(kernel, 90)


def test_every_struct_matches_its_declaration():
    assert arguments.GradientCall in STRUCTS
    compare_with_cpp(STRUCTS)


@pytest.mark.parametrize(
    "struct", [arguments.Work, arguments.AttentionCall, arguments.GradientCall]
)
def test_a_packer_puts_each_field_in_its_place(struct):
    count = len(arguments.packer(struct).__self__.format.replace("0P", ""))
    start = getattr(struct, struct._fields_[0][0]).offset
    call = struct.from_buffer_copy(bytes(start) + arguments.packer(struct)(*range(1, count + 1)))

    def flat(value):
        fields = [getattr(value, name) for name, _ in value._fields_]
        return [
            x for field in fields for x in (flat(field) if hasattr(field, "_fields_") else [field])
        ]

    assert flat(call) == list(range(1, count + 1))


def test_swapped_fields_are_noticed():
    class Offsets(ctypes.Structure):
        _fields_ = [(name, ctypes.c_uint32) for name in ("b", "a", "argmax")]

    with pytest.raises(DGLError, match=r"static assertion failed.*->b\) == 0"):
        compare_with_cpp([Offsets])
