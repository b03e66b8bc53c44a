// The steps of an edge program that change a row's shape.
#pragma once

#include "cpu/kernels/tile_locations.h"

namespace mpk::inline MPK_TARGET {

// Runs a loop, which is compiled once more for widths of up to two vectors. Their branches would
// otherwise cost as much as their work.
template <class S, class Loop>
MPK_INLINE void for_width(int64_t width, Loop loop) {
  if (width > 0 && width <= 2 * kLanes<S>) return loop();
  loop();
}

// Slices, pads, permutes or broadcasts. A run copies consecutive columns or repeats one, and is
// zero if its start is negative. Each run overwrites the excess of the one before.
template <class S, bool kRepeats>
void rearrange(const Instruction& step, const EdgeTile& tile) {
  using V = Register<S>;
  const int64_t length = step.length, count = step.count, pitch = step.pitch;
  const int32_t* starts = step.starts;
  const S* row = buffer<S>(tile, step.args[0]);
  S* out = buffer<S>(tile, step.out);
  for_width<S>(length, [&]() MPK_LAMBDA {
    for (int left = tile.count; left > 0; --left, row += pitch) {
      for (int64_t run = 0; run < count; ++run, out += length) {
        const S* from = row + starts[run];
        if (kRepeats || starts[run] < 0) {
          const V value = kRepeats ? splat<V>(*from) : V{};
          for (int64_t i = 0; i < length; i += 2 * kLanes<S>) {
            store(out + i, value), store(out + i + kLanes<S>, value);
          }
        } else {
          for (int64_t i = 0; i < length; i += kLanes<S>) store(out + i, load(from + i));
        }
      }
    }
  });
}

// Sums over any dimension but the last.
template <class S>
void sum_runs(const Instruction& step, const EdgeTile& tile) {
  const int64_t length = step.length, count = step.count;
  const S* from = buffer<S>(tile, step.args[0]);
  S* out = buffer<S>(tile, step.out);
  for (S* end = out + tile.count * step.width; out < end; out += length, from += count * length) {
    for (int64_t i = 0; i < length; i += 2 * kLanes<S>) {
      Register<S> totals[2] = {};
      for (int64_t run = 0; run < count; ++run) {
        MPK_EACH (v, 2) totals[v] += load(from + run * length + i + v * kLanes<S>);
      }
      MPK_EACH (v, 2) store(out + i + v * kLanes<S>, totals[v]);
    }
  }
}

// Sums each kCount lanes of vectors[i] into the i-th of them. Each is summed in the same order.
template <int kCount, class V>
MPK_INLINE V sum_each(const V* vectors) {
  if constexpr (kCount == 1) {
    return *vectors;
  } else {
    constexpr int kHalf = kCount / 2;
    const V low = sum_each<kHalf>(vectors), high = sum_each<kHalf>(vectors + kHalf);
    return [&]<int... i>(std::integer_sequence<int, i...>) MPK_LAMBDA {
      constexpr int kHigh = kLanesOf<V>;
      return __builtin_shufflevector(low, high, (i & kHalf ? kHigh + i : i)...) +
             __builtin_shufflevector(low, high, (i & kHalf ? kHigh + i - kHalf : i + kHalf)...);
    }(std::make_integer_sequence<int, kLanesOf<V>>{});
  }
}

// Sums over the last dimension, as many runs at a time as a vector has lanes.
template <class S>
void sum_columns(const Instruction& step, const EdgeTile& tile) {
  using V = Register<S>;
  const int64_t count = step.count, last = (count - 1) / kLanes<S> * kLanes<S>;
  const int64_t runs = tile.count * step.width;
  const S* from = buffer<S>(tile, step.args[0]);
  S* out = buffer<S>(tile, step.out);
  for (int64_t first = 0; first < runs; first += kLanes<S>) {
    const S* starts[kLanes<S>];
    V totals[kLanes<S>];
    MPK_EACH (k, kLanes<S>) {
      starts[k] = from + (first + k < runs ? first + k : first) * count;
      totals[k] = keep_first(count - last, load(starts[k] + last));
    }
    for (int64_t i = 0; i < last; i += kLanes<S>) {
      MPK_EACH (k, kLanes<S>) totals[k] += load(starts[k] + i);
    }
    store(out + first, sum_each<kLanes<S>>(totals));
  }
}

// Sums whole rows of a value, or of a product of two, a few edges at a time.
template <class S, bool kProduct>
void sum_whole_rows(const Instruction& step, const EdgeTile& tile) {
  using V = Register<S>;
  constexpr int kStep = kLanes<S>, kRows = kStep < 4 ? kStep : 4;
  const RowsOf<S> lhs(tile, step.args[0]), rhs(tile, step.args[kProduct]);
  const int64_t width = step.count, last = width - kStep, count = tile.count;
  const auto is_new = lane_numbers<V>() >= int(-width & (kStep - 1));  // The last vector overlaps.
  S* out = buffer<S>(tile, step.out);
  for (int first = 0; first < count; first += kRows) {
    const S *a[kRows], *b[kRows];
    V totals[kRows];
    const auto term = [&](int r, int64_t i) MPK_LAMBDA {
      return kProduct ? load(a[r] + i) * load(b[r] + i) : load(a[r] + i);
    };
    MPK_EACH (r, kRows) {
      const int k = first + r < count ? first + r : first;
      a[r] = lhs.row(k), b[r] = rhs.row(k), lhs.prefetch(k, 0, width);
      if constexpr (kProduct) rhs.prefetch(k, 0, width);
      totals[r] = is_new ? term(r, last) : V{};
    }
    for (int64_t i = 0; i < last; i += kStep) {
      MPK_EACH (r, kRows) totals[r] += term(r, i);
    }
    store(out + first, fold_lanes(sum_each<kRows>(totals), kRows, kPlus));
  }
}

}  // namespace mpk::inline MPK_TARGET
