// Softmax over each row's edges, and its gradient. A whole row takes one kernel. A hub's pieces
// leave their states, a second kernel merges those, and a third writes the pieces' results.
#pragma once

#include "core/softmax.h"
#include "cuda/memory.cuh"
#include "cuda/tasks.cuh"

namespace mpk::inline MPK_TARGET {

// One lane's columns of its share of a piece's edges.
template <class T, int N>
struct Stripe {
  using S = Wide<T>;
  using State = SoftmaxState<S>;

  // Calls visit(j, a, b) for each column j of each edge. Loads that `visit` ignores fall away.
  template <class Visit>
  MPK_INLINE void for_each(Visit visit) const {
    for (int64 k = piece.begin + lane.edge; k < piece.end; k += lane.edge_lanes) {
      const auto a = load<N>(columns(call.a, k)), b = load<N>(columns(call.b, k));
      MPK_UNROLL
      for (int j = 0; j < N; ++j) visit(j, a[j], b[j]);
    }
  }

  template <class Result>
  MPK_INLINE void write(Result result) const {
    if (!lane.writes) return;
    for (int64 k = piece.begin + lane.edge; k < piece.end; k += lane.edge_lanes) {
      const auto a = load<N>(columns(call.a, k)), b = load<N>(columns(call.b, k));
      store<N>(columns(call.out, k), [&](int j) { return result(j, a[j], b[j]); });
    }
  }

  MPK_INLINE T* columns(const Operand& operand, int64 k) const {
    return operand.at<T>(0, k) + lane.column * N;
  }

  MPK_INLINE State* states_in(int64 slot) const {
    return static_cast<State*>(call.piece_values) + slot * call.layout.width + lane.column * N;
  }

  const Call& call;
  Lane lane;
  Piece piece;
};

// Operand a holds the scores.
struct Forward {
  template <class T, int N, class S>
  static MPK_INLINE void scan(const Stripe<T, N>& stripe, SoftmaxState<S>* states) {
    const auto larger = [](S x, S y) { return ValueTraits<S>::template unless_beaten<true>(x, y); };
    stripe.for_each([&](int j, S score, S) { states[j].row_max = larger(states[j].row_max, score); });
    MPK_UNROLL
    for (int j = 0; j < N; ++j) states[j].row_max = stripe.lane.fold_edges(states[j].row_max, larger);
    stripe.for_each([&](int j, S score, S) { states[j].sum_exp += states[j].weight(score); });
  }

  template <class S>
  static MPK_INLINE S result(const SoftmaxState<S>& state, S score, S) {
    return state.normalize(state.weight(score));
  }
};

// For the output y and its gradient g, the scores' gradient is y * (g - sum(y * g)). That sum
// merges like a softmax's total under a peak of zero.
struct Backward {
  template <class T, int N, class S>
  static MPK_INLINE void scan(const Stripe<T, N>& stripe, SoftmaxState<S>* states) {
    MPK_UNROLL
    for (int j = 0; j < N; ++j) states[j].row_max = 0;
    stripe.for_each([&](int j, S y, S g) { states[j].sum_exp += y * g; });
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
  const Stripe<T, N> stripe{call, lane, Piece::of_item(call, lane.item)};
  const Piece& piece = stripe.piece;
  if (piece.begin == piece.end || (kMerged && piece.whole())) return;

  SoftmaxState<S> states[N];
  if constexpr (!kMerged) Direction::scan(stripe, states);
  MPK_UNROLL
  for (int j = 0; j < N; ++j) {
    if constexpr (kMerged) {
      states[j] = stripe.states_in(piece.first_slot)[j];
    } else {
      states[j].sum_exp = lane.fold_edges(states[j].sum_exp, Plus{});
      if (!piece.whole() && lane.writes && lane.edge == 0)
        stripe.states_in(piece.slot)[j] = states[j];
    }
  }
  if (kMerged || piece.whole()) {
    stripe.write([&](int j, S a, S b) { return Direction::result(states[j], a, b); });
  }
}

// Leaves each hub's state in the slot of its first piece.
template <class S>
MPK_INLINE void merge_softmax(const Call& call) {
  for_each_hub_column(call, call.layout.width, [&](const Piece& hub, int64 column) {
    auto* states = static_cast<SoftmaxState<S>*>(call.piece_values) + column;
    SoftmaxState<S> state;
    for_each_slot(hub, [&](int64 slot) { state.merge(states[slot * call.layout.width]); });
    states[hub.first_slot * call.layout.width] = state;
  });
}

}  // namespace mpk::inline MPK_TARGET
