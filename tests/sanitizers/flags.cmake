# What MPKERNELS_SANITIZE adds to the extension and to its kernels.
set(sanitizers -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all)
target_link_options(_mpkernels PRIVATE ${sanitizers})

foreach(target _mpkernels ${MPKERNELS_ISAS})
  target_compile_definitions(${target} PRIVATE _GLIBCXX_ASSERTIONS)
  # A check that is a call compiles faster, and looks at every byte of a vector, not just its ends.
  target_compile_options(${target} PRIVATE ${sanitizers} -Og -g1 -fno-omit-frame-pointer
    -fno-sanitize=null,vptr,object-size --param=asan-instrumentation-with-call-threshold=0)
endforeach()

# Only the kernels compute with users' integers, which wrap. Anywhere else an overflow is a bug.
target_compile_options(_mpkernels PRIVATE -fno-wrapv)

# The kernels are thousands of functions. Without these, they take several times as long to build.
foreach(isa IN LISTS MPKERNELS_ISAS)
  target_compile_definitions(${isa} PRIVATE always_inline=unused flatten=unused)
  target_compile_options(${isa} PRIVATE -fno-sanitize-address-use-after-scope
    -fno-sanitize=alignment,nonnull-attribute,pointer-overflow)
endforeach()
