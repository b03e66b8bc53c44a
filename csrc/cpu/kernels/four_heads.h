// Attention on four heads at a time, for the usual widths, with a node's rows and sums in
// registers.
//
// The general kernel's stages go through memory. Here a vector of scores, which covers a few edges
// of one row, is used up as soon as it is made, and the next rows load meanwhile.
#pragma once

#include "cpu/kernels/attention_task.h"
#include "cpu/kernels/runs.h"

namespace mpk::inline MPK_TARGET {

// Keeps a product from fusing with what follows. Every pass must get the same bits for a score.
template <class V>
MPK_INLINE V rounded(V value) {
  asm("" : "+v"(value));
  return value;
}

template <class T, class Score, int kHeadWidth>
struct FourHeads {
  using V = Register<float>;
  static constexpr int kWidth = kLanes<float>, kEdges = kWidth / 4;
  static constexpr int kVectors = 4 * kHeadWidth / kWidth;  // of a row
  static constexpr bool kOneTerm = std::is_same_v<Score, GatScore>;
  static constexpr int kScoreWidth = kOneTerm ? 1 : kHeadWidth;
  static constexpr int kScoreVectors = kOneTerm ? 1 : kVectors;

  // The rows of one vector's edges. Those past the end are zeros, which add nothing to a sum.
  template <class F>
  struct Batch {
    alignas(kCacheLine) static constexpr F kZeros[4 * kHeadWidth] = {};
    const F* rows[kEdges];

    MPK_INLINE Batch(const Rows<F>& field, int64_t edge, int64_t end) {
      MPK_EACH (i, kEdges) {
        const F* row = field[edge + i];
        rows[i] = i == 0 || edge + i < end ? row : kZeros;
        asm("" : "+r"(rows[i]));  // or the choice becomes a branch, which is hard to predict
      }
    }

    MPK_INLINE V operator()(int i, int j) const { return load(rows[i] + j * kWidth); }
    MPK_INLINE V by_head() const { return load_fours(rows); }
  };

  // For each edge and head, the sum of term(edge, vector of the row) over the head's columns.
  template <class Term>
  static MPK_INLINE V sum_by_head(Term term) {
    constexpr int kRun = kHeadWidth < kWidth ? kHeadWidth : kWidth, kDepth = kHeadWidth / kRun;
    return in_order<kRun>(join_runs<kRun>([&](int n) MPK_LAMBDA {
      const int edge = n * kDepth / kVectors, first = n * kDepth % kVectors;
      V sum = term(edge, first);
      MPK_EACH (j, kDepth - 1) sum = rounded(sum) + term(edge, first + 1 + j);
      return sum;
    }));
  }

  // For each column in vector j of a row, the number of its head at edge i.
  static MPK_INLINE V spread(V by_head, int i, int j) {
    return shuffle(by_head, (lane_numbers<V>() + j * kWidth) / kHeadWidth + 4 * i);
  }

  // sums[j] += the weight of each column's head * value(edge, j), for each edge.
  template <class Value>
  static MPK_INLINE void add_weighted(V (&sums)[kVectors], V weights, Value value) {
    float each[kWidth];
    if constexpr (kHeadWidth >= kWidth) {  // A broadcast from memory is free, unlike a shuffle.
      store(each, weights);
      asm("" : "+m"(each));
    }
    MPK_EACH (i, kEdges) {
      MPK_EACH (j, kVectors) {
        const V weight = kHeadWidth >= kWidth ? splat<V>(each[4 * i + j * kWidth / kHeadWidth])
                                              : spread(weights, i, j);
        sums[j] += weight * value(i, j);
      }
    }
  }

  // One node's side of the score.
  struct Scorer {
    V own[kScoreVectors], slope;
    const T* vector;
    float scale;

    MPK_INLINE Scorer(const Attention& call, const T* row, int64_t first_head)
        : slope(splat<V>(call.slope)),
          vector(Score::kHasVector ? static_cast<const T*>(call.vector) + first_head * kHeadWidth
                                   : nullptr),
          scale(call.scale) {
      if constexpr (kOneTerm) {
        own[0] = in_every_four(row);
      } else {
        MPK_EACH (j, kVectors) own[j] = load(row + j * kWidth);
      }
    }

    MPK_INLINE V operator()(const Batch<T>& others) const {
      if constexpr (kOneTerm) {
        return rounded(Score::term(own[0], others.by_head(), slope) * scale);
      } else {
        return rounded(scale * sum_by_head([&](int i, int j) MPK_LAMBDA {
                         const V term = Score::term(own[j], others(i, j), slope);
                         return Score::kHasVector ? term * load(vector + j * kWidth) : term;
                       }));
      }
    }
  };

