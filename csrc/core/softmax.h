// The online softmax (Milakov and Gimelshein, 2018): two statistics of the scores seen so far,
// which can be merged across the chunks of a row.
#pragma once

#include "core/exponential.h"

namespace mpk::inline MPK_TARGET {

template <Floating V>
struct SoftmaxState {
  V row_max = splat<V>(LimitsOf<V>::kLowest);
  V sum_exp = {};  // the sum of weight(score) over the scores

  // The row max, or 0 while every score is -inf, so that their weights are 0 rather than NaN.
  MPK_INLINE V origin() const { return row_max == LimitsOf<V>::kLowest ? V{} : row_max; }

  MPK_INLINE V weight(V score) const { return exp_nonpositive(score - origin()); }

  MPK_INLINE V normalize(V weight) const { return weight / (sum_exp == 0 ? splat<V>(1) : sum_exp); }

  MPK_INLINE void merge(SoftmaxState other) {
    const V former = row_max;
    row_max = other.row_max > row_max ? other.row_max : row_max;
    sum_exp = sum_exp * weight(former) + other.sum_exp * weight(other.row_max);
  }
};

}  // namespace mpk::inline MPK_TARGET
