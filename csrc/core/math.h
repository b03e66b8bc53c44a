// Elementary functions for scalars and vectors alike, good to a few units in the last place.
#pragma once

#include "core/exponential.h"

// A function of the C library, on scalars of type S. NVRTC declares them without any header.
#ifdef __CUDACC_RTC__
#define MPK_LIBRARY(S, name, ...) ::name(__VA_ARGS__)
#else
#define MPK_LIBRARY(S, name, ...) \
  S(sizeof(S) == 4 ? __builtin_##name##f(__VA_ARGS__) : __builtin_##name(__VA_ARGS__))
#endif

namespace mpk::inline MPK_TARGET::math {

constexpr double kPi = 3.14159265358979323846;

template <class V>
constexpr bool kIsScalar = sizeof(V) == sizeof(ScalarOf<V>);

template <class V>
constexpr bool kIsSingle = sizeof(ScalarOf<V>) == 4;

template <class Function, class V, class... Rest>
MPK_INLINE V by_lane(Function function, V x, Rest... rest) {
  if constexpr (kIsScalar<V>) {
    return function(x, rest...);
  } else {
    for (unsigned i = 0; i < sizeof x / sizeof x[0]; ++i) x[i] = function(x[i], rest[i]...);
    return x;
  }
}

template <class V>
MPK_INLINE bool any_above(V x, ScalarOf<V> limit) {
  bool found = false;
  by_lane([&](ScalarOf<V> lane) { return found |= lane > limit, lane; }, x);
  return found;
}

template <Floating V>
MPK_INLINE IntegersLike<V> bits_of(V x) {
  return reinterpret<typename LimitsOf<V>::Integer>(x);
}

template <Floating V>
MPK_INLINE V abs(V x) {
  return reinterpret<ScalarOf<V>>(bits_of(x) & ~bits_of(splat<V>(-0.0)));
}

// x, negated if `sign` has its sign bit set.
template <Floating V>
MPK_INLINE V times_sign(V x, V sign) {
  return reinterpret<ScalarOf<V>>(bits_of(x) ^ (bits_of(sign) & bits_of(splat<V>(-0.0))));
}

// NaN stays.
template <Floating V>
MPK_INLINE V clamp(V x, ScalarOf<V> low, ScalarOf<V> high) {
  x = ValueTraits<V>::template unless_beaten<true>(x, splat<V>(low));
  return ValueTraits<V>::template unless_beaten<false>(x, splat<V>(high));
}

template <Floating V>
MPK_INLINE V floor(V x) {
  constexpr ScalarOf<V> kWhole = 1LL << LimitsOf<V>::kMantissaBits;  // From here on, all are.
  const V nearest = abs(x) < kWhole ? times_sign(abs(x) + kWhole - kWhole, x) : x;
  return nearest > x ? nearest - 1 : nearest;
}

template <Floating V>
MPK_INLINE V sqrt(V x) {
  return by_lane([](ScalarOf<V> a) { return MPK_LIBRARY(ScalarOf<V>, sqrt, a); }, x);
}

// x - n ln 2. The first part of ln 2 has so few bits that its product with n is exact.
template <Floating V>
MPK_INLINE V less_ln2_times(V x, V n) {
  using S = ScalarOf<V>;
  return x - n * S(0.693145751953125) - n * S(1.42860682030941723212e-6);
}

template <Floating V>
MPK_INLINE V exp(V x) {
  using S = ScalarOf<V>;
  constexpr S kReach = LimitsOf<V>::kExponentBias;
  x = clamp(x, -kReach, kReach);
  // Two steps reach the subnormal numbers, and overflow only if the result does.
  const V n = nearest_integer(x * S(1 / kLn2)), half = nearest_integer(n * S(0.5));
  return exp_near_zero(less_ln2_times(x, n)) * power_of_two(half) * power_of_two(n - half);
}

template <Floating V>
MPK_INLINE V expm1(V x) {
  return abs(x) < ScalarOf<V>(kLn2 / 2) ? x * exp_near_zero<V, 1>(x) : exp(x) - 1;
}

template <Floating V>
MPK_INLINE V sigmoid(V x) {
  using S = ScalarOf<V>;
  constexpr int kBias = LimitsOf<V>::kExponentBias;
  x = clamp(x, S(-(kBias + 1) * kLn2), S(kBias * kLn2));  // There the power is infinite, and 0.
  const V n = nearest_integer(x * S(1 / kLn2));
  // Pade's e^r = p(r) / p(-r) has half the terms of Taylor's series, and we divide anyway.
  const V r = less_ln2_times(x, n), q = r * r;
  const V even =
      1 + q * (kIsSingle<V> ? splat<V>(0.1) : S(5. / 44) + q * (S(1. / 792) + q * S(1. / 665280)));
  const V odd = S(0.5) + q * (kIsSingle<V> ? splat<V>(1. / 120) : S(1. / 66) + q * S(1. / 15840));
  const V above = even + r * odd, below = even - r * odd;
  return above / (below * power_of_two(-n) + above);
}

template <Floating V>
MPK_INLINE V tanh(V x) {
  const V below_one = expm1(abs(x) * -2);
  return times_sign(abs(below_one) / (below_one + 2), x);
}

// 1 + x / 3 + x^2 / 5 + ..., which gives atanh(s) / s for x = s^2, and atan(s) / s for x = -s^2.
template <int kTerms, int n = 0, Floating V>
MPK_INLINE V odd_reciprocals(V x) {
  constexpr ScalarOf<V> coefficient = 1.0 / (2 * n + 1);
  if constexpr (n + 1 == kTerms) {
    return splat<V>(coefficient);
  } else {
    return odd_reciprocals<kTerms, n + 1>(x) * x + coefficient;
  }
}

template <Floating V>
MPK_INLINE V log(V x) {
  using S = ScalarOf<V>;
  using L = LimitsOf<V>;
  // x = m 2^n with m near 1. Scaling the small numbers up leaves none of them subnormal.
  const V shift = x < S(0x1p-64) ? splat<V>(64) : V{}, normal = x * power_of_two(shift);
  const auto exponent = (bits_of(normal) - bits_of(S(0.70710678))) >> L::kMantissaBits;
  const V m = reinterpret<S>(bits_of(normal) - (exponent << L::kMantissaBits));
  const V n = reinterpret<S>(exponent + bits_of(kRounder<V>)) - kRounder<V> - shift;
  const V s = (m - 1) / (m + 1);
  const V finite = n * S(kLn2) + (s + s) * odd_reciprocals<(kIsSingle<V> ? 5 : 11)>(s * s);
  const V otherwise = x == 0 ? splat<V>(L::kLowest) : (x - x) * L::kHighest;
  return x > 0 ? (x == L::kHighest ? x : finite) : otherwise;
}

template <Floating V>
MPK_INLINE V log1p(V x) {
  const V sum = x + 1, lost = (x - (sum - 1)) / sum;
  return log(sum) + (lost == lost ? lost : V{});
}

// sin(x) / x from the term in x^n on, for |x| <= pi / 2.
template <int n = 0, Floating V>
MPK_INLINE V sinc_series(V squared) {
  if constexpr (n == (kIsSingle<V> ? 12 : 20)) {
    return splat<V>(1);
  } else {
    return 1 - squared * ScalarOf<V>(1.0 / ((n + 2) * (n + 3))) * sinc_series<n + 2>(squared);
  }
}

template <bool kCosine, Floating V>
MPK_INLINE V sine(V x) {
  using S = ScalarOf<V>;
  constexpr S kPhase = kCosine ? 0.5 : 0, kLimit = 4096;
  // pi in parts that are so short that their products with n are exact, up to the limit.
  const V turns = x * S(1 / kPi) + kPhase + kRounder<V>, n = turns - kRounder<V> - kPhase;
  const V rest =
      x - n * S(0x1.92p1) - n * S(0x1.fb4p-11) - n * S(0x1.444p-23) - n * S(0x1.68c234c4c6629p-38);
  const V is_odd = reinterpret<S>(bits_of(turns) << (8 * sizeof(S) - 1));
  const V result = times_sign(rest * sinc_series(rest * rest), is_odd);
  if (!any_above(abs(x), kLimit)) return result;
  const auto exact = [](S a) { return kCosine ? MPK_LIBRARY(S, cos, a) : MPK_LIBRARY(S, sin, a); };
  return abs(x) > kLimit ? by_lane(exact, x) : result;
}

template <Floating V>
MPK_INLINE V atan2(V y, V x) {
  using S = ScalarOf<V>;
  // Mirror the angle into the first eighth of a turn, and turn its upper half back by an eighth.
  const V rise = abs(y), run = abs(x), on_diagonal = run == 0 ? V{} : splat<V>(1);
  const V slope = rise == run ? on_diagonal : (rise > run ? run : rise) / (rise > run ? rise : run);
  const auto is_upper = slope > S(0.41421356);
  const V s = is_upper ? (slope - 1) / (slope + 1) : slope;
  V angle = s * odd_reciprocals<(kIsSingle<V> ? 9 : 20)>(-s * s);
  angle = is_upper ? angle + S(kPi / 4) : angle;
  angle = rise > run ? S(kPi / 2) - angle : angle;
  return times_sign(bits_of(x) < 0 ? S(kPi) - angle : angle, y);
}

// erfc(x) e^(x^2) for x >= 0, to seven places: formula 7.1.26 of Abramowitz and Stegun.
template <Floating V>
MPK_INLINE V scaled_erfc(V x) {
  const V t = 1 / (x * 0.3275911f + 1),
          inner = 1.421413741f + t * (-1.453152027f + t * 1.061405429f);
  return t * (0.254829592f + t * (-0.284496736f + t * inner));
}

template <Floating V>
MPK_INLINE V erf(V x) {
  if constexpr (kIsSingle<V>) {
    const V q = x * x, far = 1 - scaled_erfc(abs(x)) * exp_nonpositive(-q);
    const V near = 1 - q * (1 / 3.f - q * (0.1f - q * (1 / 42.f - q * (1 / 216.f - q / 1320))));
    return q < 0.25f ? x * 1.128379167f * near : times_sign(far, x);
  } else {
    return by_lane([](double a) { return MPK_LIBRARY(double, erf, a); }, x);
  }
}

template <Floating V>
MPK_INLINE V normal_density(V x) {
  return exp_nonpositive(x * x * ScalarOf<V>(-0.5)) * ScalarOf<V>(0.39894228040143267794);
}

// In single precision, it is good to seven places after the point.
template <Floating V>
MPK_INLINE V normal_cdf(V x) {
  const V scaled = x * ScalarOf<V>(0.70710678118654752440);
  if constexpr (kIsSingle<V>) {
    const V tail = scaled_erfc(abs(scaled)) * 1.253314137f * normal_density(x);
    return x > 0 ? 1 - tail : tail;
  } else {
    return (erf(scaled) + 1) * 0.5;
  }
}

template <Floating V>
MPK_INLINE V pow(V x, V y) {
  using S = ScalarOf<V>;
  return by_lane([](S a, S b) { return MPK_LIBRARY(S, pow, a, b); }, x, y);
}

#ifndef __CUDACC_RTC__
// Vectors of floats take exp(y log |x|) in doubles, which keep all its digits and the exact powers.
template <Floating V>
  requires(kIsSingle<V> && !kIsScalar<V>)
MPK_INLINE V pow(V x, V y) {
  typedef double Half __attribute__((vector_size(sizeof(V))));
  union Doubles {
    With<V, double> whole;
    Half halves[2];
  } a{convert<double>(abs(x))}, b{convert<double>(y)};
  a.halves[0] = exp(b.halves[0] * log(a.halves[0]));
  a.halves[1] = exp(b.halves[1] * log(a.halves[1]));
  const V size = ((abs(x) == 1) | (y == 0)) ? splat<V>(1) : convert<float>(a.whole);
  const V if_whole = floor(y * 0.5f) * 2 == y ? size : times_sign(size, x);
  const auto is_complex = (x < 0) & (x > LimitsOf<V>::kLowest);
  const V otherwise = is_complex ? splat<V>(__builtin_nanf("")) : size;
  return floor(y) == y ? if_whole : otherwise;
}
#endif

}  // namespace mpk::inline MPK_TARGET::math
