// The gradient of max and min at a cost of nodes x width: each term goes straight to its argmax.
//
// Terms from different nodes meet in any order, so they are summed as integers, whose sum does not
// depend on it. One pass finds each sum's largest term, which fixes its scale, and a second adds.
#pragma once

#include "core/operators.h"
#include "cuda/lanes.cuh"
#include "cuda/memory.cuh"

namespace mpk::inline MPK_TARGET {

// A sum of floats in fixed point, with `precision` bits for its largest term. It starts as zeros.
struct alignas(16) FixedPointSum {
  static constexpr unsigned kInfinity = 0x7f800000;  // NaNs are larger

  MPK_INLINE void measure(float term) {
    atomicMax(&largest, reinterpret<unsigned>(term) << 1 >> 1);
  }

  // Where a term is not finite, the two halves count those of each sign. NaN counts as both.
  MPK_INLINE void add(float term, int precision) {
    constexpr float kHighest = LimitsOf<float>::kHighest;
    const int64 units = largest < kInfinity
                            ? static_cast<int64>(term * power_of_two(shift(precision)))
                            : !(term < kHighest) + (static_cast<int64>(!(term > -kHighest)) << 32);
    atomicAdd(&sum, static_cast<unsigned long long>(units));
  }

  MPK_INLINE float result(int precision) const {
    if (largest < kInfinity) return static_cast<int64>(sum) * power_of_two(-shift(precision));
    return (sum << 32 ? LimitsOf<float>::kHighest : 0) -
           (sum >> 32 ? LimitsOf<float>::kHighest : 0);
  }

  // Every term is below 2^(exponent - 126).
  MPK_INLINE int shift(int precision) const { return precision + 126 - (largest >> 23); }

  static MPK_INLINE double power_of_two(int64 exponent) {
    return reinterpret<double>((1023 + exponent) << 52);
  }

  unsigned long long sum;
  unsigned largest;  // the bits of the largest magnitude
};

// The edges are as stored, a work item is a destination, and `out` has rows of FixedPointSum.
struct ScatterCall : Call {
  void* result;
  int64 size, precision;
};

template <class T, class Op, bool kAdds>
MPK_INLINE void scatter_argmax(const ScatterCall& call) {
  const Lane lane(call);
  const int64 node = lane.item;
  if (node >= call.num_rows || lane.spare) return;
  const Offsets column = call.layout.kept.locate(lane.column);
  for (unsigned depth = lane.depth; depth < call.layout.depth; depth += lane.depth_lanes) {
    const Offsets at = call.layout.summed.locate(depth, column);
    const unsigned edge = call.argmax.own<int>(node)[at.argmax];
    if (edge >= call.num_edges) continue;  // -1 for a node without edges
    const float term = Op::apply(from_memory(call.a.at<T>(node, edge)[at.a]),
                                 from_memory(call.b.at<T>(node, edge)[at.b]));
    if (term == 0) continue;
    FixedPointSum& sum = call.out.at<FixedPointSum>(node, edge)[lane.column];
    kAdds ? sum.add(term, call.precision) : sum.measure(term);
  }
}

template <class T>
MPK_INLINE void finish_scatter(const ScatterCall& call) {
  const int64 i = static_cast<int64>(blockIdx.x) * blockDim.x + threadIdx.x;
  if (i >= call.size) return;
  const FixedPointSum sum = static_cast<const FixedPointSum*>(call.out.data)[i];
  static_cast<T*>(call.result)[i] = to_memory<T>(sum.result(call.precision));
}

}  // namespace mpk::inline MPK_TARGET
