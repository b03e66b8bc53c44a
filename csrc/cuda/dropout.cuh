// Attention's dropout. Kernels read the seed from memory, so each replay of a CUDA graph draws
// anew.
#pragma once

#include "core/attention.h"
#include "cuda/memory.cuh"

namespace mpk::inline MPK_TARGET {

struct Draws {
  const unsigned long long* seed;  // null without dropout
  int64 threshold;
  double kept_scale;

  MPK_INLINE Dropout dropout() const {
    return {seed ? *seed : 0, static_cast<unsigned>(threshold)};
  }
};

struct DropoutCall {
  Draws draws;
  void* out;
  int64 edges, heads;
};

// What the fused kernels draw, written out for the plain composition.
template <class T>
MPK_INLINE void dropout_scales(const DropoutCall& call) {
  const int64 i = static_cast<int64>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= call.edges * call.heads) return;
  const bool kept = call.draws.dropout().keeps<unsigned>(i / call.heads, i % call.heads);
  static_cast<T*>(call.out)[i] = to_memory<T>(kept ? call.draws.kept_scale : 0);
}

}  // namespace mpk::inline MPK_TARGET
