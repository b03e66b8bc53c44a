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

  // The place of the first number that a lane has summed.
  static constexpr int start(int run, int lane) {
    if (run == 1) return lane;
    const int from = source(run, lane);
    return from / kAll * kAll * run / 2 + start(run / 2, from % kAll);
  }

  static constexpr int lane_of(int run, int number, int lane = 0) {
    return start(run, lane) == number * run ? lane : lane_of(run, number, lane + 1);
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

template <int kRun, class V>
MPK_INLINE V in_order(V joined) {
  return [&]<int... i>(std::integer_sequence<int, i...>) MPK_LAMBDA {
    return __builtin_shufflevector(joined, joined, RunOrder<V>::lane_of(kRun, i)...);
  }(std::make_integer_sequence<int, kLanesOf<V>>{});
}

// Writes `count` vectors with the sums of consecutive runs. `from` is joined up to kDone already.
template <int kDone, class S>
[[gnu::noinline, gnu::flatten]] void sum_runs(const S* from, int run, int count, S* sums) {
  with_power_of_two<kLanes<S>>(run, [=]<int kRun>() {
    for (int j = 0; j < count; ++j) {
      const auto get = [=](int i) { return load(from + i * kLanes<S>); };
      store(sums + j * kLanes<S>, in_order<kRun>(join_runs<kRun, kDone>(get, j * (kRun / kDone))));
    }
  });
}

}  // namespace mpk::inline MPK_TARGET
