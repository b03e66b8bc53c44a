// One lane's share of each edge's message. The edgewise kernel stores it and the aggregate kernel
// reduces it, so every message fuses with every reducer.
#pragma once

#include "core/operators.h"
#include "cuda/memory.cuh"
#include "cuda/tasks.cuh"

namespace mpk::inline MPK_TARGET {

// How an operand fills a pack, which lies along the innermost dimension of the terms.
enum class Access { dense, broadcast, absent };

// Whether terms are summed, and whether a pack's own terms are among those.
enum class Summing { none, across_packs, within_packs };

template <Access kAccess, int N, class T>
MPK_INLINE Pack<Wide<T>, N> read(const T* from) {
  if constexpr (kAccess == Access::dense) {
    return load<N>(from);
  } else {
    Pack<Wide<T>, N> values = {};
    if constexpr (kAccess == Access::broadcast) {
      const Wide<T> value = from_memory(*from);
      MPK_UNROLL
      for (int j = 0; j < N; ++j) values[j] = value;
    }
    return values;
  }
}

// With kMasked, a term counts only for the edge that won it.
template <class T, class Op, int kPack, Access kA, Access kB, Summing kSumming, bool kMasked>
struct Message {
  using Stored = T;
  static constexpr int kValues = kSumming == Summing::within_packs ? 1 : kPack;
  using Values = Pack<Wide<T>, kValues>;

  // Calls receive(k, this lane's values) for k = begin, begin + step, ... below end. If terms are
  // summed, the values are partial until `complete`.
  template <class Receive>
  static MPK_INLINE void send(const Call& call, const Lane& lane, int64 row, int64 begin, int64 end,
                              int step, Receive receive) {
    const Offsets column = call.layout.kept.locate(lane.column);
    for (int64 first = begin; first < end; first += kEdgesInFlight * step) {
      Edge edges[kEdgesInFlight];
      Values values[kEdgesInFlight] = {};
      MPK_UNROLL
      for (int i = 0; i < kEdgesInFlight; ++i) {
        // Past the end, reading the first edge again costs less than a branch between loads.
        edges[i] = find(call, row, first + i * step < end ? first + i * step : first);
      }
      const auto add_terms = [&](Offsets at) {
        MPK_UNROLL
        for (int i = 0; i < kEdgesInFlight; ++i) add(values[i], call, edges[i], at);
      };
      if constexpr (kSumming == Summing::none) {
        add_terms(column);
      } else {
        for (int64 depth = lane.depth; depth < call.layout.depth; depth += lane.depth_lanes) {
          add_terms(call.layout.summed.locate(depth, column));
        }
      }
      MPK_UNROLL
      for (int i = 0; i < kEdgesInFlight; ++i) {
        if (first + i * step < end) receive(first + i * step, values[i]);
      }
    }
  }

  template <class S>
  static MPK_INLINE S complete(const Lane& lane, S partial) {
    return kSumming == Summing::none ? partial : lane.fold_depth(partial, Plus{});
  }

 private:
  struct Edge {
    const T *a, *b;
    const int* winners;
    int id;
  };

  static MPK_INLINE Edge find(const Call& call, int64 row, int64 k) {
    return {call.a.at<T>(row, k), call.b.at<T>(row, k),
            kMasked ? call.winners.at<int>(row, k) : nullptr, kMasked ? call.edge_id(k) : 0};
  }

  static MPK_INLINE void add(Values& values, const Call& call, const Edge& edge, Offsets at) {
    const auto a = read<kA, kPack>(edge.a + at.a), b = read<kB, kPack>(edge.b + at.b);
    MPK_UNROLL
    for (int j = 0; j < kPack; ++j) {
      Wide<T> term = Op::apply(a[j], b[j]);
      if (kMasked && edge.winners[at.winners + j * call.layout.winner_step] != edge.id) term = 0;
      values[j % kValues] = kSumming == Summing::none ? term : values[j % kValues] + term;
    }
  }
};

}  // namespace mpk::inline MPK_TARGET
