// The ways to fill vector j of a run of N spans from an operand's row. `Shuffled` serves any
// broadcast. The others say more at compile time, and so need no table in the inner loop.
#pragma once

#include "cpu/kernels.h"
#include "cpu/kernels/memory.h"

namespace mpk::inline MPK_TARGET {

using WindowOf = Window Span::*;

template <class T, int N>
struct Dense {
  static constexpr bool kInOrder = true;

  Dense(const Span* spans, WindowOf window, Reach)
      : first((spans[0].*window).first), tail(spans[N - 1].count) {}

  MPK_INLINE Register<T> operator()(const T* row, int j) const {
    const T* from = row + first + j * kLanes<T>;
    return j < N - 1 ? load(from) : load_first(from, tail);
  }

  MPK_INLINE void prefetch(const T* row) const {
    MPK_UNROLL
    for (int i = 0; i < N * kLanes<T>; i += kCacheLine / sizeof(T)) {
      __builtin_prefetch(row + first + i);
    }
    __builtin_prefetch(row + first + (N - 1) * kLanes<T> + tail - 1);
  }

  int64_t first;
  int tail;
};

template <class T, int N>
struct Scalar {
  static constexpr bool kInOrder = false;

  Scalar(const Span*, WindowOf, Reach) {}

  MPK_INLINE Register<T> operator()(const T* row, int) const {
    return splat<Register<T>>(widen(*row));
  }

  MPK_INLINE void prefetch(const T* row) const { __builtin_prefetch(row); }
};

template <class T, int N>
struct Shuffled {
  static constexpr bool kInOrder = false;

  Shuffled(const Span* spans, WindowOf window, Reach reach)
      : spans(spans), window(window), reach(reach) {}

  MPK_INLINE Register<T> operator()(const T* row, int64_t j) const {
    using V = Register<T>;
    const Window& source = spans[j].*window;
    const V values = load_first(row + source.first, source.extent);
    // Only SSE2 lacks an instruction for the shuffle, which makes a branch the cheaper way.
    if (kVectorBytes == 16 && source.in_order) return values;
    return shuffle(values, convert<ScalarOf<IntegersLike<V>>>(read<With<V, int>>(source.lanes)));
  }

  MPK_INLINE void prefetch(const T* row) const { mpk::prefetch(row + reach.first, reach.count); }

  const Span* spans;
  WindowOf window;
  Reach reach;
};

// The second operand of a copy.
template <class T, int N>
struct Absent {
  Absent(const Span*, WindowOf, Reach) {}
  MPK_INLINE Register<T> operator()(const T*, int64_t) const { return Register<T>{}; }
  MPK_INLINE void prefetch(const T*) const {}
};

}  // namespace mpk::inline MPK_TARGET
