// How the lanes of a warp divide a chunk's work, and reduce their results with shuffles.
#pragma once

#include "cuda/call.cuh"

namespace mpk::inline MPK_TARGET {

// Loads for this many edges are issued before any is used, to hide their latency.
constexpr int kEdgesInFlight = 4;

// For warps that never diverge around a shuffle. Any other mask costs instructions to check.
constexpr unsigned kWholeWarp = ~0u;

// A thread's coordinates in its group. A group is a power-of-two run of a warp's lanes, shaped
// edges x columns x depth.
struct Lane {
  MPK_INLINE explicit Lane(const Work& work)
      : depth_lanes(1 << work.depth_bits),
        edge_lanes(1 << work.edge_bits),
        lanes_per_edge(depth_lanes << work.column_bits) {
    int64 rest = static_cast<int64>(blockIdx.x) * blockDim.x + threadIdx.x;
    const auto take = [&](int64 bits) {
      const int digit = rest & ((1 << bits) - 1);
      rest >>= bits;
      return digit;
    };
    depth = take(work.depth_bits);
    column = take(work.column_bits);
    edge = take(work.edge_bits);
    item = work.tiles == 1 ? rest : rest / work.tiles;
    column += (rest - item * work.tiles) << work.column_bits;
    // Lanes past the last column repeat it, since they must take part in their group's shuffles.
    spare = column >= work.columns;
    writes = depth == 0 && !spare;
    if (spare) column = work.columns - 1;
  }

  // Combines values across edge lanes. The whole group must call it.
  template <class S, class Combine>
  MPK_INLINE S fold_edges(S value, Combine combine) const {
    return fold(value, lanes_per_edge, group_size(), mask(group_size()), combine);
  }

  // The whole warp must call it. All the lanes that work on one edge pass the same count.
  MPK_INLINE int most_in_warp(int count) const {
    return fold(count, lanes_per_edge, 32, kWholeWarp, [](int x, int y) { return x > y ? x : y; });
  }

  MPK_INLINE int group_size() const { return lanes_per_edge * edge_lanes; }

  // The shuffle mask of the aligned run of `count` lanes that holds this one.
  static MPK_INLINE unsigned mask(int count) {
    return ~0u >> (32 - count) << (threadIdx.x % 32 & -count);
  }

  // A butterfly reduction over the lane distances from `nearest` up to, but excluding, `end`.
  template <class S, class Combine>
  static MPK_INLINE S fold(S value, int nearest, int end, unsigned mask, Combine combine) {
    for (int distance = nearest; distance < end; distance *= 2) {
      value = combine(value, __shfl_xor_sync(mask, value, distance));
    }
    return value;
  }

  int depth_lanes, edge_lanes, lanes_per_edge;
  int depth, edge;
  int64 item, column;
  bool spare, writes;
};

struct Plus {
  template <class S>
  MPK_INLINE S operator()(S x, S y) const {
    return x + y;
  }
};

// The sum over each aligned run of kLanes lanes. They all get the same bits.
template <int kLanes, class S>
MPK_INLINE S sum_lanes(S value) {
  return Lane::fold(value, 1, kLanes, kWholeWarp, Plus{});
}

// Sums value(0), ..., value(N - 1) over such a run, whose i-th part of kLanes / N lanes gets the
// i-th sum. Each step hands half of the values over, so this takes far fewer shuffles than N sums.
template <int kLanes, int N, class Value>
MPK_INLINE auto sum_each(Value value) {
  if constexpr (N == 1) {
    return sum_lanes<kLanes>(value(0));
  } else {
    const bool is_upper = threadIdx.x & kLanes / 2;
    return sum_each<kLanes / 2, N / 2>([&](int i) {
      const auto low = value(i), high = value(i + N / 2);
      return (is_upper ? high : low) +
             __shfl_xor_sync(kWholeWarp, is_upper ? low : high, kLanes / 2);
    });
  }
}

}  // namespace mpk::inline MPK_TARGET
