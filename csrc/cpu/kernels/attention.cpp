// Fused attention and its gradients, as sequences of the stages in heads.h.
#include "core/softmax.h"
#include "cpu/kernels/heads.h"

namespace mpk::inline MPK_TARGET {
namespace {

template <class S>
struct Scratch {
  // Whole vectors are read and written past the last edge.
  using Buffer = S[(kAttentionTaskSize + 1) * kLanes<S>];

  Buffer weights, kept, products, means, spare;
  S terms[(kLanes<S> * kLanes<S> + 1) * kLanes<S>];
  int32_t rows[kAttentionTaskSize + kLanes<int>], edge_ids[kAttentionTaskSize + kLanes<int>];
};

// One task of a pass, for one group of heads.
template <class T>
struct Steps {
  using S = Wide<T>;
  using V = Register<T>;
  static_assert(sizeof(Scratch<S>) <= kAttentionScratchBytes);

  const AttentionPass& call;
  const HeadGroup<T> group;
  Scratch<S>& scratch;

  Pairing<T> queries_and_keys() const {
    return {call.by_source ? call.k : call.q, call.by_source ? call.q : call.k, call.score_width,
            static_cast<const T*>(call.vector), S(call.slope)};
  }

  // Every pass gets a score from this one function, and so gets the same bits. If they differed,
  // a large score could come out far above the peak that the forward pass saved.
  template <class Score>
  [[gnu::noinline]] void find_scores(S* scores) const {
    group.template score<Score>(queries_and_keys(), scores);
    const S scale = S(call.scale), *bias = scratch.spare;
    if (call.bias.rows.data) {
      group.template gather<T>(call.bias, {scratch.spare});
      group.for_each([&](int i) { store(scores + i, load(scores + i) * scale + load(bias + i)); });
    } else if (scale != 1) {
      group.for_each([&](int i) { store(scores + i, load(scores + i) * scale); });
    }
  }

  // Replaces the scores by their softmax within each row, or within the piece of a hub.
  [[gnu::flatten]] void softmax(S* scores) const {
    const int pitch = group.pitch;
    const auto larger = [](V x, V y) { return x > y ? x : y; };
    S* weights = scratch.spare;
    for_each_row(call.walk, group.task, [&](int64_t row, int begin, int end) {
      const auto for_each = [&](auto visit) {
        for (int i = begin * pitch; i < end * pitch; i += kLanes<S>) visit(i, end * pitch - i);
      };
      SoftmaxState<V> state;
      for_each([&](int i, int count) {
        state.peak = larger(keep_first(count, load(scores + i), state.peak), state.peak);
      });
      state.peak = fold_lanes(state.peak, pitch, larger);
      for_each([&](int i, int count) {
        const V weight = keep_first(count, state.weight(load(scores + i)));
        store(weights + i, weight);
        state.total += weight;
      });
      state.total = fold_lanes(state.total, pitch, [](V x, V y) { return x + y; });
      const V share = state.normalize(splat<V>(1));
      for_each([&](int i, int) { store(scratch.kept + i, load(weights + i) * share); });

      const int64_t piece = group.task.piece;
      S* saved = static_cast<S*>(piece < 0 ? call.state : call.piece_states) +
                 (piece < 0 ? row : piece) * 2 * call.heads + group.first_head;
      store_first(saved, state.peak, group.heads);
      store_first(saved + call.heads, state.total, group.heads);
    });
  }

  void drop_out(S* weights) const {
    using Ids = With<V, int>;
    const Dropout dropout{call.seed, call.threshold};
    const S kept_scale = S(call.kept_scale);
    const int shift = std::countr_zero(unsigned(group.pitch));
    const Ids lanes = lane_numbers<Ids>(), edge_of = lanes >> shift;
    const auto heads = reinterpret<unsigned>((lanes & (group.pitch - 1)) + int(group.first_head));
    std::memcpy(scratch.edge_ids, call.edge_ids + group.task.begin, group.edges * sizeof(int32_t));
    group.for_each([&](int i) {
      const Ids edges = shuffle(read<Ids>(scratch.edge_ids + (i >> shift)), edge_of);
      const V kept = convert<S>(dropout.keeps(reinterpret<unsigned>(edges), heads) & 1);
      store(weights + i, load(weights + i) * (kept * kept_scale));
    });
  }

  void multiply(const S* lhs, const S* rhs, S* out) const {
    group.for_each([&](int i) { store(out + i, load(lhs + i) * load(rhs + i)); });
  }

  void weigh(S* weights) const {
    group.template gather<T>(call.weight, {scratch.spare});
    multiply(weights, scratch.spare, weights);
  }

  template <class Score>
  void forward(int64_t) const {
    find_scores<Score>(scratch.weights);
    softmax(scratch.weights);
    if (call.threshold) drop_out(scratch.kept);
    if (call.weight.rows.data) weigh(scratch.kept);
    group.template accumulate<DotScore>({call.v, call.v, call.value_width}, scratch.kept,
                                        call.values, true);
  }

