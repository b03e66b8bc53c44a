// Fused attention and its gradients, for any shape, as sequences of stages: see blocks.h.
#include "cpu/kernels/head_fields.h"
#include "cpu/kernels/heads.h"

namespace mpk::inline MPK_TARGET {
namespace {

constexpr auto kTimes = [](auto x, auto y) MPK_LAMBDA { return x * y; };

// One task of a pass.
template <class T>
class Stages {
 public:
  using S = Wide<T>;

  [[gnu::noinline]] Stages(const AttentionPass& call, const AttentionTask& task)
      : call_(call), task_(task) {}

  // Each gathered row is read once, so the whole task is one batch.
  void forward() const {
    const Batch<S> batch = batch_of(0, task_.num_slots);
    score(batch);
    softmax_rows(call_, batch, scores_, weights_);
    if (call_.threshold) drop_out(call_, batch, weights_);
    value_sums().add(batch, with_edge_weights(batch), true);
  }

  // The score's rows are read twice, so a batch is as many as stay in the cache.
  void backward() const {
    if (call_.score == Score::none) return multiply_heads();
    if (call_.score_gradients.data && !call_.by_source) return differentiate_queries();
    const int64_t step = slots_with(64 << 10, 128);
    for (int64_t begin = 0; begin < task_.num_slots; begin += step)
      differentiate(batch_of(begin, step));
  }

 private:
  // With the softmax's weight a, and the factor m that dropout and the edge's own weight give it,
  // a score's gradient is a * m * (gradient . v) - a * (gradient . result). It replaces the score.
  void differentiate(const Batch<S>& batch) const {
    score(batch);
    find_weights(batch, statistics_, scores_, weights_, spare_);
    if (call_.threshold) drop_out(call_, batch, weights_);
    const S* factors = with_edge_weights(batch);
    find_products(batch, factors);
    batch.for_each_vector([factors, products = products_, scores = scores_](int64_t i) {
      store(scores + i, load(factors + i) * load(products + i) - load(scores + i));
    });

    if (call_.score_gradients.data) scatter<S>(batch, scores_, call_.score_gradients);
    if (call_.bias_gradient.data) scatter<T>(batch, scores_, call_.bias_gradient);
    if (call_.weight_gradient.data) {
      combine(batch, kTimes, weights_, products_);
      scatter<T>(batch, products_, call_.weight_gradient);
    }
    if (call_.own_gradient.out.data) differentiate_score(batch, false);
  }

  // From the scores' gradients, as the pass by source left them.
  void differentiate_queries() const {
    const Batch<S> batch = batch_of(0, task_.num_slots);
    if (call_.score == Score::gat) score(batch);  // for its slopes
    gather(batch, SlotRows<S>{call_.score_gradients, call_.heads, task_, task_.edges}, 1, scores_);
    differentiate_score(batch, true);
  }

  void differentiate_score(const Batch<S>& batch, bool prefetches) const {
    const RowSums& out = call_.own_gradient;
    S* sums = static_cast<S*>(task_.sums[0]);
    if (call_.score == Score::gat) return sum_edges<T>(batch, scores_, slopes_, sums, out);
    if (call_.score == Score::dot) {
      return WeightedSums<DotScore, T>{keys_, out, sums}.add(batch, scores_, prefetches);
    }
    S* of_vector = static_cast<S*>(call_.vector_gradients) + task_.number * keys_.own.columns;
    WeightedSums<GatV2Score, T>{keys_, out, sums, of_vector}.add(batch, scores_, prefetches);
  }

  // See Score::none.
  void multiply_heads() const {
    const Batch<S> batch = batch_of(0, task_.num_slots);
    if (call_.values.out.data) gather(batch, edge_weights_, call_.weight.head_stride, weights_);
    find_products(batch, weights_);
    scatter<T>(batch, products_, call_.weight_gradient);
  }

  // Each edge's gradient . v, and from the same reading of the rows the gradient of v, if wanted.
  void find_products(const Batch<S>& batch, const S* factors) const {
    if (!call_.values.out.data) return find_scores<DotScore>(batch, values_, 0, products_);
    value_sums().template add<true>(batch, factors, true, products_);
  }

  void score(const Batch<S>& batch) const {
    constexpr S kMasked = Limits<S>::kLowest;
    if (call_.score == Score::gat) {
      find_gat_scores(batch, keys_.own, keys_.others, keys_.slope, own_terms_, scores_, slopes_);
    } else if (call_.score == Score::dot) {
      find_scores<DotScore>(batch, keys_, kMasked, scores_);
    } else {
      find_scores<GatV2Score>(batch, keys_, kMasked, scores_);
    }
    if (!call_.bias.rows.data) return;
    gather(batch, biases_, call_.bias.head_stride, spare_);
    combine(batch, kPlus, spare_, scores_);
  }

