// Generalised SpMM: reduces each row's messages. Lanes, and a hub's chunks, are merged in edge
// order, so results repeat and the first of equal messages is the argmax.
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

// Afterwards the first edge lane holds the state of the whole chunk.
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

// Writes N finished results, starting at element `first` of a row.
template <class Out, int N, class State>
MPK_INLINE void finish(const Call& call, int64 row, int64 first, const State* states) {
  const int64 i = row * call.layout.width + first;
  const int64 degree = call.offsets[row + 1] - call.offsets[row];
  store<N>(static_cast<Out*>(call.out.data) + i,
           [&](int j) { return result_of(states[j], degree); });
  if constexpr (State::kHasArgmax) {
    if (!call.argmax.data) return;
    store<N>(static_cast<int*>(call.argmax.data) + i,
             [&](int j) { return degree ? call.edge_id(states[j].argmax) : -1; });
  }
}

template <class Message, class Out, template <class> class Reduce>
MPK_INLINE void aggregate(const Call& call) {
  using State = Reduce<Wide<Out>>;
  constexpr int N = Message::kValues, kRun = Message::kRun, kLanes = Message::kDepthLanes;
  // A sum can reduce over the depth once, after the last edge. The exception is a mean of integers,
  // whose messages must wrap before they become floats.
  constexpr bool kCompletesLate =
      !State::kHasArgmax && Floating<Wide<Out>> == Floating<Wide<typename Message::Stored>>;

  const Lane lane(call);
  const Chunk chunk = Chunk::of_item(call, lane.item);
  if (kLanes == 1 && chunk.row < 0) return;

  // Each edge lane takes a contiguous range, so that lanes merge in edge order.
  const int64 per_lane = (chunk.end - chunk.begin + lane.edge_lanes - 1) >> call.edge_bits;
  const int64 begin = chunk.begin + lane.edge * per_lane;
  const EdgeRange range(begin, 1, begin + per_lane < chunk.end ? per_lane : chunk.end - begin);

  State states[N];
  MPK_UNROLL
  for (int j = 0; j < N; ++j) states[j] = per_lane ? State::start(begin) : State::empty();
  Message::for_each_batch(
      call, lane, chunk.row_to_read(), range, [&](int done, const auto& values) {
        MPK_UNROLL
        for (int i = 0; i < kEdgesInFlight; ++i) {
          MPK_UNROLL
          for (int j = 0; j < N; ++j) {
            const auto message = sum_lanes<kCompletesLate ? 1 : kLanes>(values[i][j]);
            if (done + i < range.count) states[j].take(message, range[done + i]);
          }
        }
      });
  MPK_UNROLL
  for (int j = 0; j < N; ++j) {
    if constexpr (kCompletesLate) states[j].value = sum_lanes<kLanes>(states[j].value);
    merge_edge_lanes(lane, states[j]);
  }

  if (chunk.row < 0 || !lane.writes || lane.edge != 0) return;
  Message::for_each_run(call, lane, [&](unsigned place, int first) {
    const State* run = states + first;
    if (chunk.whole()) return finish<Out, kRun>(call, chunk.row, place, run);
    const int64 i = chunk.slot * call.layout.width + place;
    store<kRun>(static_cast<Wide<Out>*>(call.chunk_values) + i,
                [&](int j) { return run[j].value; });
    if constexpr (State::kHasArgmax) {
      if (call.argmax.data)
        store<kRun>(call.chunk_argmax + i, [&](int j) { return run[j].argmax; });
    }
  });
}

template <class Out, template <class> class Reduce>
MPK_INLINE void merge_chunks(const Call& call) {
  for_each_hub_column(call, call.layout.width, [&](const Chunk& hub, int64 column) {
    auto state = Reduce<Wide<Out>>::start(call.offsets[hub.row]);
    for_each_slot(hub, [&](int64 slot) {
      const int64 i = slot * call.layout.width + column;
      state.take(static_cast<const Wide<Out>*>(call.chunk_values)[i],
                 call.chunk_argmax ? call.chunk_argmax[i] : 0);
    });
    finish<Out, 1>(call, hub.row, column, &state);
  });
}

}  // namespace mpk::inline MPK_TARGET
