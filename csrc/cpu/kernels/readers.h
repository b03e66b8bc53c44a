// The ways to fill vector j of a run of N spans from an operand's row. `Shuffled` serves any
// broadcast. The others say more at compile time, and so need no table in the inner loop.
#pragma once

#include "cpu/kernels/cursor.h"

namespace mpk::inline MPK_TARGET {

using WindowOf = Window Span::*;

template <int N>
constexpr int kVectorsFor = N > 0 ? N : 1;

// The second operand of a copy, and what the other readers do unless they say otherwise.
template <class T, int N>
struct Absent {
  static constexpr bool kInOrder = false, kLean = true;

  MPK_INLINE Absent(const Span*, WindowOf, Columns) {}
  MPK_INLINE void enter_row(const Cursor<T>&, int64_t) {}
  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>&, int64_t) const {}
  MPK_INLINE Register<T> operator()(const T*, int64_t) const { return Register<T>{}; }
};

template <class T, int N>
struct Scalar : Absent<T, N> {
  using Absent<T, N>::Absent;

  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>& cursor, int64_t edge) const {
    cursor.template prefetch<kFetch>(edge, 0, 1);
  }
  MPK_INLINE Register<T> operator()(const T* row, int64_t) const {
    return splat<Register<T>>(widen(*row));
  }
};

// N whole vectors. The last ends with the row, and overlaps its neighbour if the width is odd,
// so no load needs a mask. With N = 0, a part of one vector.
template <class T, int N>
struct Dense : Absent<T, N> {
  static constexpr bool kInOrder = true;
  static constexpr int kLines = kLinesOf<T, N>;

  MPK_INLINE Dense(const Span* spans, WindowOf window, Columns used)
      : Absent<T, N>(spans, window, used),
        first(spans[0].start),
        size(N == 0   ? spans[0].count
             : N == 1 ? kLanes<T>
                      : spans[N - 1].start + spans[N - 1].count - first) {}

  MPK_INLINE int64_t start(int j) const {
    return first + (j == N - 1 ? size - kLanes<T> : j * kLanes<T>);
  }

  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>& cursor, int64_t edge) const {
    cursor.template prefetch<kFetch, (kLines > 0 ? kLines : 1)>(edge, first, size);
  }
  MPK_INLINE Register<T> operator()(const T* row, int64_t j) const {
    return N > 0 ? load(row + start(j)) : load_first(row + first, size);
  }

  int64_t first, size;
};

// A dense operand that all edges of a row share, kept in registers.
template <class T, int N>
struct Held : Dense<T, N> {
  using Dense<T, N>::Dense;

  MPK_INLINE void enter_row(const Cursor<T>& cursor, int64_t row) {
    MPK_UNROLL
    for (int j = 0; j < kVectorsFor<N>; ++j)
      vectors[j] = Dense<T, N>::operator()(cursor.row(row), j);
  }
  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>&, int64_t) const {}
  MPK_INLINE Register<T> operator()(const T*, int64_t j) const { return vectors[j]; }

  Register<T> vectors[kVectorsFor<N>];
};

template <class V>
MPK_INLINE IntegersLike<V> lanes_of(const Window& window) {
  return convert<ScalarOf<IntegersLike<V>>>(read<With<V, int>>(window.lanes));
}

// A broadcast operand whose whole row fits one vector, such as a weight for each head.
template <class T, int N>
struct Spread : Absent<T, N> {
  MPK_INLINE Spread(const Span* spans, WindowOf window, Columns used)
      : Absent<T, N>(spans, window, used), extent((spans->*window).extent) {
    MPK_UNROLL
    for (int j = 0; j < kVectorsFor<N>; ++j) lanes[j] = lanes_of<Register<T>>(spans[j].*window);
  }

  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>& cursor, int64_t edge) const {
    cursor.template prefetch<kFetch, 1>(edge, 0, extent);
  }
  // Vectors are read in order, so one load serves them all.
  MPK_INLINE Register<T> operator()(const T* row, int64_t j) const {
    if (j == 0) values = load_first(row, extent);
    return shuffle(values, lanes[j]);
  }

  int extent;
  IntegersLike<Register<T>> lanes[kVectorsFor<N>];
  mutable Register<T> values{};
};

template <class T, int N>
struct Shuffled : Spread<T, N> {
  using Spread<T, N>::extent, Spread<T, N>::lanes, Spread<T, N>::values;
  static constexpr bool kLean = false;

  MPK_INLINE Shuffled(const Span* spans, WindowOf window, Columns used)
      : Spread<T, N>(spans, window, used), used(used) {
    MPK_UNROLL
    for (int j = 0; j < N; ++j) {
      first[j] = (spans[j].*window).first;
      in_order[j] = (spans[j].*window).in_order || extent == 1;
    }
  }

  template <Fetch kFetch>
  MPK_INLINE void prefetch(const Cursor<T>& cursor, int64_t edge) const {
    if (cursor.far()) cursor.template prefetch<kFetch>(edge, used.first, used.count);
  }
  MPK_INLINE Register<T> operator()(const T* row, int64_t j) const {
    if (extent == kLanes<T>) [[likely]] {
      values = load(row + first[j]);
    } else if (j == 0) {
      values = extent == 1 ? splat<Register<T>>(widen(*row)) : load_first(row, extent);
    }
    // Only SSE2 lacks an instruction for the shuffle, which makes a branch the cheaper way.
    return kVectorBytes == 16 && in_order[j] ? values : shuffle(values, lanes[j]);
  }

  Columns used;
  int64_t first[N];
  bool in_order[N];
};

}  // namespace mpk::inline MPK_TARGET