  // The weights times the edges' own, if they have any.
  const S* with_edge_weights(const Batch<S>& batch) const {
    if (!call_.weight.rows.data) return weights_;
    gather(batch, edge_weights_, call_.weight.head_stride, spare_);
    combine(batch, kTimes, weights_, spare_);
    return spare_;
  }

  static void combine(const Batch<S>& batch, auto op, const S* from, S* into) {
    batch.for_each_vector([=](int64_t i) { store(into + i, op(load(into + i), load(from + i))); });
  }

  WeightedSums<DotScore, T> value_sums() const {
    return {values_, call_.values, static_cast<S*>(task_.sums[1])};
  }

  Batch<S> batch_of(int64_t begin, int64_t slots) const {
    const int64_t end = begin + slots < task_.num_slots ? begin + slots : task_.num_slots;
    return {task_, call_.heads, begin, end, ahead_};
  }

  // How many slots have about this many bytes of gathered rows.
  int64_t slots_with(int64_t bytes, int64_t most) const {
    const int64_t slots = bytes / ((keys_.own.columns + values_.own.columns) * sizeof(T));
    return slots < 8 ? 8 : slots < most ? slots & -4 : most;
  }

  Pairing<T> pair(const Operand& destinations, const Operand& sources, int64_t width,
                  double scale) const {
    const int64_t columns = call_.heads * width;
    return {{call_.by_source ? sources : destinations, columns},
            {call_.by_source ? destinations : sources, columns, task_, task_.neighbours},
            width,
            static_cast<const T*>(call_.vector),
            S(call_.slope),
            S(scale)};
  }

  SlotRows<T> of_edges(const HeadField& field) const {
    return {field.rows, field.head_stride ? call_.heads : 1, task_, task_.edges};
  }

  S* buffer(int number) const { return static_cast<S*>(task_.buffers[number]); }

  const AttentionPass& call_;
  const AttentionTask& task_;
  const Pairing<T> keys_ = pair(call_.q, call_.k, call_.score_width, call_.scale);
  const Pairing<T> values_ = pair(call_.gradient, call_.v, call_.value_width, 1);
  const SlotRows<T> biases_ = of_edges(call_.bias), edge_weights_ = of_edges(call_.weight);
  const SlotRows<S> statistics_{call_.statistics, kStatistics * call_.heads, task_,
                                call_.by_source ? task_.neighbours : task_.nodes};
  const int64_t ahead_ = slots_with(8 << 10, kEdgesAhead / 2);
  S *const scores_ = buffer(0), *const weights_ = buffer(1), *const products_ = buffer(2);
  S *const slopes_ = buffer(3), *const own_terms_ = buffer(4), *const spare_ = buffer(5);
};

template <class T>
void forward(const AttentionPass& call, const AttentionTask& task) {
  Stages<T>(call, task).forward();
}

template <class T>
void backward(const AttentionPass& call, const AttentionTask& task) {
  Stages<T>(call, task).backward();
}

// Computes the backward statistics of some destinations.
template <class T>
[[gnu::flatten]] void prepare(const AttentionPass& call, int64_t first_node, int64_t end_node) {
  using S = Wide<T>;
  const int64_t heads = call.heads, columns = heads * call.value_width;
  const Rows<T> gradients(call.gradient, columns), results(call.result, columns);
  with_head<T>(call.value_width, columns, [&](const auto head) {
    for (int64_t node = first_node; node < end_node; ++node) {
      const T *gradient = gradients[node], *result = results[node];
      const auto term = [&](int, int64_t column) {
        return head.read(gradient, column) * head.read(result, column);
      };
      const S* saved = static_cast<S*>(call.state) + 2 * heads * node;
      S* statistics = static_cast<S*>(call.statistics.data) + kStatistics * heads * node;
      Register<T> means = {};
      for (int64_t i = 0; i < heads; ++i) {
        if (i % kGroupHeads == 0) means = head.sum_group(i / kGroupHeads, term);
        const SoftmaxState<S> state{saved[i], saved[heads + i]};
        const S found[kStatistics] = {state.origin(), state.normalize(1),
                                      means[i % kGroupHeads * kBlockEdges<T>]};
        MPK_EACH (n, kStatistics) statistics[statistic_at<S>(n, i, heads)] = found[n];
      }
    }
  });
}

}  // namespace

AttentionKernels pick_attention(DType dtype) {
  return with_type(dtype, [&]<class T>() -> AttentionKernels {
    if constexpr (Floating<Wide<T>>) {
      return {forward<T>, prepare<T>, backward<T>};
    } else {
      return {};
    }
  });
}

}  // namespace mpk::inline MPK_TARGET
