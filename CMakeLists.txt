cmake_minimum_required(VERSION 3.20)
project(mpkernels LANGUAGES CXX)

set(all_isas baseline)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  list(APPEND all_isas avx2 avx512)
endif()
set(avx2_flags -mavx2 -mfma -mf16c -mbmi2 -mprfchw)
set(avx512_flags ${avx2_flags} -mavx512f -mavx512bw -mavx512dq -mavx512vl)

set(MPKERNELS_ISAS "${all_isas}" CACHE STRING "The instruction sets to build the kernels for")
option(MPKERNELS_SANITIZE "Build with AddressSanitizer and UndefinedBehaviorSanitizer" OFF)
option(MPKERNELS_WERROR "Treat compiler warnings as errors" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# The hot loops are vectorised and unrolled by hand; -O3 would only multiply them.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module
  ${SKBUILD_SABI_COMPONENT})
find_package(nanobind CONFIG REQUIRED)

# Compiles a target into the namespace of one instruction set. Integers wrap, as in torch.
function(compile_for target isa)
  target_include_directories(${target} PRIVATE csrc)
  target_compile_definitions(${target} PRIVATE MPK_TARGET=${isa})
  target_compile_options(${target} PRIVATE ${ARGN} -fwrapv -fno-strict-aliasing -ffp-contract=fast
    -Wall -Wextra -Wno-psabi $<$<BOOL:${MPKERNELS_WERROR}>:-Werror>)
endfunction()

# These files, and nanobind's own, are small beside the standard headers that each would parse.
set(CMAKE_UNITY_BUILD ON)
set(CMAKE_UNITY_BUILD_BATCH_SIZE 0)
file(GLOB built_once CONFIGURE_DEPENDS csrc/bindings/*.cpp csrc/cpu/*.cpp)
nanobind_add_module(_mpkernels STABLE_ABI NOMINSIZE NB_SUPPRESS_WARNINGS ${built_once})
compile_for(_mpkernels baseline)
set(CMAKE_UNITY_BUILD OFF)

# No OpenMP runtime is linked: csrc/cpu/team.cpp finds torch's. The simd pragmas need none.
find_package(Threads REQUIRED)
target_compile_options(_mpkernels PRIVATE -fopenmp-simd)
target_link_libraries(_mpkernels PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB kernels CONFIGURE_DEPENDS csrc/cpu/kernels/*.cpp)
foreach(isa IN LISTS MPKERNELS_ISAS)
  if(NOT isa IN_LIST all_isas)
    message(FATAL_ERROR "MPKERNELS_ISAS takes any of \"${all_isas}\" here, not \"${isa}\"")
  endif()
  add_library(${isa} OBJECT ${kernels})
  compile_for(${isa} ${isa} ${${isa}_flags} -fno-exceptions -fno-math-errno)
  target_link_libraries(_mpkernels PRIVATE ${isa})
  string(TOUPPER MPK_HAS_${isa} has_isa)
  set_property(SOURCE csrc/cpu/instruction_sets.cpp APPEND PROPERTY COMPILE_DEFINITIONS ${has_isa})
endforeach()

# Interleaves the long chains of several vectors' polynomials, which the processor is slow to do.
set_property(SOURCE csrc/cpu/kernels/program.cpp csrc/cpu/kernels/attention.cpp
  csrc/cpu/kernels/softmax.cpp PROPERTY COMPILE_OPTIONS
  "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")

if(MPKERNELS_SANITIZE)
  include(tests/sanitizers/flags.cmake)
endif()

install(TARGETS _mpkernels LIBRARY DESTINATION .)

# The CUDA kernels ship as source, for NVRTC. An editable install reads the checkout's own.
if(NOT SKBUILD_STATE STREQUAL "editable")
  install(DIRECTORY csrc/core csrc/cuda DESTINATION mpkernels/csrc)
endif()
