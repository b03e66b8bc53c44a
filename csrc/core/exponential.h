// Exponentials without branches or library calls, good to a unit or two in the last place.
#pragma once

#include "core/formats.h"

namespace mpk::inline MPK_TARGET {

constexpr double kLn2 = 0.693147180559945309417;

// Adding this pushes the fraction out of the mantissa, and leaves the integer in its low bits.
template <class V>
constexpr ScalarOf<V> kRounder = 3LL << (LimitsOf<V>::kMantissaBits - 1);

template <Floating V>
MPK_INLINE V nearest_integer(V x) {
  return (x + kRounder<V>)-kRounder<V>;
}

// 2^n, for a whole n within the range of normal numbers.
template <Floating V>
MPK_INLINE V power_of_two(V n) {
  using L = LimitsOf<V>;
  const auto biased = reinterpret<typename L::Integer>(n + (kRounder<V> + L::kExponentBias));
  return reinterpret<ScalarOf<V>>(biased << L::kMantissaBits);
}

// e^x for |x| <= ln(2) / 2: Taylor's series from the term x^n / n! on, by Horner's rule.
template <Floating V, int n = 0, long long factorial = 1>
MPK_INLINE V exp_near_zero(V x) {
  using S = ScalarOf<V>;
  constexpr S coefficient = S(1.0 / factorial);
  if constexpr (n == (sizeof(S) == 4 ? 7 : 13)) {
    return splat<V>(coefficient);
  } else {
    return exp_near_zero<V, n + 1, factorial*(n + 1)>(x) * x + coefficient;
  }
}

// e^x for x <= 0 or NaN. Results below the normal numbers become 0.
template <Floating V>
MPK_INLINE V exp_nonpositive(V x) {
  using S = ScalarOf<V>;
  // ln 2 in two parts, of which the first has so few bits that its product with n is exact.
  constexpr S kHead = S(0.693145751953125), kTail = S(1.42860682030941723212e-6);
  const V n = nearest_integer(x * S(1 / kLn2));
  const V result = exp_near_zero(x - n * kHead - n * kTail) * power_of_two(n);
  return n < S(1 - LimitsOf<V>::kExponentBias) ? V{} : result;
}

// x * 2^y. Exact for a whole y, and finite whenever the result is, even if 2^y is not.
template <Floating V>
MPK_INLINE V times_exp2(V x, V y) {
  using S = ScalarOf<V>;
  constexpr S kReach = 2.75 * LimitsOf<V>::kExponentBias;
  y = y > kReach ? splat<V>(kReach) : y;
  y = y < -kReach ? splat<V>(-kReach) : y;
  // Two steps of at most a third each, so that no partial product overshoots the result.
  const V n = nearest_integer(y),
          third = nearest_integer(y * S(0.33) + (y > 0 ? splat<V>(-0.5) : splat<V>(0.5)));
  const V step = power_of_two(third);
  return x * step * step * (power_of_two(n - third - third) * exp_near_zero((y - n) * S(kLn2)));
}

}  // namespace mpk::inline MPK_TARGET
