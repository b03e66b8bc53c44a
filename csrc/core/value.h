// What the functors in this folder know of their values, which are scalars or vectors of them.
// No file here includes a standard header, so that a GPU compiler can take them as they are.
#pragma once

#define MPK_INLINE inline __attribute__((always_inline))

// Each instruction set has a namespace of its own, so the linker cannot mix their functions up.
namespace mpk::inline MPK_TARGET {

// Describes a scalar. A back end with vectors adds a specialisation for them.
template <class V>
struct ValueTraits {
  using Scalar = V;
  template <class S>
  using With = S;
  template <class S>
  static MPK_INLINE S convert(V value) {
    return static_cast<S>(value);
  }
  // The larger, or the smaller, of the two. If either is NaN, `holder`.
  template <bool kLargest>
  static MPK_INLINE V unless_beaten(V holder, V rival) {
    return (kLargest ? rival > holder : rival < holder) ? rival : holder;
  }
};

template <class V>
using ScalarOf = typename ValueTraits<V>::Scalar;

// As many lanes as V has, of type S.
template <class V, class S>
using With = typename ValueTraits<V>::template With<S>;

template <class V>
concept Floating = ScalarOf<V>(0.5) != 0;

template <class S, class V>
MPK_INLINE With<V, S> convert(V value) {
  return ValueTraits<V>::template convert<S>(value);
}

template <class S, class V>
MPK_INLINE With<V, S> reinterpret(V value) {
  return __builtin_bit_cast(With<V, S>, value);
}

template <class V>
MPK_INLINE V splat(ScalarOf<V> value) {
  return value - V{};  // Unlike adding zero, this keeps -0.0 and so compiles to a broadcast.
}

}  // namespace mpk::inline MPK_TARGET
