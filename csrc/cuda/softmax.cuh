// Edge softmax and its gradient. A row of one chunk needs one kernel. For a hub, that kernel saves
// each chunk's online softmax state, a second merges the states, and a third writes the results.
#pragma once

#include "core/softmax.h"
#include "cuda/chunks.cuh"
#include "cuda/memory.cuh"

namespace mpk::inline MPK_TARGET {

// One lane's part of a chunk: N columns of some of its edges.
template <class T, int N>
struct LaneTile {
  using S = Wide<T>;
  using State = SoftmaxState<S>;

  // Calls visit(j, a, b) for each column j of each edge. The compiler drops unused loads.
  template <class Visit>
  MPK_INLINE void for_each(Visit visit) const {
    for (int64 k = chunk.begin + lane.edge; k < chunk.end; k += lane.edge_lanes) {
      const auto a = load<N>(columns(call.a, k)), b = load<N>(columns(call.b, k));
      MPK_UNROLL
      for (int j = 0; j < N; ++j) visit(j, a[j], b[j]);
    }
  }

  template <class Result>
  MPK_INLINE void write(Result result) const {
    if (!lane.writes) return;
    for (int64 k = chunk.begin + lane.edge; k < chunk.end; k += lane.edge_lanes) {
      const auto a = load<N>(columns(call.a, k)), b = load<N>(columns(call.b, k));
      store<N>(columns(call.out, k), [&](int j) { return result(j, a[j], b[j]); });
    }
  }

  MPK_INLINE T* columns(const RowAccessor& operand, int64 k) const {
    return operand.at<T>(0, k) + lane.column * N;
  }

  MPK_INLINE State* states_in(int64 slot) const {
    return static_cast<State*>(call.chunk_values) + slot * call.layout.width + lane.column * N;
  }

  const Call& call;
  Lane lane;
  Chunk chunk;
};

// `call.a` holds the scores.
struct Forward {
  template <class T, int N, class S>
  static MPK_INLINE void scan(const LaneTile<T, N>& tile, SoftmaxState<S>* states) {
    const auto larger = [](S x, S y) { return ValueTraits<S>::template unless_beaten<true>(x, y); };
    tile.for_each([&](int j, S score, S) { states[j].row_max = larger(states[j].row_max, score); });
    MPK_UNROLL
    for (int j = 0; j < N; ++j) states[j].row_max = tile.lane.fold_edges(states[j].row_max, larger);
    tile.for_each([&](int j, S score, S) { states[j].sum_exp += states[j].weight(score); });
  }

  template <class S>
  static MPK_INLINE S result(const SoftmaxState<S>& state, S score, S) {
    return state.normalize(state.weight(score));
  }
};

// For the output y and its gradient g, the scores' gradient is y * (g - sum(y * g)). That sum
// is kept in `sum_exp`: with a row max of zero, merging states just adds it up.
struct Backward {
  template <class T, int N, class S>
  static MPK_INLINE void scan(const LaneTile<T, N>& tile, SoftmaxState<S>* states) {
    MPK_UNROLL
    for (int j = 0; j < N; ++j) states[j].row_max = 0;
    tile.for_each([&](int j, S y, S g) { states[j].sum_exp += y * g; });
  }

  template <class S>
  static MPK_INLINE S result(const SoftmaxState<S>& state, S y, S g) {
    return y * (g - state.sum_exp);
  }
};

template <class T, int N, class Direction, bool kMerged>
MPK_INLINE void softmax(const Call& call) {
  using S = Wide<T>;
  const Lane lane(call);
  const LaneTile<T, N> tile{call, lane, Chunk::of_item(call, lane.item)};
  const Chunk& chunk = tile.chunk;
  if (chunk.begin == chunk.end || (kMerged && chunk.whole())) return;

  SoftmaxState<S> states[N];
  if constexpr (!kMerged) Direction::scan(tile, states);
  MPK_UNROLL
  for (int j = 0; j < N; ++j) {
    if constexpr (kMerged) {
      states[j] = tile.states_in(chunk.first_slot)[j];
    } else {
      states[j].sum_exp = lane.fold_edges(states[j].sum_exp, Plus{});
      if (!chunk.whole() && lane.writes && lane.edge == 0)
        tile.states_in(chunk.slot)[j] = states[j];
    }
  }
  if (kMerged || chunk.whole()) {
    tile.write([&](int j, S a, S b) { return Direction::result(states[j], a, b); });
  }
}

// Leaves each hub's state in the slot of its first chunk.
template <class S>
MPK_INLINE void merge_softmax(const Call& call) {
  for_each_hub_column(call, call.layout.width, [&](const Chunk& hub, int64 column) {
    auto* states = static_cast<SoftmaxState<S>*>(call.chunk_values) + column;
    SoftmaxState<S> state;
    for_each_slot(hub, [&](int64 slot) { state.merge(states[slot * call.layout.width]); });
    states[hub.first_slot * call.layout.width] = state;
  });
}

}  // namespace mpk::inline MPK_TARGET
