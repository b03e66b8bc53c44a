// Sums of runs of lanes, many at once. Adding up each vector alone would take a shuffle for each
// level of its tree; here two vectors share each step, so a run costs about two shuffles in all.
#pragma once

#include "cpu/kernels/memory.h"

namespace mpk::inline MPK_TARGET {

// Calls visit<n>() for the power of two n, which is at most kMost.
template <int kMost, class Visit>
MPK_INLINE void with_power_of_two(int n, Visit visit) {
  if constexpr (kMost > 1) {
    if (n < kMost) return with_power_of_two<kMost / 2>(n, visit);
  }
  visit.template operator()<kMost>();
}

// Shuffles within blocks of 16 bytes are the cheap ones, so they go first, though they mix up the
// order of the runs.
template <class V>
struct RunOrder {
  static constexpr int kAll = kLanesOf<V>, kBlock = 16 / sizeof(ScalarOf<V>);

  // To make sums of `run` numbers from two vectors, a lane adds this lane of theirs to its partner.
  static constexpr int source(int run, int lane) {
    const int block = lane - lane % kBlock, i = lane % kBlock;
    return run > kBlock ? 2 * block + i : 2 * i / kBlock * kAll + block + 2 * i % kBlock;
  }

  static constexpr int partner(int run, int lane) {
    return source(run, lane) + (run > kBlock ? kBlock : 1);
  }
};

// Joins vectors get(first), ... that hold sums of kDone numbers into one with sums of kRun.
template <int kRun, int kDone = 1, class Get>
MPK_INLINE auto join_runs(Get get, int first = 0) {
  if constexpr (kRun <= kDone) {
    return get(first);
  } else {
    const auto low = join_runs<kRun / 2, kDone>(get, first);
    const auto high = join_runs<kRun / 2, kDone>(get, first + kRun / kDone / 2);
    using Order = RunOrder<decltype(get(0))>;
    return [&]<int... i>(std::integer_sequence<int, i...>) MPK_LAMBDA {
      return __builtin_shufflevector(low, high, Order::source(kRun, i)...) +
             __builtin_shufflevector(low, high, Order::partner(kRun, i)...);
    }(std::make_integer_sequence<int, Order::kAll>{});
  }
}

// sum_of_lanes for each of one or four vectors of floats. The bits are the same either way.
template <class V, int N>
MPK_INLINE auto sums_of_lanes(const V (&vectors)[N]) {
  if constexpr (N == 1) {
    return Vector<float, 1>{sum_of_lanes(vectors[0])};
  } else if constexpr (sizeof(V) > 16) {
    constexpr int kHalf = kLanesOf<V> / 2;
    Vector<float, kHalf> halves[N];
    MPK_EACH (j, N) {
      halves[j] = [&]<int... i>(V value, std::integer_sequence<int, i...>) MPK_LAMBDA {
        return __builtin_shufflevector(value, value, i...) +
               __builtin_shufflevector(value, value, (i + kHalf)...);
      }(vectors[j], std::make_integer_sequence<int, kHalf>{});
    }
    return sums_of_lanes(halves);
  } else {
    const auto pairs = [](V a, V b) MPK_LAMBDA {
      return __builtin_shufflevector(a, b, 0, 1, 4, 5) + __builtin_shufflevector(a, b, 2, 3, 6, 7);
    };
    return join_runs<2>([&](int i)
                            MPK_LAMBDA { return pairs(vectors[2 * i], vectors[2 * i + 1]); });
  }
}

}  // namespace mpk::inline MPK_TARGET
