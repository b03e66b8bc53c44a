// A message turns one edge's operand rows into the vectors of a tile. The edgewise kernel stores
// those vectors and the aggregate kernel reduces them, so any message can fuse with any reducer.
//
// Each has cursors `a` and `b`, `prefetch(edge)` for the rows of a later edge, `compute(a's row,
// b's row, vectors)`, and `write`, which takes an output row from the tile's first column on.
#pragma once

#include "cpu/kernels/readers.h"

namespace mpk::inline MPK_TARGET {

// The specialised message: N vectors of op(a, b), where a is dense.
template <class T, class Op, template <class, int> class ReadB, int N>
struct Specialised {
  using Stored = T;
  static constexpr int kVectors = kVectorsFor<N>;
  static constexpr bool kDense = true;

  MPK_INLINE explicit Specialised(const Pass& pass) : Specialised(pass, pass.tile.spans) {}
  MPK_INLINE Specialised(const Pass& pass, const Span* spans)
      : a(pass.a, spans->start),
        b(pass.b, ReadB<T, N>::kDense ? spans->start : 0),
        read_a(spans, &Span::a),
        read_b(spans, &Span::b),
        far(a.far | b.far) {}

  MPK_INLINE void prefetch(int64_t edge) const {
    if (far) [[unlikely]] {  // Beside a wait for main memory, the jump costs nothing.
      read_a.template prefetch<Fetch::far>(a, edge);
      read_b.template prefetch<Fetch::far>(b, edge);
    } else {
      read_a.template prefetch<Fetch::near>(a, edge);
      read_b.template prefetch<Fetch::near>(b, edge);
    }
  }

  MPK_INLINE Register<T> vector(const T* a_row, const T* b_row, int j) const {
    return Op::apply(read_a(a_row, j), read_b(b_row, j));
  }
  MPK_INLINE void compute(const T* a_row, const T* b_row, Register<T> (&vectors)[kVectors]) const {
    MPK_EACH (j, kVectors) vectors[j] = vector(a_row, b_row, j);
  }

  // Writes a tile's vectors into a row. If that `streams`, they are whole and aligned.
  template <class Out, class V>
  MPK_INLINE void write(Out* row, const V (&vectors)[kVectors], bool streams) const {
    if constexpr (N == 0) {
      store_first(row, vectors[0], read_a.size);
    } else {
      Packed<Out> packed[N];
      MPK_EACH (j, N) packed[j] = pack<Out>(vectors[j]);
      auto* to = reinterpret_cast<ScalarOf<Packed<Out>>*>(row);
      if (streams) {
        MPK_EACH (j, N) stream(to + j * kLanes<T>, packed[j]);
      } else {
        MPK_EACH (j, N) store(to + read_a.start(j), packed[j]);
      }
    }
  }

  Cursor<T> a, b;
  Dense<T, N> read_a;
  ReadB<T, N> read_b;
  bool far;
};

// What the other messages share: N vectors that lie wherever the tile's spans say.
template <class T, int N>
struct BySpans {
  using Stored = T;
  static constexpr int kVectors = N;
  static constexpr bool kDense = false;

  MPK_INLINE explicit BySpans(const Pass& pass) : a(pass.a), b(pass.b), tile(pass.tile) {
    MPK_EACH (j, N) starts[j] = j ? tile.spans[j].start - tile.out.first : 0;
  }

  // These loops are long enough that rows in a cache need no prefetch.
  MPK_INLINE void prefetch(int64_t edge) const {
    if (far) [[unlikely]] {
      if (a.far) a.template prefetch<Fetch::far>(edge, tile.a);
      if (b.far) b.template prefetch<Fetch::far>(edge, tile.b);
    }
  }

  template <class Out, class V>
  MPK_INLINE void write(Out* row, const V (&vectors)[N], bool) const {
    MPK_EACH (j, N - 1) store(row + starts[j], vectors[j]);
    store_first(row + starts[N - 1], vectors[N - 1], tile.last_lanes);
  }

  Cursor<T> a, b;
  Tile tile;
  bool far = a.far | b.far;
  int64_t starts[N];
};

// N vectors of op(a, b), under any broadcast. The operator is one of `Ops`, chosen by a branch for
// each edge, which is always predicted and saves building a kernel for each of them.
template <class T, class Ops, int N>
struct Terms {
  using V = Register<T>;

  MPK_INLINE Terms(const Span* spans, int op)
      : read_a(spans, &Span::a), read_b(spans, &Span::b), op(op) {}

  MPK_INLINE void compute(const T* a_row, const T* b_row, V (&vectors)[N]) const {
    read_a.fill(a_row, vectors);
    if constexpr (!std::is_same_v<Ops, List<Copy>>) {
      V rhs[N];
      read_b.fill(b_row, rhs);
      apply(Ops{}, vectors, rhs);
    }
  }

  template <class Op, class... Others>
  MPK_INLINE void apply(List<Op, Others...>, V (&lhs)[N], const V (&rhs)[N]) const {
    if constexpr (DefinedOn<Op, T>) {
      if (sizeof...(Others) == 0 || op == kOperatorNumber<Op>) {
        MPK_EACH (j, N) lhs[j] = Op::apply(lhs[j], rhs[j]);
        return;
      }
    }
    if constexpr (sizeof...(Others) > 0) apply(List<Others...>{}, lhs, rhs);
  }

  Shuffled<T, N> read_a, read_b;
  int op;
};

// The general message.
template <class T, class Ops, int N>
struct General : BySpans<T, N>, Terms<T, Ops, N> {
  MPK_INLINE explicit General(const Pass& pass)
      : BySpans<T, N>(pass), Terms<T, Ops, N>(pass.tile.spans, pass.op) {}
};

}  // namespace mpk::inline MPK_TARGET
