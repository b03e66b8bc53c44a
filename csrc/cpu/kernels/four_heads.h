// Attention on four heads at a time, for the usual widths, with a node's rows and sums in
// registers.
//
// The general kernel's stages go through memory. Here a vector of scores, which covers a few edges
// of one row, is used up as soon as it is made, and the next rows load meanwhile.
#pragma once

#include "cpu/kernels/attention_task.h"
#include "cpu/kernels/runs.h"

#define MPK_LAMBDA __attribute__((always_inline))
#define MPK_EACH(i, count) MPK_UNROLL for (int i = 0; i < (count); ++i)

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
    constexpr int kRun = std::min(kHeadWidth, kWidth), kDepth = kHeadWidth / kRun;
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

  [[gnu::flatten]] static void forward(const AttentionPass& call, const Task& task,
                                       const TaskIds& ids, int64_t first_head, float* scores) {
    const Rows<T> q(call.q, first_head * kScoreWidth, ids.rows),
        k(call.k, first_head * kScoreWidth, ids.neighbours),
        v(call.v, first_head * kHeadWidth, ids.neighbours);
    const DropoutFactors<V> dropout_factors(call, 4, first_head);
    const RowPrefetcher own_rows[] = {
        row_prefetcher<T>(call.q, {first_head * kScoreWidth, 4 * kScoreWidth}),
        row_prefetcher<T>(call.values.out, {first_head * kHeadWidth, 4 * kHeadWidth})};
    const auto larger = [](V x, V y) { return x > y ? x : y; };

    for_each_row(call.order, task, [&](Row row, int64_t begin, int64_t end) MPK_LAMBDA {
      for (const RowPrefetcher& rows : own_rows) rows.fetch(row);
      const Scorer scorer(call, q.row(row), first_head);
      SoftmaxState<V> state;
      const V masked = state.row_max;
      for (int64_t edge = begin; edge < end; edge += kEdges) {
        MPK_EACH (i, kEdges) k.template prefetch<kScoreVectors>(edge + i);
        const V score = keep_first(4 * (end - edge), scorer(Batch<T>(k, edge, end)), masked);
        store(scores + 4 * (edge - begin), score);
        state.row_max = larger(score, state.row_max);
      }
      state.row_max = fold_lanes(state.row_max, 4, larger);

      V sums[kVectors] = {};
      for (int64_t edge = begin; edge < end; edge += kEdges) {
        MPK_EACH (i, kEdges) v.template prefetch<kVectors>(edge + i);
        V weights = state.weight(load(scores + 4 * (edge - begin)));
        state.sum_exp += weights;
        if (call.threshold) weights *= dropout_factors(ids.edges + edge);
        add_weighted(sums, weights, Batch<T>(v, edge, end));
      }
      state.sum_exp = fold_lanes(state.sum_exp, 4, [](V x, V y) { return x + y; });

      save_state(call, task, row, first_head, 4, state);
      const V inverse_sum = state.normalize(splat<V>(1));
      save_sums<T>(call.values, task, row, [&](auto* out) MPK_LAMBDA {
        out += first_head * kHeadWidth;
        MPK_EACH (j, kVectors) store(out + j * kWidth, sums[j] * spread(inverse_sum, 0, j));
      });
    });
  }

  template <bool kBySource>
  [[gnu::flatten]] static void backward(const AttentionPass& call, const Task& task,
                                        const TaskIds& ids, int64_t first_head,
                                        float* vector_gradient) {
    const int64_t score_column = first_head * kScoreWidth, column = first_head * kHeadWidth;
    const Rows<T> own(kBySource ? call.k : call.q, score_column, ids.rows),
        other(kBySource ? call.q : call.k, score_column, ids.neighbours),
        own_flow(kBySource ? call.v : call.gradient, column, ids.rows),
        other_flow(kBySource ? call.gradient : call.v, column, ids.neighbours);
    const Rows<float> statistics(call.statistics, first_head, ids.neighbours);
    const DropoutFactors<V> dropout_factors(call, 4, first_head);
    const int64_t heads = call.heads;
    const Columns scores{score_column, 4 * kScoreWidth}, values{column, 4 * kHeadWidth};
    const RowPrefetcher own_rows[] = {
        row_prefetcher<T>(kBySource ? call.k : call.q, scores),
        row_prefetcher<T>(kBySource ? call.v : call.gradient, values),
        row_prefetcher<T>(call.own_gradient.out, scores),
        kBySource ? row_prefetcher<T>(call.values.out, values)
                  : row_prefetcher<float>(call.statistics, {first_head, 2 * heads + 4})};

    for_each_row(call.order, task, [&](Row row, int64_t begin, int64_t end) MPK_LAMBDA {
      for (const RowPrefetcher& rows : own_rows) rows.fetch(row);
      const Scorer scorer(call, own.row(row), first_head);
      V flow[kVectors], own_sums[kScoreVectors] = {}, value_sums[kVectors] = {};
      MPK_EACH (j, kVectors) flow[j] = load(own_flow.row(row) + j * kWidth);
      V stats[3];  // the backward statistics: see AttentionPass
      if (!kBySource)
        MPK_EACH (n, 3) stats[n] = in_every_four(statistics.row(row) + n * heads);

      for (int64_t edge = begin; edge < end; edge += kEdges) {
        MPK_EACH (i, kEdges) {
          other.template prefetch<kScoreVectors>(edge + i);
          other_flow.template prefetch<kVectors>(edge + i);
          if (kBySource) __builtin_prefetch(statistics[edge + i + kEdgesAhead], 0, 2);
          if (kBySource)
            __builtin_prefetch(statistics[edge + i + kEdgesAhead] + 2 * heads + 3, 0, 2);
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
          const V factors = dropout_factors(ids.edges + edge);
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

      if (kBySource && call.values.out.data) {
        save_sums<T>(call.values, task, row, [&](auto* out) MPK_LAMBDA {
          MPK_EACH (j, kVectors) store(out + column + j * kWidth, value_sums[j]);
        });
      }
      if (!call.own_gradient.out.data) return;
      MPK_EACH (j, kScoreVectors) {
        own_sums[j] *= scorer.scale;
        if (Score::kHasVector && begin < end) {
          float* sum = vector_gradient + column + j * kWidth;
          store(sum, load(sum) + own_sums[j] * scorer.own[j]);
          own_sums[j] *= load(scorer.vector + j * kWidth);
        }
      }
      save_sums<T>(call.own_gradient, task, row, [&](auto* out) MPK_LAMBDA {
        if constexpr (kOneTerm) {
          store_first(out + first_head, fold_lanes(own_sums[0], 4, [](V x, V y) { return x + y; }),
                      4);
        } else {
          MPK_EACH (j, kVectors) store(out + column + j * kWidth, own_sums[j]);
        }
      });
    });
  }

  // Four numbers from each row, side by side.
  template <class F>
  static MPK_INLINE V load_fours(const F* const (&rows)[kEdges], int64_t column = 0) {
    if constexpr (HalfPrecision<F>) {
      Vector<uint64_t, kEdges> fours;
      MPK_EACH (i, kEdges) fours[i] = read<uint64_t>(rows[i] + column);
      return unpack<F>((Packed<F>)fours);
    } else {
      const auto two = [&](int i) {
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

// Calls visit<FourHeads>() if one of them fits the call, which is the same for all of its passes.
template <class T, class Score, class Visit>
bool with_four_heads(const Attention& call, Visit visit) {
  const int64_t width = call.value_width;
  constexpr int kWidest = 2 * kLanes<float>;  // Wider rows would not fit the registers.
  if (call.heads % 4 || width < 4 || width > kWidest || !std::has_single_bit(uint64_t(width)) ||
      call.score_width != (std::is_same_v<Score, GatScore> ? 1 : width) || call.bias.rows.data ||
      call.weight.rows.data) {
    return false;
  }
  with_power_of_two<kWidest>(width, [&]<int kHeadWidth>() {
    if constexpr (kHeadWidth >= 4) visit.template operator()<FourHeads<T, Score, kHeadWidth>>();
  });
  return true;
}

}  // namespace mpk::inline MPK_TARGET
