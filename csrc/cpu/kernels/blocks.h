// The two loops of attention that read whole rows: one sums each head's columns, as an SDDMM does,
// and the other sums a block's edges, as an SpMM does.
#pragma once

#include "core/attention.h"
#include "cpu/kernels/head_lanes.h"

namespace mpk::inline MPK_TARGET {

// Some columns of a group of heads, such as its keys or its values.
template <class S>
struct Part {
  const S* own;         // in the row's own packed row
  int64_t first, size;  // in a neighbour's
  S* sums;
  const S* vector = nullptr;
  S slope = 0;
};

// A block's packed rows. An empty slot has the row of zeros, which adds nothing to a sum.
template <class S, int kHeads>
struct Block {
  using V = Register<S>;
  using Lanes = HeadLanes<S, kHeads>;
  using Numbers = typename Lanes::Numbers;
  static constexpr int kLine = kCacheLine / sizeof(S);

  MPK_INLINE Block(const S* packed, int64_t row_size, const int32_t* neighbours, int ahead) {
    MPK_EACH (i, kBlockEdges) {
      rows[i] = packed + neighbours[i] * row_size;
      later[i] = packed + neighbours[i + ahead] * row_size;
    }
  }

  // For each edge and head, the sum of the score's terms.
  //
  // Every pass must get the same bits. If they differed, a large score could come out far above the
  // row max that the forward pass saved.
  template <class Score>
  MPK_INLINE void find_scores(const Part<S>& part, Numbers& scores) const {
    V sums[kBlockEdges] = {};
    for_each_vector<true>(part, [&](int64_t column) MPK_LAMBDA {
      const V own = load(part.own - part.first + column);
      MPK_EACH (i, kBlockEdges) {
        const V other = load(rows[i] + column);
        if constexpr (Score::kHasVector) {
          const V term = Score::term(own, other, splat<V>(part.slope));
          sums[i] = strict_fma(term, load(part.vector - part.first + column), sums[i]);
        } else {
          sums[i] = strict_fma(own, other, sums[i]);
        }
      }
    });
    Lanes::sum_columns(sums, scores);
  }

  // Multiplies the sums by `kept`, and adds the edges' weights times the score's derivative. For a
  // dot product that is the neighbour's row itself, so this also sums the values.
  template <class Score, bool kPrefetches = false>
  MPK_INLINE void add_to_sums(const Part<S>& part, const Numbers& weights,
                              V kept = splat<V>(1)) const {
    V weight[kBlockEdges];
    MPK_EACH (i, kBlockEdges) weight[i] = Lanes::spread(weights, i);
    for_each_vector<kPrefetches>(part, [&](int64_t column) MPK_LAMBDA {
      const V own = Score::kHasVector ? load(part.own - part.first + column) : V{};
      S* const sums = part.sums - part.first + column;
      V sum = load(sums) * kept;
      MPK_EACH (i, kBlockEdges) {
        sum += weight[i] * Score::derivative(own, load(rows[i] + column), splat<V>(part.slope));
      }
      store(sums, sum);
    });
  }

  MPK_INLINE void prefetch(int64_t column) const {
    MPK_EACH (i, kBlockEdges) __builtin_prefetch(later[i] + column);
  }

  // A later block's lines are prefetched as this one's are first read. A burst of prefetches would
  // stall the arithmetic.
  template <bool kPrefetches, class Visit>
  MPK_INLINE void for_each_vector(const Part<S>& part, Visit visit) const {
    int64_t column = part.first;
    const int64_t end = column + part.size;
    for (; column + kLine <= end; column += kLine) {
      if (kPrefetches) prefetch(column);
      MPK_EACH (j, kLine / kLanes<S>) visit(column + j * kLanes<S>);
    }
    if (kPrefetches && column < end) prefetch(column);
    for (int j = 1; j < kLine / kLanes<S> && column < end; ++j, column += kLanes<S>) visit(column);
  }

  const S *rows[kBlockEdges], *later[kBlockEdges];
};

}  // namespace mpk::inline MPK_TARGET
