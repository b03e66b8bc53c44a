// A lane fragment: the part of one attention head's row that one lane holds in registers.
#pragma once

#include "cuda/chunks.cuh"
#include "cuda/memory.cuh"

namespace mpk::inline MPK_TARGET {

// A head's packs are dealt round-robin to kLaneCount lanes, kPacks to each. A head too wide for
// that is processed in several slices.
template <class T, int kHeadWidth, int kPackSize, int kLaneCount, int kPacks>
struct Fragment {
  using Stored = T;
  using S = Wide<T>;
  static constexpr int kWidth = kHeadWidth, kPack = kPackSize, kLanes = kLaneCount;
  static constexpr int kSize = kPack * kPacks, kSlices = (kWidth - 1) / (kLanes * kSize) + 1;
  static_assert(kWidth % kPack == 0 && 32 % kLanes == 0);

  static MPK_INLINE Fragment read(const T* first, int slice) {
    Fragment fragment;
    fragment.first = first;
    MPK_UNROLL
    for (int p = 0; p < kPacks; ++p) {
      // Past the head's end, reading its start costs less than a branch between loads.
      const int wanted = column(slice, p) < kWidth ? column(slice, p) : 0;
      const auto pack = load<kPack>(first + (wanted - column(0, 0)));
      MPK_UNROLL
      for (int j = 0; j < kPack; ++j) fragment.values[p * kPack + j] = pack[j];
    }
    return fragment;
  }

  // Folds sum = step(sum, an element of each fragment) over the whole head. The order depends only
  // on the width. Every lane of the warp must call it.
  template <class Step, class... Fragments>
  static MPK_INLINE S reduce(Step step, const Fragments&... fragments) {
    S sum = 0;
    const auto add_slice = [&](int slice, const Fragments&... parts) {
      MPK_UNROLL
      for (int j = 0; j < kSize; ++j) {
        if (column(slice, j / kPack) < kWidth) sum = step(sum, parts.values[j]...);
      }
    };
    if constexpr (kSlices == 1) {
      add_slice(0, fragments...);
    } else {
      MPK_UNROLL_BY(1)
      for (int slice = 0; slice < kSlices; ++slice)
        add_slice(slice, read(fragments.first, slice)...);
    }
    return sum_lanes<kLanes>(sum);
  }

  // Where this lane's p-th pack starts.
  static MPK_INLINE int column(int slice, int p) {
    return ((kSlices > 1 ? slice : 0) * kPacks * kLanes + p * kLanes + threadIdx.x % kLanes) *
           kPack;
  }

  const T* first;  // column(0, 0) of the head
  S values[kSize];
};

// Running sums over edges, for the columns of a fragment.
template <class Fragment>
struct Accumulator {
  using S = typename Fragment::S;

  // Adds term(j) to the j-th sum.
  template <class Term>
  MPK_INLINE void add(Term term) {
    MPK_UNROLL
    for (int j = 0; j < Fragment::kSize; ++j) values[j] += term(j);
  }

  MPK_INLINE void scale(S factor) {
    MPK_UNROLL
    for (int j = 0; j < Fragment::kSize; ++j) values[j] *= factor;
  }

  MPK_INLINE void merge_edge_lanes(const Lane& lane) {
    for (int distance = lane.lanes_per_edge; distance < lane.group_size(); distance *= 2) {
      add([&](int j) { return __shfl_xor_sync(kWholeWarp, values[j], distance); });
    }
  }

  // Calls write(column, a pack of sums) for those of the head's packs that this lane owns.
  template <class Write>
  MPK_INLINE void for_each_pack(const Lane& lane, int slice, Write write) const {
    if (lane.spare || lane.edge != 0 || lane.depth >= Fragment::kLanes) return;
    MPK_UNROLL
    for (int p = 0; p < Fragment::kSize / Fragment::kPack; ++p) {
      const int column = Fragment::column(slice, p);
      if (slice < Fragment::kSlices && column < Fragment::kWidth)
        write(column, values + p * Fragment::kPack);
    }
  }

  S values[Fragment::kSize] = {};
};

}  // namespace mpk::inline MPK_TARGET
