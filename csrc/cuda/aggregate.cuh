// Reduces each row's messages. Every merge, of lanes or of a hub's pieces, is in edge order.
#pragma once

#include "core/reducers.h"
#include "cuda/messages.cuh"

namespace mpk::inline MPK_TARGET {

template <class V>
struct Mean : Sum<V> {
  static MPK_INLINE Mean empty() { return {}; }
  static MPK_INLINE Mean start(IntegersLike<V>) { return {}; }
};

template <class State>
MPK_INLINE auto result_of(const State& state, int64) {
  return state.value;
}

template <class V>
MPK_INLINE V result_of(const Mean<V>& state, int64 degree) {
  return degree ? state.value / degree : 0;
}

// Leaves the state of the whole piece with its first edge lane.
template <class State>
MPK_INLINE void merge_edge_lanes(const Lane& lane, State& state) {
  const unsigned group = Lane::mask(lane.group_size());
  for (int distance = lane.lanes_per_edge; distance < lane.group_size(); distance *= 2) {
    const auto later = __shfl_xor_sync(group, state.value, distance);
    if constexpr (State::kHasArgmax) {
      state.take(later, __shfl_xor_sync(group, state.argmax, distance));
    } else {
      state.take(later, 0);
    }
  }
}

// Writes N finished results, from element `first` of a row on.
template <class Out, int N, class State>
MPK_INLINE void finish(const Call& call, int64 row, int64 first, const State* states) {
  const int64 i = row * call.layout.width + first;
  const int64 degree = call.offsets[row + 1] - call.offsets[row];
  store<N>(static_cast<Out*>(call.out.data) + i,
           [&](int j) { return result_of(states[j], degree); });
  if constexpr (State::kHasArgmax) {
    if (!call.winners.data) return;
    store<N>(static_cast<int*>(call.winners.data) + i,
             [&](int j) { return degree ? call.edge_id(states[j].argmax) : -1; });
  }
}

template <class Message, class Out, template <class> class Reduce>
MPK_INLINE void aggregate(const Call& call) {
  using State = Reduce<Wide<Out>>;
  constexpr int N = Message::kValues;
  // A sum may leave its shuffles until after the last edge, unless integers must wrap before it.
  constexpr bool kCompletesLate =
      !State::kHasArgmax && Floating<Wide<Out>> == Floating<Wide<typename Message::Stored>>;

  const Lane lane(call);
  const Piece piece = Piece::of_item(call, lane.item);
  if (piece.row < 0) return;

  // Each edge lane takes a stretch of its own, so that lanes merge in edge order.
  const int64 stretch = (piece.end - piece.begin + lane.edge_lanes - 1) >> call.edge_bits;
  const int64 begin = piece.begin + lane.edge * stretch;
  const int64 end = begin + stretch < piece.end ? begin + stretch : piece.end;

  State states[N];
  MPK_UNROLL
  for (int j = 0; j < N; ++j) states[j] = stretch ? State::start(begin) : State::empty();
  Message::send(call, lane, piece.row, begin, end, 1, [&](int64 k, const auto& values) {
    MPK_UNROLL
    for (int j = 0; j < N; ++j) {
      states[j].take(kCompletesLate ? values[j] : Message::complete(lane, values[j]), k);
    }
  });
  MPK_UNROLL
  for (int j = 0; j < N; ++j) {
    if constexpr (kCompletesLate) states[j].value = Message::complete(lane, states[j].value);
    merge_edge_lanes(lane, states[j]);
  }

  if (!lane.writes || lane.edge != 0) return;
  if (piece.whole()) return finish<Out, N>(call, piece.row, lane.column * N, states);
  const int64 i = piece.slot * call.layout.width + lane.column * N;
  store<N>(static_cast<Wide<Out>*>(call.piece_values) + i, [&](int j) { return states[j].value; });
  if constexpr (State::kHasArgmax) {
    if (call.winners.data)
      store<N>(call.piece_winners + i, [&](int j) { return states[j].argmax; });
  }
}

template <class Out, template <class> class Reduce>
MPK_INLINE void merge_pieces(const Call& call) {
  for_each_hub_column(call, call.layout.width, [&](const Piece& hub, int64 column) {
    auto state = Reduce<Wide<Out>>::start(call.offsets[hub.row]);
    for_each_slot(hub, [&](int64 slot) {
      const int64 i = slot * call.layout.width + column;
      state.take(static_cast<const Wide<Out>*>(call.piece_values)[i],
                 call.piece_winners ? call.piece_winners[i] : 0);
    });
    finish<Out, 1>(call, hub.row, column, &state);
  });
}

}  // namespace mpk::inline MPK_TARGET
