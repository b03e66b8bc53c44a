// What a softmax needs to know of the scores that it has seen.
#pragma once

#include "core/exponential.h"

namespace mpk::inline MPK_TARGET {

template <Floating V>
struct SoftmaxState {
  V peak = splat<V>(LimitsOf<V>::kLowest);
  V total = {};  // the sum of all weights

  // e^(score - peak), and 0 rather than NaN while every score is -inf.
  MPK_INLINE V weight(V score) const {
    return exp_nonpositive(score - (peak == LimitsOf<V>::kLowest ? V{} : peak));
  }

  MPK_INLINE V normalize(V weight) const { return weight / (total == 0 ? splat<V>(1) : total); }

  MPK_INLINE void merge(SoftmaxState other) {
    const V former = peak;
    peak = other.peak > peak ? other.peak : peak;
    total = total * weight(former) + other.total * weight(other.peak);
  }
};

}  // namespace mpk::inline MPK_TARGET
