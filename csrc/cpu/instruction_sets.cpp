#include "cpu/instruction_sets.h"

#define MPK_DECLARE_KERNELS                                  \
  KernelChoice pick_edgewise(const KernelRequest&);          \
  KernelChoice pick_aggregate(const KernelRequest&);         \
  TileKernel pick_reduce(const KernelRequest&);              \
  CopyScatterKernel pick_copy_scatter(DType, bool wide_out); \
  SoftmaxKernel pick_softmax(DType, bool backward);          \
  AttentionKernels pick_attention(DType, Score, int);        \
  Loop pick_loop(const char*, DType);

#define MPK_INSTRUCTION_SET(isa, bytes)                                                \
  InstructionSet {                                                                     \
    #isa, bytes, isa::pick_edgewise, isa::pick_aggregate, isa::pick_reduce,            \
        isa::pick_copy_scatter, isa::pick_softmax, isa::pick_attention, isa::pick_loop \
  }

namespace mpk {

inline namespace baseline {
MPK_DECLARE_KERNELS
}
namespace avx2 {
MPK_DECLARE_KERNELS
}
namespace avx512 {
MPK_DECLARE_KERNELS
}

#ifdef __x86_64__
// Every processor with these three has F16C too.
[[maybe_unused]] static bool runs_avx2() {
  return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma") &&
         __builtin_cpu_supports("bmi2");
}

[[maybe_unused]] static bool runs_avx512() {
  return runs_avx2() && __builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
         __builtin_cpu_supports("avx512vl");
}
#endif

const std::vector<InstructionSet>& instruction_sets() {
  static const auto supported = [] {
    std::vector<InstructionSet> sets;
#ifdef MPK_HAS_AVX512
    if (runs_avx512()) sets.push_back(MPK_INSTRUCTION_SET(avx512, 64));
#endif
#ifdef MPK_HAS_AVX2
    if (runs_avx2()) sets.push_back(MPK_INSTRUCTION_SET(avx2, 32));
#endif
#ifdef MPK_HAS_BASELINE
    sets.push_back(MPK_INSTRUCTION_SET(baseline, 16));
#endif
    return sets;
  }();
  return supported;
}

}  // namespace mpk
