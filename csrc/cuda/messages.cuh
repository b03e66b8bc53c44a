// Computes one lane's part of each edge's message. The edgewise kernel (SDDMM) stores it and the
// aggregate kernel (SpMM) reduces it, so every message function fuses with every reducer.
#pragma once

#include "core/operators.h"
#include "cuda/chunks.cuh"
#include "cuda/memory.cuh"

namespace mpk::inline MPK_TARGET {

// How an operand is read along the innermost dimension, which a pack spans.
enum class Access { dense, broadcast, absent };

// Whether a message sums over some dimensions, as `dot` does, and if so over the innermost too.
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

// With kMasked, an element is zero unless its edge is the argmax: the gradient of max and min.
template <class T, class Op, int kPack, Access kA, Access kB, Summing kSumming, bool kMasked>
struct Message {
  using Stored = T;
  static constexpr int kValues = kSumming == Summing::within_packs ? 1 : kPack;
  using Values = Pack<Wide<T>, kValues>;

  // Calls receive(k, this lane's values) for k = begin, begin + step, ... below end. If the message
  // has a sum, the values are partial sums until they pass through `complete`.
  template <class Receive>
  static MPK_INLINE void for_each(const Call& call, const Lane& lane, int64 row, int64 begin,
                                  int64 end, int step, Receive receive) {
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
    const int* argmax;
    int id;
  };

  static MPK_INLINE Edge find(const Call& call, int64 row, int64 k) {
    return {call.a.at<T>(row, k), call.b.at<T>(row, k),
            kMasked ? call.argmax.at<int>(row, k) : nullptr, kMasked ? call.edge_id(k) : 0};
  }

  static MPK_INLINE void add(Values& values, const Call& call, const Edge& edge, Offsets at) {
    const auto a = read<kA, kPack>(edge.a + at.a), b = read<kB, kPack>(edge.b + at.b);
    MPK_UNROLL
    for (int j = 0; j < kPack; ++j) {
      Wide<T> term = Op::apply(a[j], b[j]);
      if (kMasked && edge.argmax[at.argmax + j * call.layout.argmax_stride] != edge.id) term = 0;
      values[j % kValues] = kSumming == Summing::none ? term : values[j % kValues] + term;
    }
  }
};

}  // namespace mpk::inline MPK_TARGET
