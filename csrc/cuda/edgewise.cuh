// Generalised SDDMM: stores each edge's message. Neighbouring edge lanes take neighbouring edges.
#pragma once

#include "cuda/messages.cuh"

namespace mpk::inline MPK_TARGET {

// Without a CSR, a work item is as many consecutive edges as its group loads at once.
MPK_INLINE Chunk run_of_edges(const Call& call, const Lane& lane) {
  const int64 length = kEdgesInFlight * lane.edge_lanes, begin = lane.item * length;
  return {0, begin, begin + length < call.num_edges ? begin + length : call.num_edges};
}

template <class Message>
MPK_INLINE void edgewise(const Call& call) {
  constexpr int N = Message::kValues;
  const Lane lane(call);
  const Chunk chunk = call.offsets ? Chunk::of_item(call, lane.item) : run_of_edges(call, lane);

  const auto receive = [&](int64 k, typename Message::Values values) {
    MPK_UNROLL
    for (int j = 0; j < N; ++j) values[j] = Message::complete(lane, values[j]);
    if (!lane.writes) return;
    auto* out = call.out.at<typename Message::Stored>(0, k) + lane.column * N;
    store<N>(out, [&](int j) { return values[j]; });
  };
  Message::for_each(call, lane, chunk.row, chunk.begin + lane.edge, chunk.end, lane.edge_lanes,
                    receive);
}

}  // namespace mpk::inline MPK_TARGET
