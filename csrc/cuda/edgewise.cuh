// Stores each edge's message. Neighbouring edge lanes take neighbouring edges.
#pragma once

#include "cuda/messages.cuh"

namespace mpk::inline MPK_TARGET {

// Without rows, an item is as many edges as its group keeps in flight.
MPK_INLINE Piece run_of_edges(const Call& call, const Lane& lane) {
  const int64 length = kEdgesInFlight * lane.edge_lanes, begin = lane.item * length;
  return {0, begin, begin + length < call.num_edges ? begin + length : call.num_edges};
}

template <class Message>
MPK_INLINE void edgewise(const Call& call) {
  constexpr int N = Message::kValues;
  const Lane lane(call);
  const Piece piece = call.offsets ? Piece::of_item(call, lane.item) : run_of_edges(call, lane);

  const auto receive = [&](int64 k, typename Message::Values values) {
    MPK_UNROLL
    for (int j = 0; j < N; ++j) values[j] = Message::complete(lane, values[j]);
    if (!lane.writes) return;
    auto* out = call.out.at<typename Message::Stored>(0, k) + lane.column * N;
    store<N>(out, [&](int j) { return values[j]; });
  };
  Message::send(call, lane, piece.row, piece.begin + lane.edge, piece.end, lane.edge_lanes,
                receive);
}

}  // namespace mpk::inline MPK_TARGET