  static void forward(const AttentionPass& call, const AttentionTask& task, int64_t first_head,
                      const float* dropout_factors, float* scores) {
    const Rows<T> q(call.q, first_head * kScoreWidth, task.nodes),
        k(call.k, first_head * kScoreWidth, task.neighbours),
        v(call.v, first_head * kHeadWidth, task.neighbours);
    const SumWriter<T> out(call.values, task, first_head * kHeadWidth);
    const RowPrefetch own_rows[] = {
        row_prefetch(call.q, sizeof(T), {first_head * kScoreWidth, 4 * kScoreWidth}),
        row_prefetch(call.values.out, sizeof(T), {first_head * kHeadWidth, 4 * kHeadWidth})};

    for (const Row row : EachRow(task.rows)) {
      const int64_t node = row.node, begin = row.begin, end = row.end;
      for (const RowPrefetch& rows : own_rows) prefetch_later(rows, row);
      const Scorer scorer(call, q.row(node), first_head);
      SoftmaxState<V> state;
      const V masked = state.row_max;
      for (int64_t edge = begin; edge < end; edge += kEdges) {
        MPK_EACH (i, kEdges) k.template prefetch<kScoreVectors>(edge + i);
        const V score = keep_first(4 * (end - edge), scorer(Batch<T>(k, edge, end)), masked);
        store(scores + 4 * (edge - begin), score);
        state.row_max = kLarger(score, state.row_max);
      }
      state.row_max = fold_lanes(state.row_max, 4, kLarger);

      V sums[kVectors] = {};
      for (int64_t edge = begin; edge < end; edge += kEdges) {
        MPK_EACH (i, kEdges) v.template prefetch<kVectors>(edge + i);
        V weights = state.weight(load(scores + 4 * (edge - begin)));
        state.sum_exp += weights;
        if (call.threshold) weights *= load(dropout_factors + 4 * edge);
        add_weighted(sums, weights, Batch<T>(v, edge, end));
      }
      state.sum_exp = fold_lanes(state.sum_exp, 4, kPlus);

      save_state(call, task, node, first_head, 4, state);
      const V inverse_sum = state.normalize(splat<V>(1));
      MPK_EACH (j, kVectors) sums[j] *= spread(inverse_sum, 0, j);
      out.write(node, sums);
    }
  }

