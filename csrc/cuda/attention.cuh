// Fused attention: scores, an online softmax and the weighted sum, in one pass over each row.
#pragma once

#include "cuda/heads.cuh"

namespace mpk::inline MPK_TARGET {

// Saved as two numbers, not as a log-sum-exp, where a large row max would round the sum away.
template <class S>
MPK_INLINE void save(const AttentionCall& call, int64 row, int head, const SoftmaxState<S>& state) {
  call.saved<S>(row, 0, head) = state.row_max;
  call.saved<S>(row, 1, head) = state.normalize(1);
}

template <class Head>
MPK_INLINE void attend(const AttentionCall& call) {
  using S = typename Head::S;
  const Head head(call);
  const Lane& lane = head.lane;
  SoftmaxState<S> state;
  Accumulator<typename Head::Value> sums;

  const auto larger = [](S x, S y) { return ValueTraits<S>::template unless_beaten<true>(x, y); };
  const auto rescale = [&](S row_max) {
    const S former = state.row_max;
    state.row_max = row_max;
    const S shrink = state.weight(former);
    state.sum_exp *= shrink;
    sums.scale(shrink);
  };

  for (int iteration = 0, end = head.count_iterations(); iteration < end; ++iteration) {
    typename Head::Edge edges[Head::kEdges];
    head.gather(iteration, edges);
    head.score(iteration, edges);
    S row_max = state.row_max;
    MPK_UNROLL
    for (const auto& edge : edges) row_max = edge.valid ? larger(row_max, edge.score) : row_max;
    rescale(row_max);
    MPK_UNROLL
    for (const auto& edge : edges) {
      const S weight = state.weight(edge.score), factor = weight * edge.dropout * edge.weight;
      if (!edge.valid) continue;
      state.sum_exp += weight;
      sums.add([&](int j) { return factor * edge.value.values[j]; });
    }
  }

  rescale(Lane::fold(state.row_max, lane.lanes_per_edge, lane.group_size(), kWholeWarp, larger));
  state.sum_exp =
      Lane::fold(state.sum_exp, lane.lanes_per_edge, lane.group_size(), kWholeWarp, Plus{});
  const S inverse = state.normalize(1);
  head.write(sums, call.chunk_values, [&](int64 column, const S* pack) {
    store<Head::Value::kPack>(call.out.at<typename Head::T>(head.row, column),
                              [&](int j) { return pack[j] * inverse; });
  });
  if (!head.is_leader || lane.edge != 0) return;
  if (head.chunk.whole()) return save(call, head.row, head.index, state);
  static_cast<SoftmaxState<S>*>(call.chunk_states)[head.chunk.slot * call.heads + head.index] =
      state;
}

template <class T>
MPK_INLINE void merge_attention(const AttentionCall& call) {
  using S = Wide<T>;
  const int64 width = call.heads * call.value_width;
  for_each_hub_column(call, width, [&](const Chunk& hub, int64 column) {
    const int head = column / call.value_width;
    const auto* states = static_cast<const SoftmaxState<S>*>(call.chunk_states) + head;
    const S* sums = static_cast<const S*>(call.chunk_values) + column;
    SoftmaxState<S> state;
    S sum = 0;
    for_each_slot(hub, [&](int64 slot) {
      const SoftmaxState<S> former = state, chunk = states[slot * call.heads];
      state.merge(chunk);
      sum = sum * state.weight(former.row_max) + sums[slot * width] * state.weight(chunk.row_max);
    });
    *call.out.at<T>(hub.row, column) = to_memory<T>(state.normalize(sum));
    if (column == head * call.value_width) save(call, hub.row, head, state);
  });
}

}  // namespace mpk::inline MPK_TARGET
