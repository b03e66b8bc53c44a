// The ways to fill the N vectors of a tile from an operand's row. `Shuffled` serves any broadcast.
// The others know more at compile time, and so need no branch in the inner loop.
#pragma once

#include "cpu/kernels/cursor.h"

namespace mpk::inline MPK_TARGET {

using WindowOf = Window Span::*;

// N = 0 stands for a part of one vector.
template <int N>
constexpr int kVectorsFor = N > 0 ? N : 1;

// All but `Shuffled` read through a cursor that starts at the tile's first column if they are
// kDense, and else at the start of the row.

// The second operand of a copy.
template <class T, int N>
struct Absent {
  static constexpr bool kDense = false;

  MPK_INLINE Absent(const Span*, WindowOf) {}

  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>&, int64_t) const {}
  MPK_INLINE Register<T> operator()(const T*, int) const { return Register<T>{}; }
};

// One number for the whole row, such as an edge's weight.
template <class T, int N>
struct Scalar {
  static constexpr bool kDense = false;

  MPK_INLINE Scalar(const Span*, WindowOf) {}

  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>& cursor, int64_t edge) const {
    __builtin_prefetch(cursor.later(edge), 0, kFetch == Fetch::near ? 3 : 2);
  }
  MPK_INLINE Register<T> operator()(const T* row, int) const {
    return splat<Register<T>>(widen(*row));
  }
};

// One number for each vector, such as the weights of heads that are whole vectors wide.
template <class T, int N>
struct ByVector {
  static constexpr bool kDense = false;

  MPK_INLINE ByVector(const Span* spans, WindowOf window) {
    MPK_EACH (j, kVectorsFor<N>)
      columns[j] = (spans[j].*window).first + (spans[j].*window).lanes[0];
  }

  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>& cursor, int64_t edge) const {
    cursor.template prefetch<kFetch, 1>(edge,
                                        {columns[0], columns[kVectorsFor<N> - 1] - columns[0] + 1});
  }
  MPK_INLINE Register<T> operator()(const T* row, int j) const {
    return splat<Register<T>>(widen(row[columns[j]]));
  }

  int64_t columns[kVectorsFor<N>];
};

// N whole vectors. The last ends with the row, and overlaps its neighbour if the width is odd,
// so no load needs a mask.
template <class T, int N>
struct Dense {
  static constexpr bool kDense = true;

  MPK_INLINE Dense(const Span* spans, WindowOf) : size(kLanes<T>) {
    if constexpr (N == 0) size = spans[0].count;
    if constexpr (N > 1) size = spans[N - 1].start + spans[N - 1].count - spans[0].start;
  }

  MPK_INLINE int64_t start(int j) const { return j == N - 1 ? size - kLanes<T> : j * kLanes<T>; }

  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>& cursor, int64_t edge) const {
    cursor.template prefetch<kFetch, kLinesOf<T, kVectorsFor<N>>>(edge, {0, size});
  }
  MPK_INLINE Register<T> operator()(const T* row, int j) const {
    return N > 0 ? load(row + start(j)) : load_first(row, size);
  }

  int64_t size;
};

// A dense operand that all edges of a row share, kept in registers.
template <class T, int N>
struct Held : Dense<T, N> {
  using Dense<T, N>::Dense;

  MPK_INLINE void hold(const T* row) {
    MPK_EACH (j, kVectorsFor<N>) vectors[j] = Dense<T, N>::operator()(row, j);
  }
  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>&, int64_t) const {}
  MPK_INLINE Register<T> operator()(const T*, int j) const { return vectors[j]; }

  Register<T> vectors[kVectorsFor<N>];
};

template <class V>
MPK_INLINE IntegersLike<V> lanes_of(const Window& window) {
  return convert<ScalarOf<IntegersLike<V>>>(read<With<V, int>>(window.lanes));
}

// A broadcast operand whose whole row fits one vector, such as a weight for each head.
template <class T, int N>
struct Spread {
  static constexpr bool kDense = false;

  MPK_INLINE Spread(const Span* spans, WindowOf window) : extent((spans->*window).extent) {
    MPK_EACH (j, kVectorsFor<N>) lanes[j] = lanes_of<Register<T>>(spans[j].*window);
    if constexpr (N > 1) {  // The last vector may overlap the one before, as in `Dense`.
      const IntegersLike<Register<T>> last_two[] = {lanes[N - 2], lanes[N - 1]};
      lanes[N - 1] = load(reinterpret_cast<const int*>(last_two) + spans[N - 1].count);
    }
  }

  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>& cursor, int64_t edge) const {
    cursor.template prefetch<kFetch, 1>(edge, {0, extent});
  }
  // Vectors are read in order, so one load serves them all.
  MPK_INLINE Register<T> operator()(const T* row, int j) const {
    if (j == 0) values = load_first(row, extent);
    return shuffle(values, lanes[j]);
  }

  int extent;
  IntegersLike<Register<T>> lanes[kVectorsFor<N>];
  mutable Register<T> values{};
};

// The general reader: for each vector, one load from its window and one shuffle.
template <class T, int N>
struct Shuffled {
  using V = Register<T>;

  MPK_INLINE Shuffled(const Span* spans, WindowOf window) : extent((spans->*window).extent) {
    MPK_EACH (j, N) {
      first[j] = (spans[j].*window).first;
      lanes[j] = lanes_of<V>(spans[j].*window);
      in_order &= (spans[j].*window).in_order;
    }
  }

  MPK_INLINE void fill(const T* row, V (&vectors)[N]) const {
    if (extent == kLanes<T>) [[likely]] {
      MPK_EACH (j, N) vectors[j] = load(row + first[j]);
    } else if (extent == 1) {
      MPK_EACH (j, N) vectors[j] = splat<V>(widen(*row));
      return;
    } else {
      vectors[0] = load_first(row, extent);
      MPK_EACH (j, N) vectors[j] = vectors[0];
    }
    // A shuffle costs less than a branch, where it is one instruction.
    constexpr bool kQuick = kVectorBytes == 64 || (kVectorBytes == 32 && sizeof(Wide<T>) == 4);
    if ((N > 1 || !kQuick) && in_order) return;
    MPK_EACH (j, N) vectors[j] = shuffle(vectors[j], lanes[j]);
  }

  int extent;
  bool in_order = true;
  int64_t first[N];
  IntegersLike<V> lanes[N];
};

}  // namespace mpk::inline MPK_TARGET
