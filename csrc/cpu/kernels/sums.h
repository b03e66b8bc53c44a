// Messages that sum their terms: dot products, and the gradients of broadcast operands.
#pragma once

#include <bit>

#include "cpu/kernels/messages.h"
#include "cpu/kernels/runs.h"

namespace mpk::inline MPK_TARGET {

// One output: the dot product of two dense rows of N vectors.
template <class T, template <class, int> class ReadB, int N>
struct Dot : Specialised<T, Mul, ReadB, N> {
  static constexpr bool kHolds = std::is_same_v<ReadB<T, N>, Held<T, N>>;

  MPK_INLINE explicit Dot(const Pass& pass)
      : Specialised<T, Mul, ReadB, N>(pass, pass.depth),
        overlap(N * kLanes<T> - this->read_a.size) {}

  // Call this before a row's first edge.
  MPK_INLINE void enter(Row row, const RowPrefetch& later) {
    prefetch_later(later, row);
    if constexpr (kHolds) this->read_b.hold(this->b.row(row.node));
  }

  // Vectors whose lanes add up to the totals of K edges.
  template <int K>
  MPK_INLINE void find_terms(const T* const (&a)[K], const T* const (&b)[K],
                             Register<T> (&sums)[K]) const {
    MPK_EACH (i, K) {
      sums[i] = this->vector(a[i], b[i], kVectorsFor<N> - 1);
      if constexpr (N > 1) sums[i] = keep_first(overlap, Register<T>{}, sums[i]);
      MPK_EACH (j, N - 1) sums[i] += this->vector(a[i], b[i], j);
    }
  }

  MPK_INLINE Wide<T> total(const T* a, const T* b) const {
    Register<T> sums[1];
    find_terms({a}, {b}, sums);
    return sum_of_lanes(sums[0]);
  }

  int overlap;  // lanes of the last vector that the one before has too
};

// The same for rows that outgrow the registers, of which a row's edges share the second.
template <class T>
struct WideDot {
  static constexpr bool kHolds = true;

  MPK_INLINE explicit WideDot(const Pass& pass) : a(pass.a), b(pass.b), width(pass.tile.a.count) {}

  MPK_INLINE void enter(Row row, const RowPrefetch& later) const { prefetch_later(later, row); }
  MPK_INLINE void prefetch(int64_t edge) const {
    a.template prefetch<Fetch::far>(edge, {0, width});
  }

  template <int K>
  MPK_INLINE void find_terms(const T* const (&a)[K], const T* const (&b)[K],
                             Register<T> (&sums)[K]) const {
    const auto term = [&](int i, int64_t column)
                          MPK_LAMBDA { return load(a[i] + column) * load(b[0] + column); };
    const int64_t last = width - kLanes<T>;
    MPK_EACH (i, K) sums[i] = keep_first(-width & (kLanes<T> - 1), Register<T>{}, term(i, last));
    for (int64_t column = 0; column < last; column += kLanes<T>) {
      MPK_EACH (i, K) sums[i] += term(i, column);
    }
  }

  Cursor<T> a, b;
  int64_t width;
};

// One output: the dot product of two dense rows of any length.
template <class T>
struct LongDot {
  MPK_INLINE explicit LongDot(const Pass& pass)
      : last(pass.depth[pass.num_depth - 1].start), tail(pass.depth[pass.num_depth - 1].count) {}

  MPK_INLINE Wide<T> total(const T* a, const T* b) const {
    Register<T> sums = load_first(a + last, tail) * load_first(b + last, tail);
#pragma GCC unroll 4
    for (int64_t i = 0; i < last; i += kLanes<T>) sums += load(a + i) * load(b + i);
    return sum_of_lanes(sums);
  }

  int64_t last;
  int tail;
};

// One output: the sum of all terms in the layout's depth, under any broadcast.
template <class T, class Op>
struct AnySum {
  MPK_INLINE explicit AnySum(const Pass& pass) : depth(pass.depth), end(depth + pass.num_depth) {}

