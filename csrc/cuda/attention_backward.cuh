// Attention's gradients, with the scores recomputed. A pass over destinations gives those of the
// queries, the bias and the weight. A pass over sources then gives those of the keys and values.
#pragma once

#include "cuda/heads.cuh"

namespace mpk::inline MPK_TARGET {

// The output's gradient is passed as the destinations' values. Null gradients are not computed.
struct GradientCall : AttentionCall {
  NodeField own_values;
  NodeField stats;  // [destinations, heads] of BackwardStats, from the first pass to the second
  void *key_gradient, *value_gradient, *bias_gradient, *weight_gradient;
  void* vector_terms;  // shaped like the own keys; summed over nodes for the vector's gradient
};

// What an edge needs to know of its destination's softmax, in one load.
template <class S>
struct alignas(16) BackwardStats {
  S row_max, inverse_sum_exp;
  S delta;  // the dot product of the output and its gradient
  S padding;

  MPK_INLINE S weight(S score) const {
    return SoftmaxState<S>{row_max}.weight(score) * inverse_sum_exp;
  }
};

template <class Fragment>
MPK_INLINE auto dot(const Fragment& a, const Fragment& b) {
  return Fragment::reduce([](auto sum, auto x, auto y) { return strict_fma(x, y, sum); }, a, b);
}

// Writes N key gradients, given the sums over edges of d(loss)/d(score) * Score::derivative.
template <class T, int N>
MPK_INLINE void finish_keys(const GradientCall& call, int64 row, int64 column,
                            const Wide<T>* sums) {
  using S = Wide<T>;
  const int64 i = row * call.heads * call.key_width + column;
  const bool has_edges = call.offsets[row + 1] > call.offsets[row];
  const auto store_times = [&](auto* out, const T* factors) {
    const auto loaded = factors ? load<N>(factors + column) : Pack<S, N>{};
    store<N>(out + i, [&](int j) {
      // Without edges the sum is 0, but a factor could be NaN.
      return has_edges ? sums[j] * static_cast<S>(call.scale) * (factors ? loaded[j] : 1) : 0;
    });
  };
  if (call.key_gradient) {
    store_times(static_cast<T*>(call.key_gradient), static_cast<const T*>(call.vector));
  }
  if (call.vector_terms)
    store_times(static_cast<S*>(call.vector_terms), call.own_keys.at<T>(row, 0));
}

template <class T, int N>
MPK_INLINE void finish_values(const GradientCall& call, int64 row, int64 column,
                              const Wide<T>* sums) {
  T* out = static_cast<T*>(call.value_gradient) + row * call.heads * call.value_width;
  store<N>(out + column, [&](int j) { return sums[j]; });
}

template <class Head, bool kBySource>
MPK_INLINE void attend_backward(const GradientCall& call) {
  using T = typename Head::T;
  using S = typename Head::S;
  using Key = typename Head::Key;
  using Value = typename Head::Value;
  const Head head(call);
  const Value value = head.template read<Value>(call.own_values, head.row);
  const auto stats_of = [&](int node) { return call.stats.at<BackwardStats<S>>(node, head.index); };

  BackwardStats<S> own = {};
  if constexpr (!kBySource) {
    own = {call.saved<S>(head.row, 0, head.index), call.saved<S>(head.row, 1, head.index),
           dot(value, head.template read<Value>(call.out, head.row)), 0};
    const bool first = head.lane.edge == 0 && head.chunk.slot == head.chunk.first_slot;
    if (call.stats.data && head.is_leader && first) *stats_of(head.row) = own;
    if (!call.key_gradient && !call.vector_terms && !call.bias_gradient && !call.weight_gradient)
      return;
  }

  Accumulator<Key> key_sums;
  Accumulator<Value> value_sums;
  for (int iteration = 0, end = head.count_iterations(); iteration < end; ++iteration) {
    typename Head::Edge edges[Head::kEdges];
    BackwardStats<S> ends[Head::kEdges];
    head.gather(iteration, edges);
    MPK_UNROLL
    for (int i = 0; i < Head::kEdges; ++i) {
      ends[i] = kBySource ? *stats_of(edges[i].node) : own;
    }
    head.score(iteration, edges);

    // The shuffles of all the edges come before the first branch, so that they overlap.
    S d_score[Head::kEdges], d_weight[Head::kEdges], value_scale[Head::kEdges];
    MPK_UNROLL
    for (int i = 0; i < Head::kEdges; ++i) {
      const S softmax = ends[i].weight(edges[i].score), dropped = softmax * edges[i].dropout;
      const S product = dot(value, edges[i].value);
      d_score[i] = softmax * (edges[i].dropout * edges[i].weight * product - ends[i].delta);
      d_weight[i] = dropped * product;
      value_scale[i] = dropped * edges[i].weight;
    }
    MPK_UNROLL
    for (int i = 0; i < Head::kEdges; ++i) {
      const auto& edge = edges[i];
      if (!edge.valid) continue;
      key_sums.add([&](int j) {
        return d_score[i] *
               Head::Score::derivative(head.key.values[j], edge.key.values[j], head.slope);
      });
      if (kBySource) value_sums.add([&](int j) { return value_scale[i] * edge.value.values[j]; });
    }
    if constexpr (!kBySource) {
      head.write_on_edges(edges, d_score, call.bias_gradient);
      head.write_on_edges(edges, d_weight, call.weight_gradient);
    }
  }

  if (call.key_gradient || call.vector_terms) {
    head.write(key_sums, call.chunk_keys, [&](int64 column, const S* pack) {
      finish_keys<T, Key::kPack>(call, head.row, column, pack);
    });
  }
  if (kBySource && call.value_gradient) {
    head.write(value_sums, call.chunk_values, [&](int64 column, const S* pack) {
      finish_values<T, Value::kPack>(call, head.row, column, pack);
    });
  }
}

template <class T>
MPK_INLINE void merge_gradients(const GradientCall& call) {
  using S = Wide<T>;
  const auto merge = [&](const void* scratch, int64 width, auto finish) {
    if (!scratch) return;
    for_each_hub_column(call, width, [&](const Chunk& hub, int64 column) {
      S sum = 0;
      for_each_slot(
          hub, [&](int64 slot) { sum += static_cast<const S*>(scratch)[slot * width + column]; });
      finish(hub.row, column, &sum);
    });
  };
  merge(call.chunk_keys, call.heads * call.key_width,
        [&](auto... sum) { finish_keys<T, 1>(call, sum...); });
  merge(call.chunk_values, call.heads * call.value_width,
        [&](auto... sum) { finish_values<T, 1>(call, sum...); });
}

}  // namespace mpk::inline MPK_TARGET