  // Here the walk's edges stand for the destinations.
  void prepare(int64_t) const {
    group.template score<DotScore>({call.gradient, call.result, call.value_width},
                                   scratch.products);
    const int64_t heads = call.heads;
    const int count = group.heads;
    for (int i = 0; i < group.edges; ++i) {
      const S* saved = static_cast<S*>(call.state) + 2 * heads * group.rows[i] + group.first_head;
      S* notes = static_cast<S*>(call.notes.data) + 3 * heads * group.rows[i] + group.first_head;
      const SoftmaxState<V> state{load_first(saved, count), load_first(saved + heads, count)};
      store_first(notes, state.origin(), count);
      store_first(notes + heads, state.normalize(splat<V>(1)), count);
      store_first(notes + 2 * heads, load(scratch.products + i * group.pitch), count);
    }
  }

  // A score's gradient is kept * (gradient . v) - weight * (gradient . result), where `kept` is
  // its weight after dropout and the edge's own weight.
  template <class Score>
  void backward(int64_t task_number) const {
    S *weights = scratch.weights, *kept = scratch.kept, *products = scratch.products;
    S *means = scratch.means, *spare = scratch.spare;

    find_scores<Score>(weights);
    S *peaks = spare, *shares = products;
    group.template gather<S>({call.notes, 1}, {peaks, shares, means}, call.heads);
    group.for_each([=](int i) {
      const V weight = exp_nonpositive(load(weights + i) - load(peaks + i)) * load(shares + i);
      store(weights + i, weight), store(kept + i, weight);
    });
    const Pairing<T> gradients_and_values{call.by_source ? call.v : call.gradient,
                                          call.by_source ? call.gradient : call.v,
                                          call.value_width};
    group.template score<DotScore>(gradients_and_values, products);

    if (call.threshold) drop_out(kept);
    if (call.weight_gradient.data) {
      multiply(kept, products, spare);
      group.scatter(spare, call.weight_gradient);
    }
    if (call.weight.rows.data) weigh(kept);
    if (call.values.out.data) {
      group.template accumulate<DotScore>(gradients_and_values, kept, call.values);
    }

    const S scale = S(call.scale);
    group.for_each([&](int i) {
      const V gradient = load(kept + i) * load(products + i) - load(weights + i) * load(means + i);
      store(products + i, gradient), store(weights + i, gradient * scale);
    });
    if (call.bias_gradient.data) group.scatter(products, call.bias_gradient);
    if (call.own_gradient.out.data) {
      const int64_t row = Score::kHasVector ? task_number * call.heads * call.score_width : 0;
      group.template accumulate<Score>(queries_and_keys(), weights, call.own_gradient, false,
                                       static_cast<S*>(call.vector_gradients) + row);
    }
  }
};

template <class T, void (Steps<T>::*kSteps)(int64_t) const>
void by_groups_of_heads(const AttentionPass& call, const Task& task, int64_t number, void* memory) {
  auto& scratch = *static_cast<Scratch<Wide<T>>*>(memory);
  const int edges = task.end - task.begin;
  if (call.walk.offsets) {
    for_each_row(call.walk, task, [&](int64_t row, int64_t begin, int64_t end) {
      // Whole vectors, so that most rows take one step. The next row overwrites the excess.
      do store(scratch.rows + begin, splat<Register<int>>(row));
      while ((begin += kLanes<int>) < end);
    });
  } else {
    for (int i = 0; i < edges; ++i) scratch.rows[i] = task.begin + i;
  }
  for (int64_t first = 0; first < call.heads; first += kLanes<T>) {
    const int heads = std::min<int64_t>(kLanes<T>, call.heads - first);
    const int pitch = std::bit_ceil(unsigned(heads));
    const HeadGroup<T> group{call.walk, task,  scratch.rows, scratch.terms,
                             edges,     first, heads,        pitch};
    (Steps<T>{call, group, scratch}.*kSteps)(number);
  }
}

template <class T, class Score>
constexpr AttentionKernels kKernels{by_groups_of_heads<T, &Steps<T>::template forward<Score>>,
                                    by_groups_of_heads<T, &Steps<T>::prepare>,
                                    by_groups_of_heads<T, &Steps<T>::template backward<Score>>};

}  // namespace

AttentionKernels pick_attention(DType dtype, Score score) {
  return with_type(dtype, [&]<class T>() -> AttentionKernels {
    if constexpr (Floating<Wide<T>>) {
      if (score == Score::dot) return kKernels<T, DotScore>;
      return score == Score::gat ? kKernels<T, GatScore> : kKernels<T, GatV2Score>;
    } else {
      return {};
    }
  });
}

}  // namespace mpk::inline MPK_TARGET
