// A message turns one edge's operand rows into the vectors of a tile. The edgewise kernel stores
// those vectors and the aggregate kernel reduces them, so every message fuses with every reducer.
#pragma once

#include "cpu/kernels/readers.h"

namespace mpk::inline MPK_TARGET {

// N vectors of op(a, b).
template <class T, class Op, template <class, int> class ReadA, template <class, int> class ReadB,
          int N>
struct Elementwise {
  using Stored = T;
  static constexpr int kVectors = N;

  Elementwise(const Contraction&, const Tile& tile) : Elementwise(tile.columns, tile) {}
  Elementwise(const Span* spans, const Tile& tile)
      : read_a(spans, &Span::a, tile.a),
        read_b(spans, &Span::b, tile.b),
        spans(spans),
        first(spans[0].start),
        tail(spans[N - 1].count) {}

  MPK_INLINE Register<T> operator()(const T* a, const T* b, int64_t j) const {
    return Op::apply(read_a(a, j), read_b(b, j));
  }

  MPK_INLINE void prefetch_a(const T* row) const { read_a.prefetch(row); }
  MPK_INLINE void prefetch_b(const T* row) const { read_b.prefetch(row); }

  // Where vector j lies in an output row.
  MPK_INLINE int64_t start(int j) const {
    return kInOrder ? first + j * kLanes<T> : spans[j].start;
  }
  MPK_INLINE int count(int j) const {
    return j == N - 1 ? tail : kInOrder ? kLanes<T> : spans[j].count;
  }

  static constexpr bool kInOrder = ReadA<T, N>::kInOrder;
  ReadA<T, N> read_a;
  ReadB<T, N> read_b;
  const Span* spans;
  int64_t first;
  int tail;
};

template <class T, class Op, int N>
using AnyBroadcast =
    std::conditional_t<std::is_same_v<Op, Copy>, Elementwise<T, Op, Shuffled, Absent, N>,
                       Elementwise<T, Op, Shuffled, Shuffled, N>>;

// One output: the dot product of two dense rows of N vectors.
template <class T, int N>
struct Dot : Elementwise<T, Mul, Dense, Dense, N> {
  using Products = Elementwise<T, Mul, Dense, Dense, N>;
  static constexpr int kVectors = 1;

  Dot(const Contraction& call, const Tile& tile) : Products(call.depth, tile) {}

  MPK_INLINE Wide<T> total(const T* a, const T* b) const {
    Register<T> sums = Products::operator()(a, b, 0);
    MPK_UNROLL
    for (int j = 1; j < N; ++j) sums += Products::operator()(a, b, j);
    return sum_of_lanes(sums);
  }

  MPK_INLINE Register<T> operator()(const T* a, const T* b, int) const {
    return splat<Register<T>>(total(a, b));
  }
  MPK_INLINE int64_t start(int) const { return 0; }
  MPK_INLINE int count(int) const { return 1; }
};

// One output: the sum of all terms in the layout's depth, under any broadcast.
template <class T, class Op>
struct AnySum {
  AnySum(const Contraction& call, const Tile& tile)
      : terms(call.depth, tile), num_depth(call.num_depth) {}

  MPK_INLINE Wide<T> total(const T* a, const T* b) const {
    Register<T> sums = {};
    for (int64_t j = 0; j < num_depth; ++j)
      sums += keep_first(terms.spans[j].count, terms(a, b, j));
    return sum_of_lanes(sums);
  }

  AnyBroadcast<T, Op, 1> terms;
  int64_t num_depth;
};

// One vector of outputs, each the total of its own `Head`, such as the heads of a dot product.
template <class T, class Op, class Head>
struct SumsWithinVectors : AnyBroadcast<T, Op, 1> {
  SumsWithinVectors(const Contraction& call, const Tile& tile)
      : AnyBroadcast<T, Op, 1>(call, tile), head(call, tile), shifts(call.shifts + this->first) {}

  MPK_INLINE Register<T> operator()(const T* a, const T* b, int) const {
    using V = Register<T>;
    V totals = {};
    for (int lane = 0; lane < this->tail; ++lane) {
      totals =
          keep_first(lane, totals, splat<V>(head.total(a + shifts[lane].a, b + shifts[lane].b)));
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

  SumsAcrossVectors(const Contraction& call, const Tile& tile)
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

// Asks for the rows that a later edge will gather. Rows that come in order need no help.
template <class Message, class T>
MPK_INLINE void prefetch_edge(const Message& message, const Rows<T>& a, const Rows<T>& b,
                              int64_t k) {
  if (a.index) message.prefetch_a(a.at(0, k));
  if (b.index) message.prefetch_b(b.at(0, k));
}

}  // namespace mpk::inline MPK_TARGET
