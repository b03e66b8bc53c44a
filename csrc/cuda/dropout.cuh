// Attention's dropout. The seed is in memory, so each replay of a CUDA graph gets a new mask.
#pragma once

#include "core/attention.h"
#include "cuda/memory.cuh"

namespace mpk::inline MPK_TARGET {

struct DropoutParams {
  const unsigned long long* seed;  // null without dropout
  int64 threshold;
  double kept_scale;

  MPK_INLINE Dropout mask() const { return {seed ? *seed : 0, static_cast<unsigned>(threshold)}; }
};

struct DropoutCall {
  DropoutParams dropout;
  void* out;
  int64 edges, heads;
};

// Writes out the factors that the fused kernels apply, for unfused attention.
template <class T>
MPK_INLINE void dropout_scales(const DropoutCall& call) {
  const int64 i = static_cast<int64>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= call.edges * call.heads) return;
  const bool kept = call.dropout.mask().keeps<unsigned>(i / call.heads, i % call.heads);
  static_cast<T*>(call.out)[i] = to_memory<T>(kept ? call.dropout.kept_scale : 0);
}

}  // namespace mpk::inline MPK_TARGET
