// The number formats in memory, and the type in which each is computed.
#pragma once

#include "core/value.h"

namespace mpk::inline MPK_TARGET {

// The two 16-bit floats. `widen` takes, and `narrow` gives, their bits in 32-bit lanes.
// Narrowing rounds to the nearest value, and ties to even.
struct BFloat16 {
  unsigned short bits;

  template <class Bits>
  static MPK_INLINE With<Bits, float> widen(Bits bits) {
    return reinterpret<float>(bits << 16);
  }

  template <class V>
  static MPK_INLINE With<V, unsigned> narrow(V value) {
    const auto bits = reinterpret<unsigned>(value);
    return (value == value ? bits + 0x7fffu + (bits >> 16 & 1u) : bits | 0x400000u) >> 16;
  }
};

struct Float16 {
  unsigned short bits;

  template <class Bits>
  static MPK_INLINE With<Bits, float> widen(Bits bits) {
    const Bits magnitude = (bits & 0x7fffu) << 13;
    // No step is subnormal in float32, which a processor may be set to flush to zero.
    const Bits tiny = reinterpret<unsigned>(reinterpret<float>(magnitude + 0x38800000u) - 0x1p-14f);
    const Bits finite = magnitude < 0x00800000u ? tiny : magnitude + 0x38000000u;
    const Bits unsigned_bits = magnitude >= 0x0f800000u ? magnitude | 0x7f800000u : finite;
    return reinterpret<float>(unsigned_bits | (bits & 0x8000u) << 16);
  }

  template <class V>
  static MPK_INLINE With<V, unsigned> narrow(V value) {
    using Bits = With<V, unsigned>;
    const Bits bits = reinterpret<unsigned>(value), magnitude = bits & 0x7fffffffu;
    // Adding one half lets the hardware round to a multiple of the smallest subnormal.
    const Bits tiny = reinterpret<unsigned>(reinterpret<float>(magnitude) + 0.5f) - 0x3f000000u;
    const Bits normal = (magnitude - 0x38000000u + 0xfffu + (magnitude >> 13 & 1u)) >> 13;
    const Bits huge = value == value ? splat<Bits>(0x7c00u) : splat<Bits>(0x7e00u);
    const Bits finite = magnitude < 0x38800000u ? tiny : normal;
    return (magnitude < 0x47800000u ? finite : huge) | (bits >> 16 & 0x8000u);
  }
};

template <class T>
concept HalfPrecision = requires(T number) { number.bits; };

template <class T>
struct Computed {
  using type = T;
};

template <HalfPrecision T>
struct Computed<T> {
  using type = float;
};

// The type in which numbers stored as T are computed and accumulated.
template <class T>
using Wide = typename Computed<T>::type;

template <class T>
MPK_INLINE Wide<T> widen(T number) {
  if constexpr (HalfPrecision<T>) {
    return T::widen(static_cast<unsigned>(number.bits));
  } else {
    return number;
  }
}

template <class T>
MPK_INLINE T narrow(Wide<T> value) {
  if constexpr (HalfPrecision<T>) {
    return {static_cast<unsigned short>(T::narrow(value))};
  } else {
    return value;
  }
}

// The layout and the range of a type that is computed in.
template <class S>
struct Limits;

template <>
struct Limits<int> {
  using Integer = int;
  static constexpr int kHighest = 0x7fffffff, kLowest = -kHighest - 1;
};

template <>
struct Limits<long long> {
  using Integer = long long;
  static constexpr long long kHighest = 0x7fffffffffffffff, kLowest = -kHighest - 1;
};

template <>
struct Limits<float> {
  using Integer = int;
  static constexpr int kMantissaBits = 23, kExponentBias = 127;
  static constexpr float kHighest = __builtin_bit_cast(float, 0x7f800000), kLowest = -kHighest;
};

template <>
struct Limits<double> {
  using Integer = long long;
  static constexpr int kMantissaBits = 52, kExponentBias = 1023;
  static constexpr double kHighest = __builtin_bit_cast(double, 0x7ffLL << 52), kLowest = -kHighest;
};

template <class V>
using LimitsOf = Limits<ScalarOf<V>>;

// Integers in lanes as many and as wide as V's.
template <class V>
using IntegersLike = With<V, typename LimitsOf<V>::Integer>;

}  // namespace mpk::inline MPK_TARGET
