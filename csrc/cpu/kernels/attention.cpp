// Fused attention and its gradients: for any shape, as sequences of the stages in heads.h.
#include "cpu/kernels/heads.h"
#ifdef __AVX2__
#include "cpu/kernels/four_heads.h"
#endif

namespace mpk::inline MPK_TARGET {
namespace {

template <class S>
struct Scratch {
  // Whole vectors are read and written past the last edge.
  using Buffer = S[(kAttentionTaskSize + 1) * kLanes<S>];

  Buffer scores, weights, products, means, spare;
  S terms[(kLanes<S> * kLanes<S> + 1) * kLanes<S>];
};

// One task of a pass, for one group of heads.
template <class T>
struct Stages {
  using S = Wide<T>;
  using V = Register<T>;
  static_assert(sizeof(Scratch<S>) <= kAttentionScratchBytes);

  const AttentionPass& call;
  const HeadGroup<T> group;
  Scratch<S>& scratch;

  Pairing<T> queries_and_keys() const {
    return {call.by_source ? call.k : call.q,
            call.by_source ? call.q : call.k,
            call.score_width,
            static_cast<const T*>(call.vector),
            S(call.slope),
            S(call.scale)};
  }

  // Every pass gets a score from this one function, and so gets the same bits. If they differed,
  // a large score could come out far above the row max that the forward pass saved.
  [[gnu::noinline]] void find_scores(S* scores) const {
    if (call.score == Score::gat) {  // One term for each head: nothing to sum.
      const Pairing<T> pairing = queries_and_keys();
      const S* other = scratch.spare;
      const V slope = splat<V>(pairing.slope);
      group.template gather<T>({pairing.own, 1}, group.task.nodes, {scores});
      group.template gather<T>({pairing.other, 1}, group.task.neighbours, {scratch.spare});
      group.for_each([=](int i) {
        store(scores + i, GatScore::term(load(scores + i), load(other + i), slope));
      });
    } else if (call.score == Score::dot) {
      group.template score<DotScore>(queries_and_keys(), scores);
    } else {
      group.template score<GatV2Score>(queries_and_keys(), scores);
    }
    const S scale = S(call.scale), *bias = scratch.spare;
    if (call.bias.rows.data) {
      group.template gather<T>(call.bias, group.task.edges, {scratch.spare});
      group.for_each([&](int i) { store(scores + i, load(scores + i) * scale + load(bias + i)); });
    } else if (scale != 1) {
      group.for_each([&](int i) { store(scores + i, load(scores + i) * scale); });
    }
  }

  // The softmax within each row, or within the chunk of a hub.
  [[gnu::flatten]] void softmax(const S* scores, S* weights) const {
    const int pitch = group.pitch;

    for (const Row row : EachRow(group.task.rows)) {
      const int begin = row.begin, end = row.end;
      const auto for_each = [&](auto visit) {
        for (int i = begin * pitch; i < end * pitch; i += kLanes<S>) visit(i, end * pitch - i);
      };
      SoftmaxState<V> state;
      for_each([&](int i, int count) {
        state.row_max = kLarger(keep_first(count, load(scores + i), state.row_max), state.row_max);
      });
      state.row_max = fold_lanes(state.row_max, pitch, kLarger);
      for_each([&](int i, int count) {
        const V weight = keep_first(count, state.weight(load(scores + i)));
        store(weights + i, weight);
        state.sum_exp += weight;
      });
      state.sum_exp = fold_lanes(state.sum_exp, pitch, kPlus);
      const V inverse_sum = state.normalize(splat<V>(1));
      for_each([&](int i, int) { store(weights + i, load(weights + i) * inverse_sum); });

      save_state(call, group.task, row.node, group.first_head, group.heads, state);
    }
  }

  void drop_out(S* weights) const {
    find_dropout_factors(call, group.task, group.pitch, group.first_head, scratch.spare);
    multiply(weights, scratch.spare, weights);
  }

  void multiply(const S* lhs, const S* rhs, S* out) const {
    group.for_each([&](int i) { store(out + i, load(lhs + i) * load(rhs + i)); });
  }

  void weigh(S* weights) const {
    group.template gather<T>(call.weight, group.task.edges, {scratch.spare});
    multiply(weights, scratch.spare, weights);
  }

  void forward() const {
    find_scores(scratch.scores);
    softmax(scratch.scores, scratch.weights);
    if (call.threshold) drop_out(scratch.weights);
    if (call.weight.rows.data) weigh(scratch.weights);
    group.template accumulate<DotScore>({call.v, call.v, call.value_width}, scratch.weights,
                                        call.values, true);
  }

  // Computes the backward statistics. Here each "edge" of the task stands for one destination.
  void prepare() const {
    group.template score<DotScore>({call.gradient, call.result, call.value_width},
                                   scratch.products);
    const int64_t heads = call.heads;
    const int count = group.heads;
    for (int i = 0; i < group.edges; ++i) {
      const S* saved =
          static_cast<S*>(call.state) + 2 * heads * group.task.nodes[i] + group.first_head;
      S* statistics = static_cast<S*>(call.statistics.data) + 3 * heads * group.task.nodes[i] +
                      group.first_head;
      const SoftmaxState<V> state{load_first(saved, count), load_first(saved + heads, count)};
      store_first(statistics, state.origin(), count);
      store_first(statistics + heads, state.normalize(splat<V>(1)), count);
      store_first(statistics + 2 * heads, load(scratch.products + i * group.pitch), count);
    }
  }

