// The operations of edge programs, with torch's results at infinities and NaN. Truth is 1.
// As with the operators, a functor is called by its kName in CamelCase.
#pragma once

#include "core/math.h"
#include "core/operators.h"
#include "core/random.h"

#define MPK_FUNCTOR(Name, name, parameters, ...) \
  struct Name {                                  \
    static constexpr char kName[] = name;        \
    template <Floating V>                        \
    static MPK_INLINE V apply parameters {       \
      return __VA_ARGS__;                        \
    }                                            \
  }

namespace mpk::inline MPK_TARGET {

template <class V, class Condition>
MPK_INLINE V truth(Condition condition) {
  return condition ? splat<V>(1) : V{};
}

// clang-format off
MPK_FUNCTOR(Detach, "detach", (V x), x);
MPK_FUNCTOR(Neg, "neg", (V x), -x);
MPK_FUNCTOR(Abs, "abs", (V x), math::abs(x));
MPK_FUNCTOR(Sign, "sign", (V x), truth<V>(x > 0) - truth<V>(x < 0));
MPK_FUNCTOR(Floor, "floor", (V x), math::floor(x));

MPK_FUNCTOR(Lt, "lt", (V a, V b), truth<V>(a < b));
MPK_FUNCTOR(Le, "le", (V a, V b), truth<V>(a <= b));
MPK_FUNCTOR(Eq, "eq", (V a, V b), truth<V>(a == b));
MPK_FUNCTOR(Ne, "ne", (V a, V b), truth<V>(a != b));
MPK_FUNCTOR(Where, "where", (V condition, V a, V b), condition != 0 ? a : b);
MPK_FUNCTOR(Maximum, "maximum", (V a, V b), ((a >= b) | (a != a)) ? a : b);
MPK_FUNCTOR(Minimum, "minimum", (V a, V b), ((a <= b) | (a != a)) ? a : b);
MPK_FUNCTOR(ClampMin, "clamp_min", (V x, V low), Maximum::apply(x, low));
MPK_FUNCTOR(ClampMax, "clamp_max", (V x, V high), Minimum::apply(x, high));

MPK_FUNCTOR(Pow, "pow", (V a, V b), math::pow(a, b));
MPK_FUNCTOR(Sqrt, "sqrt", (V x), math::sqrt(x));
MPK_FUNCTOR(Root, "root", (V x), math::sqrt(x));
MPK_FUNCTOR(Exp, "exp", (V x), math::exp(x));
MPK_FUNCTOR(Expm1, "expm1", (V x), math::expm1(x));
MPK_FUNCTOR(Log, "log", (V x), math::log(x));
MPK_FUNCTOR(Log1p, "log1p", (V x), math::log1p(x));
MPK_FUNCTOR(Erf, "erf", (V x), math::erf(x));

MPK_FUNCTOR(Sin, "sin", (V x), math::sine<false>(x));
MPK_FUNCTOR(Cos, "cos", (V x), math::sine<true>(x));
MPK_FUNCTOR(Asin, "asin", (V x), math::atan2(x, math::sqrt((1 - x) * (1 + x))));
MPK_FUNCTOR(Acos, "acos", (V x), math::atan2(math::sqrt((1 - x) * (1 + x)), x));
MPK_FUNCTOR(Atan, "atan", (V x), math::atan2(x, splat<V>(1)));
MPK_FUNCTOR(Atan2, "atan2", (V a, V b), math::atan2(a, b));

MPK_FUNCTOR(Tanh, "tanh", (V x), math::tanh(x));
MPK_FUNCTOR(Sigmoid, "sigmoid", (V x), math::sigmoid(x));
MPK_FUNCTOR(SigmoidBackward, "sigmoid_backward", (V grad, V y), grad * (1 - y) * y);
MPK_FUNCTOR(Relu, "relu", (V x), x < 0 ? V{} : x);
MPK_FUNCTOR(ReluBackward, "relu_backward", (V grad, V y), y <= 0 ? V{} : grad);
MPK_FUNCTOR(Gelu, "gelu", (V x), x * math::normal_cdf(x));
MPK_FUNCTOR(GeluBackward, "gelu_backward", (V grad, V x),
            grad * (math::normal_cdf(x) + x * math::normal_density(x)));
MPK_FUNCTOR(LeakyRelu, "leaky_relu", (V x, V slope), x > 0 ? x : x * slope);
MPK_FUNCTOR(Elu, "elu", (V x, V alpha), x > 0 ? x : alpha * math::expm1(x));
MPK_FUNCTOR(Log1pExp, "log1p_exp", (V x, V limit), x > limit ? x : math::log1p(math::exp(x)));
MPK_FUNCTOR(Hardtanh, "hardtanh", (V x, V low, V high), x <= low ? low : x >= high ? high : x);
// clang-format on

using Functors = List<Add, Sub, Mul, Div, Detach, Neg, Abs, Sign, Floor, Lt, Le, Eq, Ne, Where,
                      Maximum, Minimum, ClampMin, ClampMax, Pow, Sqrt, Root, Exp, Expm1, Log, Log1p,
                      Erf, Sin, Cos, Asin, Acos, Atan, Atan2, Tanh, Sigmoid, SigmoidBackward, Relu,
                      ReluBackward, Gelu, GeluBackward, LeakyRelu, Elu, Log1pExp, Hardtanh>;

// A draw in [0, 1) for an edge and a column. It has 24 bits, so every type holds it exactly.
template <class S, class Bits>
MPK_INLINE With<Bits, S> uniform(unsigned long long seed, Bits edge, Bits column) {
  const auto bits = reinterpret<int>(threefry(seed, BitPair<Bits>{edge, column}).first >> 8);
  return convert<S>(bits) * S(0x1p-24);
}

}  // namespace mpk::inline MPK_TARGET
