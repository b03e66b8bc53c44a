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
  using T = typename Message::Stored;
  constexpr int kLanes = Message::kDepthLanes;
  const Lane lane(call);
  const Chunk chunk = call.offsets ? Chunk::of_item(call, lane.item) : run_of_edges(call, lane);
  const int64 first = chunk.begin + lane.edge;
  const EdgeRange range(first, lane.edge_lanes,
                        (chunk.end - first + lane.edge_lanes - 1) >> call.edge_bits);

  Message::for_each_batch(call, lane, chunk.row_to_read(), range, [&](int done, auto& values) {
    if constexpr (Message::kValues == 1 && kLanes >= kEdgesInFlight) {
      // A dot product. Each edge's sum goes to other lanes, so one store serves all the edges.
      constexpr int kLanesForEach = kLanes / kEdgesInFlight;
      const Wide<T> sum = sum_each<kLanes, kEdgesInFlight>([&](int i) { return values[i][0]; });
      const int i = done + lane.depth / kLanesForEach;
      if (i < range.count && lane.depth % kLanesForEach == 0 && !lane.spare) {
        call.out.at<T>(0, range[i])[lane.column] = to_memory<T>(sum);
      }
    } else {
      MPK_UNROLL
      for (int i = 0; i < kEdgesInFlight; ++i) {
        MPK_UNROLL
        for (auto& value : values[i]) value = sum_lanes<kLanes>(value);
        if (done + i >= range.count || !lane.writes) continue;
        T* out = call.out.at<T>(0, range[done + i]);
        Message::for_each_run(call, lane, [&](unsigned place, int run) {
          store<Message::kRun>(out + place, [&](int j) { return values[i][run + j]; });
        });
      }
    }
  });
}

}  // namespace mpk::inline MPK_TARGET
