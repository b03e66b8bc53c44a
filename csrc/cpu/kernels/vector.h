// Vectors as wide as the instruction set allows, and what can be done across their lanes.
#pragma once

#include <cstdint>
#include <type_traits>
#include <utility>

#if defined(__AVX2__)
// GCC 12 mistakes the undefined lanes in its own intrinsics for uninitialised variables.
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wuninitialized"
#ifndef __clang__
#pragma GCC diagnostic ignored "-Wmaybe-uninitialized"
#endif
#include <immintrin.h>
#pragma GCC diagnostic pop
#elif defined(__SSE2__)
#include <emmintrin.h>
#endif

#include "core/formats.h"

#define MPK_UNROLL _Pragma("GCC unroll 16")
// A loop over an array that is to live in registers.
#define MPK_EACH(i, count) MPK_UNROLL for (int i = 0; i < (count); ++i)
#define MPK_LAMBDA __attribute__((always_inline))

namespace mpk::inline MPK_TARGET {

#if defined(__AVX512F__)
constexpr int kVectorBytes = 64;
#elif defined(__AVX2__)
constexpr int kVectorBytes = 32;
#else
constexpr int kVectorBytes = 16;
#endif

template <class S, int kCount>
struct VectorType {
  typedef S type __attribute__((vector_size(kCount * sizeof(S))));
};

template <class S, int kCount>
using Vector = typename VectorType<S, kCount>::type;

template <class V>
  requires requires(V vector) { vector[0]; }
struct ValueTraits<V> {
  using Scalar = std::remove_cvref_t<decltype(V{}[0])>;
  template <class S>
  using With = Vector<S, sizeof(V) / sizeof(Scalar)>;
  template <class S>
  static MPK_INLINE With<S> convert(V value) {
    return __builtin_convertvector(value, With<S>);
  }
  template <bool kLargest>
  static MPK_INLINE V unless_beaten(V holder, V rival) {
    // GCC does not always see for itself that the last expression is one instruction.
#ifdef __AVX512F__
    if constexpr (std::is_same_v<V, Vector<float, 16>>) {
      return kLargest ? _mm512_max_ps(rival, holder) : _mm512_min_ps(rival, holder);
    }
#elif defined(__AVX2__)
    if constexpr (std::is_same_v<V, Vector<float, 8>>) {
      return kLargest ? _mm256_max_ps(rival, holder) : _mm256_min_ps(rival, holder);
    }
#endif
    return (kLargest ? rival > holder : rival < holder) ? rival : holder;
  }
};

template <class V>
constexpr int kLanesOf = sizeof(V) / sizeof(ScalarOf<V>);

// One register of numbers that are stored as T.
template <class T>
using Register = Vector<Wide<T>, kVectorBytes / sizeof(Wide<T>)>;

template <class T>
constexpr int kLanes = kLanesOf<Register<T>>;

template <class V>
MPK_INLINE IntegersLike<V> lane_numbers() {
  return []<int... i>(std::integer_sequence<int, i...>) MPK_LAMBDA {
    return IntegersLike<V>{i...};
  }(std::make_integer_sequence<int, kLanesOf<V>>{});
}

// The first `count` lanes of `value`, and the others from `rest`.
template <class V>
MPK_INLINE V keep_first(int count, V value, V rest = V{}) {
  return lane_numbers<V>() < count ? value : rest;
}

// Lane i takes value[sources[i]].
template <class V>
MPK_INLINE V shuffle(V value, IntegersLike<V> sources) {
#ifdef __clang__
  V result;
  for (int i = 0; i < kLanesOf<V>; ++i) result[i] = value[sources[i]];
  return result;
#else
  return __builtin_shuffle(value, sources);
#endif
}

// x * y + z, rounded in the same way wherever the compiler inlines it.
template <class V>
MPK_INLINE V strict_fma(V x, V y, V z) {
#if defined(__AVX512F__)
  if constexpr (sizeof x[0] == 4) return _mm512_fmadd_ps(x, y, z);
  if constexpr (sizeof x[0] == 8) return _mm512_fmadd_pd(x, y, z);
#elif defined(__AVX2__)
  if constexpr (sizeof x[0] == 4) return _mm256_fmadd_ps(x, y, z);
  if constexpr (sizeof x[0] == 8) return _mm256_fmadd_pd(x, y, z);
#else
  return x * y + z;
#endif
}

constexpr auto kPlus = [](auto x, auto y) MPK_LAMBDA { return x + y; };
constexpr auto kLarger = [](auto x, auto y) MPK_LAMBDA { return x > y ? x : y; };

// Combines the lanes whose numbers are equal modulo `period`, a power of two. Each of them
// receives the result.
template <class V, class Combine>
MPK_INLINE V fold_lanes(V value, int period, Combine combine) {
  MPK_UNROLL
  for (int distance = kLanesOf<V> / 2; distance > 0; distance /= 2) {
    if (distance >= period) value = combine(value, shuffle(value, lane_numbers<V>() ^ distance));
  }
  return value;
}

template <class V>
MPK_INLINE ScalarOf<V> sum_of_lanes(V value) {
  if constexpr (sizeof(V) == 16) {
    return fold_lanes(value, 1, kPlus)[0];
  } else {
    constexpr int kHalf = kLanesOf<V> / 2;
    return sum_of_lanes([&]<int... i>(std::integer_sequence<int, i...>) MPK_LAMBDA {
      return __builtin_shufflevector(value, value, i...) +
             __builtin_shufflevector(value, value, (i + kHalf)...);
    }(std::make_integer_sequence<int, kHalf>{}));
  }
}

}  // namespace mpk::inline MPK_TARGET
