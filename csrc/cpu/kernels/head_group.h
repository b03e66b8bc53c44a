// The arithmetic of attention: one group of heads goes through one row's edges, block by block.
#pragma once

#include "cpu/kernels/blocks.h"
#include "cpu/kernels/packing.h"

namespace mpk::inline MPK_TARGET {

template <class S, int kHeads, class Score>
class Group {
 public:
  using V = Register<S>;
  using Edges = Block<S, kHeads>;
  using Lanes = HeadLanes<S, kHeads>;
  using Numbers = typename Lanes::Numbers;
  static constexpr int N = Lanes::kVectors;

  MPK_INLINE Group(const AttentionPass& call, const AttentionTask& task, int row, int64_t number,
                   const void* own_row)
      : call_(call),
        task_(task),
        row_(row),
        number_(number),
        own_row_(static_cast<const S*>(own_row)) {}

  // The online softmax: whenever the row max grows, the sums so far are scaled down.
  MPK_INLINE void forward() const {
    SoftmaxState<V> state;
    for_each_block([&](const Edges& block, int64_t slot) MPK_LAMBDA {
      Numbers weights;
      score(block, slot, weights);
      V largest = weights[0], former = state.row_max;
      MPK_EACH (j, N - 1) largest = kLarger(weights[j + 1], largest);
      state.row_max = kLarger(Lanes::fold_edges(largest, kLarger), former);
      const V kept = state.weight(former);
      state.sum_exp *= kept;
      MPK_EACH (j, N) state.sum_exp += weights[j] = state.weight(weights[j]);
      drop_out(slot, weights);
      if (call_.weight.rows.data) {
        MPK_EACH (j, N) weights[j] *= numbers(task_.weights, slot, j);
      }
      block.template add_to_sums<DotScore, true>(values_, weights, kept);
    });
    state.sum_exp = Lanes::fold_edges(state.sum_exp, kPlus);
    scale(values_, state.normalize(splat<V>(1)));
    Packing<S, kHeads>{call_}.save(state, task_.nodes[row_], task_.chunk, number_ * kHeads);
  }

  // With the softmax's weight a, and the factor m that dropout and the edge's own weight give it,
  // a score's gradient is a * m * (gradient . v) - a * (gradient . result).
  MPK_INLINE void backward() const {
    for_each_block([&](const Edges& block, int64_t slot) MPK_LAMBDA {
      Numbers weights, products, gradients;
      score(block, slot, weights);
      block.template find_scores<DotScore>(values_, products);
      // Each branch has all its exponentials, so that they run side by side.
      const auto weigh = [&](auto statistic) MPK_LAMBDA {
        MPK_EACH (j, N) {
          weights[j] = exp_nonpositive(weights[j] - statistic(0, j)) * statistic(1, j);
          gradients[j] = weights[j] * statistic(2, j);
        }
      };
      const auto at = [&](int n) MPK_LAMBDA { return layout_.destination.statistics + n * kHeads; };
      if (call_.by_source) {
        weigh([&](int n, int j) MPK_LAMBDA { return Lanes::gather(block.rows, at(n), j); });
      } else {
        weigh([&](int n, int) MPK_LAMBDA { return load_repeated<kHeads>(keys_.own + at(n)); });
      }
      drop_out(slot, weights);
      if (call_.weight.rows.data) {
        MPK_EACH (j, N) {
          const V weight = numbers(task_.weights, slot, j);
          store(place(task_.weights, slot, j), weights[j] * products[j]);
          weights[j] *= weight;
        }
      }
      MPK_EACH (j, N) {
        gradients[j] = is_empty(slot, j) ? V{} : weights[j] * products[j] - gradients[j];
      }
      if (call_.bias_gradient.data) {
        MPK_EACH (j, N) store(place(task_.biases, slot, j), gradients[j]);
      }
      if (call_.values.out.data) block.template add_to_sums<DotScore>(values_, weights);
      if (call_.own_gradient.out.data) block.template add_to_sums<Score>(keys_, gradients);
    });
    if constexpr (Score::kHasVector) {
      apply_vector();
    } else if (!call_.by_source) {  // By source, the queries had the scale already.
      scale(keys_, splat<V>(call_.scale));
    }
  }

