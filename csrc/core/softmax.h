// What a softmax needs to know of the scores that it has seen.
#pragma once

#include "core/exponential.h"

namespace mpk::inline MPK_TARGET {

template <Floating V>
struct SoftmaxState {
  V peak = splat<V>(LimitsOf<V>::kLowest);
  V total = {};  // the sum of all weights

  // The peak, or 0 while every score is -inf, so that their weights are 0 rather than NaN.
  MPK_INLINE V origin() const { return peak == LimitsOf<V>::kLowest ? V{} : peak; }

  MPK_INLINE V weight(V score) const { return exp_nonpositive(score - origin()); }

  MPK_INLINE V normalize(V weight) const { return weight / (total == 0 ? splat<V>(1) : total); }

  MPK_INLINE void merge(SoftmaxState other) {
    const V former = peak;
    peak = other.peak > peak ? other.peak : peak;
    total = total * weight(former) + other.total * weight(other.peak);
  }
};

}  // namespace mpk::inline MPK_TARGET