  template <bool kBySource>
  static void backward(const AttentionPass& call, const AttentionTask& task, int64_t first_head,
                       const float* dropout_factors, float* vector_gradient) {
    const int64_t score_column = first_head * kScoreWidth, column = first_head * kHeadWidth;
    const Rows<T> own(kBySource ? call.k : call.q, score_column, task.nodes),
        other(kBySource ? call.q : call.k, score_column, task.neighbours),
        own_flow(kBySource ? call.v : call.gradient, column, task.nodes),
        other_flow(kBySource ? call.gradient : call.v, column, task.neighbours);
    const Rows<float> statistics(call.statistics, first_head, task.neighbours);
    const SumWriter<T> own_out(call.own_gradient, task, score_column),
        value_out(call.values, task, column);
    const int64_t heads = call.heads;
    const Columns scores{score_column, 4 * kScoreWidth}, values{column, 4 * kHeadWidth};
    const RowPrefetch own_rows[] = {
        row_prefetch(kBySource ? call.k : call.q, sizeof(T), scores),
        row_prefetch(kBySource ? call.v : call.gradient, sizeof(T), values),
        row_prefetch(call.own_gradient.out, sizeof(T), scores),
        kBySource ? row_prefetch(call.values.out, sizeof(T), values)
                  : row_prefetch(call.statistics, sizeof(float), {first_head, 2 * heads + 4})};

    for (const Row row : EachRow(task.rows)) {
      const int64_t node = row.node, begin = row.begin, end = row.end;
      for (const RowPrefetch& rows : own_rows) prefetch_later(rows, row);
      const Scorer scorer(call, own.row(node), first_head);
      V flow[kVectors], own_sums[kScoreVectors] = {}, value_sums[kVectors] = {};
      MPK_EACH (j, kVectors) flow[j] = load(own_flow.row(node) + j * kWidth);
      V stats[3];  // the backward statistics: see AttentionPass
      if constexpr (!kBySource) {
        MPK_EACH (n, 3) stats[n] = in_every_four(statistics.row(node) + n * heads);
      }

      for (int64_t edge = begin; edge < end; edge += kEdges) {
        MPK_EACH (i, kEdges) {
          other.template prefetch<kScoreVectors>(edge + i);
          other_flow.template prefetch<kVectors>(edge + i);
          if constexpr (kBySource)
            prefetch_lines<1>(statistics[edge + i + kEdgesAhead], 2 * heads + 4);
        }
        if constexpr (kBySource) {
          const float* rows[kEdges];
          MPK_EACH (i, kEdges) rows[i] = statistics[edge + i];
          MPK_EACH (n, 3) stats[n] = load_fours(rows, n * heads);
        }
        const Batch<T> others(other, edge, end), flows(other_flow, edge, end);
        const int lanes = 4 * (end - edge);
        const V weights = keep_first(lanes, exp_nonpositive(scorer(others) - stats[0]) * stats[1]);
        V products = sum_by_head([&](int i, int j) MPK_LAMBDA { return flow[j] * flows(i, j); });
        V kept = weights;
        if (call.threshold) {
          const V factors = load(dropout_factors + 4 * edge);
          kept *= factors, products *= factors;
        }
        const V gradients = keep_first(lanes, weights * (products - stats[2]));

        if constexpr (kBySource) add_weighted(value_sums, kept, flows);
        if constexpr (kOneTerm) {
          own_sums[0] +=
              gradients * Score::derivative(scorer.own[0], others.by_head(), scorer.slope);
        } else {
          add_weighted(own_sums, gradients, [&](int i, int j) MPK_LAMBDA {
            return Score::derivative(scorer.own[j], others(i, j), scorer.slope);
          });
        }
      }

      if (kBySource && call.values.out.data) value_out.write(node, value_sums);
      if (!call.own_gradient.out.data) continue;
      MPK_EACH (j, kScoreVectors) {
        own_sums[j] *= scorer.scale;
        if (Score::kHasVector && begin < end) {
          float* sum = vector_gradient + column + j * kWidth;
          store(sum, load(sum) + own_sums[j] * scorer.own[j]);
          own_sums[j] *= load(scorer.vector + j * kWidth);
        }
      }
      if constexpr (kOneTerm) {
        own_out.write_first(node, fold_lanes(own_sums[0], 4, kPlus), 4);
      } else {
        own_out.write(node, own_sums);
      }
    }
  }

  // Four numbers from each row, side by side.
  template <class F>
  static MPK_INLINE V load_fours(const F* const (&rows)[kEdges], int64_t column = 0) {
    if constexpr (HalfPrecision<F>) {
      Vector<uint64_t, kEdges> fours;
      MPK_EACH (i, kEdges) fours[i] = read<uint64_t>(rows[i] + column);
      return unpack<F>((Packed<F>)fours);
    } else {
      const auto two = [&](int i) MPK_LAMBDA {
        return _mm256_loadu2_m128(rows[i + 1] + column, rows[i] + column);
      };
#ifdef __AVX512F__
      return _mm512_insertf32x8(_mm512_castps256_ps512(two(0)), two(2), 1);
#else
      return two(0);
#endif
    }
  }

  template <class F>
  static MPK_INLINE V in_every_four(const F* row) {
    return shuffle(load_first(row, 4), lane_numbers<V>() & 3);
  }
};

// One task, for the four heads from `first_head` on. Forward, `buffer` is scratch memory for the
// scores, and backward it is the task's part of the attention vector's gradient.
using FourHeadKernel = void (*)(const AttentionPass&, const AttentionTask&, int64_t first_head,
                                const float* dropout_factors, float* buffer);

// Null if none fits the call, which is the same for all of its passes.
template <class T, class Score>
FourHeadKernel pick_four_heads(const Attention& call, bool backward) {
  const int64_t width = call.value_width;
  constexpr int kWidest = 2 * kLanes<float>;  // Wider rows would not fit the registers.
  if (call.heads % 4 || width < 4 || width > kWidest || !std::has_single_bit(uint64_t(width)) ||
      call.score_width != (std::is_same_v<Score, GatScore> ? 1 : width) || call.bias.rows.data ||
      call.weight.rows.data) {
    return nullptr;
  }
  FourHeadKernel kernel = nullptr;
  with_power_of_two<kWidest>(width, [&]<int kHeadWidth>() {
    if constexpr (kHeadWidth >= 4) {
      using Kernels = FourHeads<T, Score, kHeadWidth>;
      kernel = !backward        ? Kernels::forward
               : call.by_source ? Kernels::template backward<true>
                                : Kernels::template backward<false>;
    }
  });
  return kernel;
}

}  // namespace mpk::inline MPK_TARGET
