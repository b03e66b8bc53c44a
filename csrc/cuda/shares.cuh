// One lane's share of one head of a row, in registers.
#pragma once

#include "cuda/memory.cuh"
#include "cuda/tasks.cuh"

namespace mpk::inline MPK_TARGET {

// Attention keeps each warp together to the end, so its shuffles need no mask to be worked out.
constexpr unsigned kWholeWarp = ~0u;

// The sum over each aligned run of kLanes lanes. They all get the same bits.
template <int kLanes, class S>
MPK_INLINE S sum_lanes(S value) {
  return Lane::fold(value, 1, kLanes, kWholeWarp, Plus{});
}

// kLaneCount lanes take a head's packs in turn, kPacks each. That covers one slice of the head,
// and all but the widest heads have only one.
template <class T, int kHeadWidth, int kPackSize, int kLaneCount, int kPacks>
struct Share {
  using Stored = T;
  using S = Wide<T>;
  static constexpr int kWidth = kHeadWidth, kPack = kPackSize, kLanes = kLaneCount;
  static constexpr int kSize = kPack * kPacks, kSlices = (kWidth - 1) / (kLanes * kSize) + 1;
  static_assert(kWidth % kPack == 0 && 32 % kLanes == 0);

  static MPK_INLINE Share read(const T* first, int slice) {
    Share share;
    share.first = first;
    MPK_UNROLL
    for (int p = 0; p < kPacks; ++p) {
      // Past the head's end, reading its start costs less than a branch between loads.
      const int wanted = column(slice, p) < kWidth ? column(slice, p) : 0;
      const auto pack = load<kPack>(first + (wanted - column(0, 0)));
      MPK_UNROLL
      for (int j = 0; j < kPack; ++j) share.values[p * kPack + j] = pack[j];
    }
    return share;
  }

  // Runs total = step(total, the shares' values) over whole heads, in an order that only the
  // width decides. Every lane of the warp must call it.
  template <class Step, class... Shares>
  static MPK_INLINE S sum(Step step, const Shares&... shares) {
    S total = 0;
    const auto add_slice = [&](int slice, const Shares&... parts) {
      MPK_UNROLL
      for (int j = 0; j < kSize; ++j) {
        if (column(slice, j / kPack) < kWidth) total = step(total, parts.values[j]...);
      }
    };
    if constexpr (kSlices == 1) {
      add_slice(0, shares...);
    } else {
      MPK_UNROLL_BY(1)
      for (int slice = 0; slice < kSlices; ++slice) add_slice(slice, read(shares.first, slice)...);
    }
    return sum_lanes<kLanes>(total);
  }

  // Where this lane's p-th pack starts.
  static MPK_INLINE int column(int slice, int p) {
    return ((kSlices > 1 ? slice : 0) * kPacks * kLanes + p * kLanes + threadIdx.x % kLanes) *
           kPack;
  }

  const T* first;  // column(0, 0) of the head
  S values[kSize];
};

// Running sums over edges, for the columns of a share.
template <class Share>
struct Sums {
  using S = typename Share::S;

  // Adds term(j) to the j-th sum.
  template <class Term>
  MPK_INLINE void add(Term term) {
    MPK_UNROLL
    for (int j = 0; j < Share::kSize; ++j) values[j] += term(j);
  }

  MPK_INLINE void scale(S factor) {
    MPK_UNROLL
    for (int j = 0; j < Share::kSize; ++j) values[j] *= factor;
  }

  MPK_INLINE void merge_edge_lanes(const Lane& lane) {
    for (int distance = lane.lanes_per_edge; distance < lane.group_size(); distance *= 2) {
      add([&](int j) { return __shfl_xor_sync(kWholeWarp, values[j], distance); });
    }
  }

  // Calls write(column, a pack of sums) for those of the head's packs that fall to this lane.
  template <class Write>
  MPK_INLINE void for_each_pack(const Lane& lane, int slice, Write write) const {
    if (lane.spare || lane.edge != 0 || lane.depth >= Share::kLanes) return;
    MPK_UNROLL
    for (int p = 0; p < Share::kSize / Share::kPack; ++p) {
      const int column = Share::column(slice, p);
      if (slice < Share::kSlices && column < Share::kWidth)
        write(column, values + p * Share::kPack);
    }
  }

  S values[Share::kSize] = {};
};

}  // namespace mpk::inline MPK_TARGET
