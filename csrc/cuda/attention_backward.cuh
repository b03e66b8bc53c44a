// Attention's gradients, from scores that are computed again. A pass by destination finds those of
// the queries, the bias and the weight. One by source then finds those of the keys and the values.
#pragma once

#include "cuda/heads.cuh"

namespace mpk::inline MPK_TARGET {

// The result's gradient stands in for the destinations' values. Null outputs are not wanted.
struct GradientCall : AttentionCall {
  NodeField own_values;
  NodeField summaries;  // [destinations, heads], which the first pass leaves for the second
  void *key_gradient, *value_gradient, *bias_gradient, *weight_gradient;
  void* vector_terms;  // shaped like the own keys; their sum is this end's part of the gradient
};

// All that an edge needs of its destination's softmax, in one load.
template <class S>
struct alignas(16) Summary {
  S peak, inverse;
  S delta;  // the result times its gradient
  S padding;

  MPK_INLINE S weight(S score) const { return SoftmaxState<S>{peak}.weight(score) * inverse; }
};

template <class Share>
MPK_INLINE auto dot(const Share& a, const Share& b) {
  return Share::sum([](auto total, auto x, auto y) { return pinned_fma(x, y, total); }, a, b);
}

// From N sums of the scores' gradients times the terms' derivatives.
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
  const auto summary = [&](int node) { return call.summaries.at<Summary<S>>(node, head.index); };

  Summary<S> own = {};
  if constexpr (!kBySource) {
    own = {call.saved<S>(head.row, 0, head.index), call.saved<S>(head.row, 1, head.index),
           dot(value, head.template read<Value>(call.out, head.row)), 0};
    const bool first = head.lane.edge == 0 && head.piece.slot == head.piece.first_slot;
    if (call.summaries.data && head.leads && first) *summary(head.row) = own;
    if (!call.key_gradient && !call.vector_terms && !call.bias_gradient && !call.weight_gradient)
      return;
  }

  Sums<Key> key_sums;
  Sums<Value> value_sums;
  for (int turn = 0, turns = head.count_turns(); turn < turns; ++turn) {
    typename Head::Edge edges[Head::kEdges];
    Summary<S> ends[Head::kEdges];
    head.gather(turn, edges);
    MPK_UNROLL
    for (int i = 0; i < Head::kEdges; ++i) {
      ends[i] = kBySource ? *summary(edges[i].node) : own;
    }
    head.score(turn, edges);

    // The shuffles of all the edges come before the first branch, so that they overlap.
    S by_score[Head::kEdges], by_weight[Head::kEdges], by_value[Head::kEdges];
    MPK_UNROLL
    for (int i = 0; i < Head::kEdges; ++i) {
      const S softmax = ends[i].weight(edges[i].score), dropped = softmax * edges[i].dropout;
      const S product = dot(value, edges[i].value);
      by_score[i] = softmax * (edges[i].dropout * edges[i].weight * product - ends[i].delta);
      by_weight[i] = dropped * product;
      by_value[i] = dropped * edges[i].weight;
    }
    MPK_UNROLL
    for (int i = 0; i < Head::kEdges; ++i) {
      const auto& edge = edges[i];
      if (!edge.real) continue;
      key_sums.add([&](int j) {
        return by_score[i] *
               Head::Score::derivative(head.key.values[j], edge.key.values[j], head.slope);
      });
      if (kBySource) value_sums.add([&](int j) { return by_value[i] * edge.value.values[j]; });
    }
    if constexpr (!kBySource) {
      head.write_on_edges(edges, by_score, call.bias_gradient);
      head.write_on_edges(edges, by_weight, call.weight_gradient);
    }
  }

  if (call.key_gradient || call.vector_terms) {
    head.write(key_sums, call.piece_keys, [&](int64 column, const S* pack) {
      finish_keys<T, Key::kPack>(call, head.row, column, pack);
    });
  }
  if (kBySource && call.value_gradient) {
    head.write(value_sums, call.piece_values, [&](int64 column, const S* pack) {
      finish_values<T, Value::kPack>(call, head.row, column, pack);
    });
  }
}

template <class T>
MPK_INLINE void merge_gradients(const GradientCall& call) {
  using S = Wide<T>;
  const auto merge = [&](const void* pieces, int64 width, auto finish) {
    if (!pieces) return;
    for_each_hub_column(call, width, [&](const Piece& hub, int64 column) {
      S sum = 0;
      for_each_slot(
          hub, [&](int64 slot) { sum += static_cast<const S*>(pieces)[slot * width + column]; });
      finish(hub.row, column, &sum);
    });
  };
  merge(call.piece_keys, call.heads * call.key_width,
        [&](auto... sum) { finish_keys<T, 1>(call, sum...); });
  merge(call.piece_values, call.heads * call.value_width,
        [&](auto... sum) { finish_values<T, 1>(call, sum...); });
}

}  // namespace mpk::inline MPK_TARGET
