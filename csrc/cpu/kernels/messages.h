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
  static constexpr int kVectors = kVectorsFor<N>;
  static constexpr bool kInOrder = ReadA<T, N>::kInOrder, kOneOutput = false;

  MPK_INLINE Elementwise(const Contraction&, const Tile& tile) : Elementwise(tile.columns, tile) {}
  MPK_INLINE Elementwise(const Span* spans, const Tile& tile)
      : read_a(spans, &Span::a, tile.a), read_b(spans, &Span::b, tile.b), spans(spans) {}

  MPK_INLINE Register<T> operator()(const T* a, const T* b, int64_t j) const {
    return Op::apply(read_a(a, j), read_b(b, j));
  }

  // Where vector j lies in an output row.
  MPK_INLINE int64_t start(int j) const {
    if constexpr (kInOrder) return read_a.start(j);
    return spans[j].start;
  }
  MPK_INLINE int count(int j) const {
    if constexpr (kInOrder) return N > 0 ? kLanes<T> : read_a.size;
    return spans[j].count;
  }

  ReadA<T, N> read_a;
  ReadB<T, N> read_b;
  const Span* spans;
};

template <class T, class Op, int N>
using AnyBroadcast =
    std::conditional_t<std::is_same_v<Op, Copy>, Elementwise<T, Op, Shuffled, Absent, N>,
                       Elementwise<T, Op, Shuffled, Shuffled, N>>;

// A message at work on one task.
template <class Message>
struct Sender : Message {
  using T = typename Message::Stored;

  MPK_INLINE Sender(const Contraction& call, const Tile& tile, const Task& task)
      : Message(call, tile),
        a(call.a, call.order, task),
        b(call.b, call.order, task),
        far(a.far() || b.far()),
        own(row_prefetcher<T>(a.by_row() ? call.a : call.b, a.by_row() ? tile.a : tile.b)) {}

  // Calls receive(edge, the vectors of its message, whether it is the second of a pair) for each of
  // a row's edges.
  template <bool kInPairs = false, class Receive>
  MPK_INLINE void send(Row row, int64_t begin, int64_t end, Receive receive) {
    if (begin == end) return;
    own.fetch(row);
    this->read_b.enter_row(b, row);
    const auto loop = [&]<Fetch kFetch>() __attribute__((always_inline)) {
      const auto step = [&](int64_t edge, bool second) __attribute__((always_inline)) {
        this->read_a.template prefetch<kFetch>(a, edge);
        this->read_b.template prefetch<kFetch>(b, edge);
        const T *a_row = a.at(row, edge), *b_row = b.at(row, edge);
        Register<T> vectors[Message::kVectors];
        MPK_UNROLL
        for (int j = 0; j < Message::kVectors; ++j) vectors[j] = (*this)(a_row, b_row, j);
        receive(edge, vectors, second);
      };
      int64_t edge = begin;
      do {
        step(edge++, false);
        if (kInPairs && edge < end) step(edge++, true);
      } while (edge < end);
    };
    // Only the leanest loops are short enough for needless prefetches to show.
    if constexpr (decltype(this->read_a)::kLean) {
      if (!far) return loop.template operator()<Fetch::near>();
    }
    loop.template operator()<Fetch::far>();
  }

  Cursor<T> a, b;
  bool far;
  RowPrefetcher own;  // the operand that a row's edges share, if any
};

// Writes vector(j) for each vector of a message's tile into a row. Only the dense messages
// stream, since only their vectors are sure to be whole and aligned when the row is.
template <class Message, class T, class VectorAt>
MPK_INLINE void store_tile(const Message& message, T* row, bool streams, VectorAt vector) {
  if (Message::kInOrder && streams) {
    MPK_UNROLL
    for (int j = 0; j < Message::kVectors; ++j) stream(row + message.start(j), vector(j));
  } else {
    MPK_UNROLL
    for (int j = 0; j < Message::kVectors; ++j) {
      store_first(row + message.start(j), vector(j), message.count(j));
    }
  }
}

}  // namespace mpk::inline MPK_TARGET