  // With the softmax's weight a, and the factor m that dropout and the edge's own weight give it,
  // a score's gradient is a * (m * gradient . v - gradient . result).
  void backward(S* vector_gradient) const {
    const Pairing<T> gradients_and_values{call.by_source ? call.v : call.gradient,
                                          call.by_source ? call.gradient : call.v,
                                          call.value_width};
    S *scores = scratch.scores, *weights = scratch.weights, *products = scratch.products;
    S *row_maxes = scratch.spare, *inverse_sums = weights, *means = scratch.means;
    find_scores(scores);
    group.template score<DotScore>(gradients_and_values, products);
    group.template gather<S>({call.statistics, 1},
                             call.by_source ? group.task.neighbours : group.task.nodes,
                             {row_maxes, inverse_sums, means}, call.heads);

    const auto weight_at = [=](int i) {
      return exp_nonpositive(load(scores + i) - load(row_maxes + i)) * load(inverse_sums + i);
    };
    if (!call.threshold && !call.weight.rows.data) {
      group.for_each([=](int i) {
        const V weight = weight_at(i);
        store(weights + i, weight);
        store(scores + i, weight * (load(products + i) - load(means + i)));
      });
    } else {
      group.for_each([=](int i) {
        const V weight = weight_at(i);
        store(weights + i, weight), store(means + i, weight * load(means + i));
      });
      if (call.threshold) drop_out(weights);
      if (call.weight_gradient.data) {
        multiply(weights, products, scores);
        group.scatter(scores, call.weight_gradient);
      }
      if (call.weight.rows.data) weigh(weights);
      group.for_each([=](int i) {
        store(scores + i, load(weights + i) * load(products + i) - load(means + i));
      });
    }

    if (call.bias_gradient.data) group.scatter(scores, call.bias_gradient);
    if (call.values.out.data) {
      group.template accumulate<DotScore>(gradients_and_values, weights, call.values);
    }
    if (!call.own_gradient.out.data) return;
    if (call.score == Score::dot) {
      group.template accumulate<DotScore>(queries_and_keys(), scores, call.own_gradient);
    } else {  // GAT and GATv2 have the same derivative.
      group.template accumulate<GatScore>(queries_and_keys(), scores, call.own_gradient, false,
                                          vector_gradient);
    }
  }
};

template <class T, class Visit>
void for_each_group(const AttentionPass& call, const AttentionTask& task, void* memory,
                    Visit visit) {
  auto& scratch = *static_cast<Scratch<Wide<T>>*>(memory);
  for (int64_t first = 0; first < call.heads; first += kLanes<T>) {
    const int heads = call.heads - first < kLanes<T> ? call.heads - first : kLanes<T>;
    const int pitch = std::bit_ceil(unsigned(heads));
    // No stage writes the lanes of absent heads, and stray subnormals there would be slow.
    if (heads < pitch) std::memset(scratch.terms, 0, sizeof scratch.terms);
    const HeadGroup<T> group{task, scratch.terms, task.num_edges, first, heads, pitch};
    visit(Stages<T>{call, group, scratch});
  }
}

// Runs a kernel of four_heads.h on each four heads, and returns true, if one fits the call.
template <class T>
bool try_four_heads([[maybe_unused]] const AttentionPass& call,
                    [[maybe_unused]] const AttentionTask& task, [[maybe_unused]] void* memory,
                    [[maybe_unused]] bool backward, [[maybe_unused]] Wide<T>* vector_gradient) {
#ifdef __AVX2__
  if constexpr (std::is_same_v<Wide<T>, float>) {
    const auto pick = call.score == Score::dot   ? pick_four_heads<T, DotScore>
                      : call.score == Score::gat ? pick_four_heads<T, GatScore>
                                                 : pick_four_heads<T, GatV2Score>;
    const FourHeadKernel kernel = pick(call, backward);
    auto& scratch = *static_cast<Scratch<float>*>(memory);
    for (int64_t first = 0; kernel && first < call.heads; first += 4) {
      if (call.threshold) find_dropout_factors(call, task, 4, first, scratch.spare);
      kernel(call, task, first, scratch.spare, backward ? vector_gradient : scratch.scores);
    }
    return kernel != nullptr;
  }
#endif
  return false;
}

template <class T>
void forward(const AttentionPass& call, const AttentionTask& task, void* memory) {
  if (try_four_heads<T>(call, task, memory, false, nullptr)) return;
  for_each_group<T>(call, task, memory, [](Stages<T> stages) { stages.forward(); });
}

template <class T>
void prepare(const AttentionPass& call, const AttentionTask& task, void* memory) {
  for_each_group<T>(call, task, memory, [](Stages<T> stages) { stages.prepare(); });
}

template <class T>
void backward(const AttentionPass& call, const AttentionTask& task, void* memory) {
  auto* vector_gradient = static_cast<Wide<T>*>(call.vector_gradients);
  if (vector_gradient) vector_gradient += task.number * call.heads * call.score_width;
  if (try_four_heads<T>(call, task, memory, true, vector_gradient)) return;
  for_each_group<T>(call, task, memory,
                    [=](Stages<T> stages) { stages.backward(vector_gradient); });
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