  // See Score::none.
  MPK_INLINE void multiply() const {
    for_each_block([&](const Edges& block, int64_t slot) MPK_LAMBDA {
      Numbers weights, products;
      block.template find_scores<DotScore>(values_, products);
      if (call_.values.out.data) {
        MPK_EACH (j, N) weights[j] = numbers(task_.weights, slot, j);
        block.template add_to_sums<DotScore>(values_, weights);
      }
      MPK_EACH (j, N) store(place(task_.weights, slot, j), products[j]);
    });
  }

 private:
  MPK_INLINE void for_each_block(auto visit) const {
    const S* packed = static_cast<S*>(task_.packed) + others_.size + number_ * others_.group_size;
    const int64_t end = task_.row_starts[row_ + 1], unread = others_.statistics & -Edges::kLine;
    for (int64_t slot = task_.row_starts[row_]; slot < end; slot += kBlockEdges) {
      const Edges block(packed, others_.size, task_.packed_ids + slot, others_.ahead);
      visit(block, slot);
      for (int64_t i = unread; i < others_.group_size; i += Edges::kLine) block.prefetch(i);
    }
  }

  MPK_INLINE void score(const Edges& block, int64_t slot, Numbers& scores) const {
    block.template find_scores<Score>(keys_, scores);
    if (call_.bias.rows.data) {
      MPK_EACH (j, N) scores[j] += numbers(task_.biases, slot, j);
    }
    MPK_EACH (j, N) scores[j] = is_empty(slot, j) ? splat<V>(Limits<S>::kLowest) : scores[j];
  }

  MPK_INLINE void drop_out(int64_t slot, Numbers& weights) const {
    if (!call_.threshold) return;
    const Dropout dropout{call_.seed, call_.threshold};
    const auto heads = lane_numbers<With<V, int>>() % kHeads + int(number_ * kHeads);
    MPK_EACH (j, N) {
      const auto edges = Lanes::ids(task_.edges + slot, j);
      const auto keeps = dropout.keeps(reinterpret<unsigned>(edges), reinterpret<unsigned>(heads));
      weights[j] *= convert<S>(keeps & 1) * S(call_.kept_scale);
    }
  }

  // The sums give their part of the attention vector's gradient, and are multiplied by the vector.
  MPK_INLINE void apply_vector() const {
    S* const of_vector = static_cast<S*>(task_.vector_sums) + number_ * keys_.size;
    for (int64_t i = 0; i < keys_.size; i += kLanes<S>) {
      const V sum = load(keys_.sums + i);
      store(of_vector + i, load(of_vector + i) + sum * load(keys_.own + i));
      store(keys_.sums + i, sum * load(keys_.vector + i));
    }
  }

  static MPK_INLINE void scale(const Part<S>& part, V factor) {
    for (S* sum = part.sums; sum < part.sums + part.size; sum += kLanes<S>) {
      store(sum, load(sum) * factor);
    }
  }

  MPK_INLINE auto is_empty(int64_t slot, int j) const {
    return convert<ScalarOf<IntegersLike<V>>>(Lanes::ids(task_.neighbours + slot, j)) < 0;
  }

  // Where a task's buffer has vector j of a block's numbers.
  MPK_INLINE S* place(void* buffer, int64_t slot, int j) const {
    const int64_t block = uint64_t(slot) / kBlockEdges * layout_.groups + number_;
    return static_cast<S*>(buffer) + (block * N + j) * kLanes<S>;
  }

  MPK_INLINE V numbers(void* buffer, int64_t slot, int j) const {
    return load_repeated<kBlockEdges * kHeads>(place(buffer, slot, j));
  }

  const AttentionPass& call_;
  const AttentionTask& task_;
  const int row_;
  const int64_t number_;
  const S* const own_row_;
  const HeadLayout& layout_ = call_.layout;
  const PackedRow &own_ = call_.by_source ? layout_.source : layout_.destination,
                  &others_ = call_.by_source ? layout_.destination : layout_.source;
  const Part<S> keys_{own_row_ + number_ * own_.group_size,
                      0,
                      layout_.score_size,
                      static_cast<S*>(task_.score_sums) + number_ * layout_.score_size,
                      static_cast<S*>(task_.vector) + number_ * layout_.score_size,
                      S(call_.slope)};
  const Part<S> values_{keys_.own + own_.values, others_.values, layout_.value_size,
                        static_cast<S*>(task_.value_sums) + number_ * layout_.value_size};
};

}  // namespace mpk::inline MPK_TARGET
