// The operators that make a message from two operands. `dot` is Mul, summed over a dimension.
// A functor is called by its kName, capitalised, which is how a CUDA kernel's source names it.
#pragma once

#include "core/exponential.h"

namespace mpk::inline MPK_TARGET {

struct Copy {
  static constexpr char kName[] = "copy";
  template <class V>
  static MPK_INLINE V apply(V a, V) {
    return a;
  }
};

struct Add {
  static constexpr char kName[] = "add";
  template <class V>
  static MPK_INLINE V apply(V a, V b) {
    return a + b;
  }
};

struct Sub {
  static constexpr char kName[] = "sub";
  template <class V>
  static MPK_INLINE V apply(V a, V b) {
    return a - b;
  }
};

struct Mul {
  static constexpr char kName[] = "mul";
  template <class V>
  static MPK_INLINE V apply(V a, V b) {
    return a * b;
  }
};

struct Div {
  static constexpr char kName[] = "div";
  template <Floating V>
  static MPK_INLINE V apply(V a, V b) {
    return a / b;
  }
};

// As in torch, a count that is negative or too large shifts every bit out.
struct Lshift {
  static constexpr char kName[] = "lshift";
  template <class V>
  static MPK_INLINE V apply(V a, V b) {
    if constexpr (Floating<V>) {
      return times_exp2(a, b);
    } else {
      const V count = b & ScalarOf<V>(8 * sizeof(ScalarOf<V>) - 1);
      return count == b ? a << count : V{};
    }
  }
};

struct Rshift {
  static constexpr char kName[] = "rshift";
  template <class V>
  static MPK_INLINE V apply(V a, V b) {
    if constexpr (Floating<V>) {
      return times_exp2(a, -b);
    } else {
      const V most = splat<V>(8 * sizeof(ScalarOf<V>) - 1);
      return a >> ((b & most) == b ? b : most);
    }
  }
};

template <class... Members>
struct List {};

using Operators = List<Copy, Add, Sub, Mul, Div, Lshift, Rshift>;

template <class Op, class T>
concept DefinedOn = requires(Wide<T> x) { Op::apply(x, x); };

}  // namespace mpk::inline MPK_TARGET
