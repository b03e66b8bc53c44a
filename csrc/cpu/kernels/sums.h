// Messages that sum their terms: dot products, and the gradients of broadcast operands.
#pragma once

#include <bit>

#include "cpu/kernels/messages.h"
#include "cpu/kernels/runs.h"

namespace mpk::inline MPK_TARGET {

// One output: the dot product of two dense rows of N vectors.
template <class T, template <class, int> class ReadB, int N>
struct Dot : Elementwise<T, Mul, Dense, ReadB, N> {
  using Products = Elementwise<T, Mul, Dense, ReadB, N>;
  static constexpr int kVectors = 1;
  static constexpr bool kInOrder = false, kOneOutput = true;

  MPK_INLINE Dot(const Contraction& call, const Tile& tile)
      : Products(call.depth, tile), overlap(N * kLanes<T> - this->read_a.size) {}

  MPK_INLINE Wide<T> total(const T* a, const T* b) const {
    Register<T> sums = Products::operator()(a, b, Products::kVectors - 1);
    if constexpr (N > 1) sums = keep_first(overlap, Register<T>{}, sums);
    MPK_UNROLL
    for (int j = 0; j < N - 1; ++j) sums += Products::operator()(a, b, j);
    return sum_of_lanes(sums);
  }

  MPK_INLINE Register<T> operator()(const T* a, const T* b, int) const {
    return splat<Register<T>>(total(a, b));
  }
  MPK_INLINE int64_t start(int) const { return 0; }
  MPK_INLINE int count(int) const { return 1; }

  int overlap;  // lanes of the last vector that the one before has too
};

// One output: the dot product of two dense rows of any length.
template <class T>
struct LongDot {
  MPK_INLINE LongDot(const Contraction& call, const Tile&)
      : last(call.depth[call.num_depth - 1].start), tail(call.depth[call.num_depth - 1].count) {}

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
  MPK_INLINE AnySum(const Contraction& call, const Tile& tile)
      : tile(tile), depth(call.depth), end(depth + call.num_depth) {}

  MPK_INLINE Wide<T> total(const T* a, const T* b) const {
    Register<T> sums = {};
    for (const Span* span = depth; span < end; ++span) {
      sums += keep_first(span->count, AnyBroadcast<T, Op, 1>(span, tile)(a, b, 0));
    }
    return sum_of_lanes(sums);
  }

  const Tile& tile;
  const Span *depth, *end;
};

// One vector of outputs, each the total of its own `Head`, such as the heads of a dot product.
template <class T, class Op, class Head>
struct SumsWithinVectors : AnyBroadcast<T, Op, 1> {
  MPK_INLINE SumsWithinVectors(const Contraction& call, const Tile& tile)
      : AnyBroadcast<T, Op, 1>(call, tile),
        head(call, tile),
        shifts(call.shifts + this->start(0)) {}

  MPK_INLINE Register<T> operator()(const T* a, const T* b, int) const {
    Register<T> totals = {};
    for (int lane = 0; lane < this->count(0); ++lane) {
      const Wide<T> total = head.total(a + shifts[lane].a, b + shifts[lane].b);
      totals = keep_first(lane, totals, splat<Register<T>>(total));
    }
    return totals;
  }

  Head head;
  const Shift* shifts;
};

// One vector of outputs that sum over outer dimensions.
template <class T, class Op>
struct SumsAcrossVectors : AnyBroadcast<T, Op, 1> {
  using Terms = AnyBroadcast<T, Op, 1>;

  MPK_INLINE SumsAcrossVectors(const Contraction& call, const Tile& tile)
      : Terms(call, tile), shifts(call.shifts), end(shifts + call.num_shifts) {}

  MPK_INLINE Register<T> operator()(const T* a, const T* b, int) const {
    Register<T> sums = {};
    for (const Shift* shift = shifts; shift < end; ++shift) {
      sums += Terms::operator()(a + shift->a, b + shift->b, 0);
    }
    return sums;
  }

  const Shift *shifts, *end;
};

// The next two take dense rows of whole vectors, cut into groups of lanes that divide a vector.

// One vector of dot products of such groups, of four lanes or more, as in [8, 4] -> [8, 1].
template <class T>
struct DotsOfGroups : AnyBroadcast<T, Mul, 1> {
  MPK_INLINE DotsOfGroups(const Contraction& call, const Tile& tile)
      : AnyBroadcast<T, Mul, 1>(call, tile), group(call.depth[0].count) {}

  MPK_INLINE Register<T> operator()(const T* a, const T* b, int) const {
    const auto lanes = lane_numbers<Register<T>>();
    const int64_t first = this->start(0) * group, size = this->count(0) * group;
    const auto term = lanes * group;  // the first that each output lane sums
    const auto source =
        (term & (kLanes<T> - 1)) + (term >> std::countr_zero(unsigned(kLanes<T>)) & 3);
    Register<T> totals = {};
    for (int i = 0; i < size; i += 4 * kLanes<T>) {
      // Lane 4 * n + j gets the sum of the n-th four products in vector j.
      Register<T> sums = join_runs<4>([&](int j) {
        const int64_t at = i + j * kLanes<T>;
        return at < size ? load(a + first + at) * load(b + first + at) : Register<T>{};
      });
      MPK_UNROLL
      for (int distance = 4; distance < kLanesOf<Register<T>>; distance *= 2) {
        if (distance < group) sums += shuffle(sums, lanes ^ distance);
      }
      totals = term >= i ? shuffle(sums, source) : totals;
    }
    return totals;
  }

  int group;
};

// The products of all such groups, added lane by lane, as in [8, 4] -> [4].
template <class T>
struct DotsAcrossGroups : AnyBroadcast<T, Mul, 1> {
  MPK_INLINE DotsAcrossGroups(const Contraction& call, const Tile& tile)
      : AnyBroadcast<T, Mul, 1>(call, tile), group(call.width), size(tile.a.count) {}

  MPK_INLINE Register<T> operator()(const T* a, const T* b, int) const {
    Register<T> sums = {};
    for (int64_t i = 0; i < size; i += kLanes<T>) sums += load(a + i) * load(b + i);
    return fold_lanes(sums, group, [](auto x, auto y) { return x + y; });
  }

  int group;
  int64_t size;
};

}  // namespace mpk::inline MPK_TARGET