  MPK_INLINE Wide<T> total(const T* a, const T* b) const {
    Register<T> sums = {}, terms[1];
    for (const Span* span = depth; span < end; ++span) {
      Terms<T, List<Op>, 1>(span, kOperatorNumber<Op>).compute(a, b, terms);
      sums += keep_first(span->count, terms[0]);
    }
    return sum_of_lanes(sums);
  }

  const Span *depth, *end;
};

// One vector of outputs, each the total of its own `Head`, such as the heads of a dot product.
template <class T, class Head>
struct SumsWithinVectors : BySpans<T, 1> {
  MPK_INLINE explicit SumsWithinVectors(const Pass& pass)
      : BySpans<T, 1>(pass), head(pass), shifts(pass.shifts + pass.tile.out.first) {}

  MPK_INLINE void compute(const T* a, const T* b, Register<T> (&totals)[1]) const {
    totals[0] = Register<T>{};
    for (int lane = 0; lane < this->tile.out.count; ++lane) {
      const Wide<T> total = head.total(a + shifts[lane].a, b + shifts[lane].b);
      totals[0] = keep_first(lane, totals[0], splat<Register<T>>(total));
    }
  }

  Head head;
  const Shift* shifts;
};

// One vector of outputs that sum over outer dimensions.
template <class T, class Op>
struct SumsAcrossVectors : General<T, List<Op>, 1> {
  MPK_INLINE explicit SumsAcrossVectors(const Pass& pass)
      : General<T, List<Op>, 1>(pass), shifts(pass.shifts), end(shifts + pass.num_shifts) {}

  MPK_INLINE void compute(const T* a, const T* b, Register<T> (&sums)[1]) const {
    Register<T> terms[1];
    sums[0] = Register<T>{};
    for (const Shift* shift = shifts; shift < end; ++shift) {
      General<T, List<Op>, 1>::compute(a + shift->a, b + shift->b, terms);
      sums[0] += terms[0];
    }
  }

  const Shift *shifts, *end;
};

// The next two take dense rows of whole vectors, cut into groups of lanes that divide a vector.

// One vector of dot products of such groups, of four lanes or more, as in [8, 4] -> [8, 1].
template <class T>
struct DotsOfGroups : BySpans<T, 1> {
  MPK_INLINE explicit DotsOfGroups(const Pass& pass)
      : BySpans<T, 1>(pass), group(pass.depth[0].count) {}

  MPK_INLINE void compute(const T* a, const T* b, Register<T> (&totals)[1]) const {
    const auto lanes = lane_numbers<Register<T>>();
    const int64_t first = this->tile.out.first * group, size = this->tile.out.count * group;
    const auto term = lanes * group;  // the first that each output lane sums
    const auto source =
        (term & (kLanes<T> - 1)) + (term >> std::countr_zero(unsigned(kLanes<T>)) & 3);
    totals[0] = Register<T>{};
    for (int i = 0; i < size; i += 4 * kLanes<T>) {
      // Lane 4 * n + j gets the sum of the n-th four products in vector j.
      Register<T> sums = join_runs<4>([&](int j) MPK_LAMBDA {
        const int64_t at = i + j * kLanes<T>;
        return at < size ? load(a + first + at) * load(b + first + at) : Register<T>{};
      });
      MPK_UNROLL
      for (int distance = 4; distance < kLanesOf<Register<T>>; distance *= 2) {
        if (distance < group) sums += shuffle(sums, lanes ^ distance);
      }
      totals[0] = term >= i ? shuffle(sums, source) : totals[0];
    }
  }

  int group;
};

// The products of all such groups, added lane by lane, as in [8, 4] -> [4].
template <class T>
struct DotsAcrossGroups : BySpans<T, 1> {
  using BySpans<T, 1>::BySpans, BySpans<T, 1>::tile;

  MPK_INLINE void compute(const T* a, const T* b, Register<T> (&totals)[1]) const {
    Register<T> sums = {};
    for (int64_t i = 0; i < tile.a.count; i += kLanes<T>) sums += load(a + i) * load(b + i);
    totals[0] = fold_lanes(sums, tile.out.count, kPlus);
  }
};

}  // namespace mpk::inline MPK_TARGET
