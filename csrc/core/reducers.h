// Reducers, as running states. Merging states in order equals taking their messages in order.
// `empty` is the result for a node with no edges.
#pragma once

#include "core/formats.h"

namespace mpk::inline MPK_TARGET {

template <class V>
struct Sum {
  static constexpr bool kHasArgmax = false;
  V value;

  static MPK_INLINE Sum empty() { return {V{}}; }
  static MPK_INLINE Sum start(IntegersLike<V>) { return {V{}}; }
  MPK_INLINE void take(V message, IntegersLike<V>) { value += message; }
};

// The largest or the smallest message, and its argmax: the edge that sent it. The first NaN beats
// all other messages, and the first of equal messages wins.
template <class V, bool kLargest>
struct Extreme {
  static constexpr bool kHasArgmax = true;
  V value;
  IntegersLike<V> argmax;

  static MPK_INLINE Extreme empty() { return {V{}, splat<IntegersLike<V>>(-1)}; }

  static MPK_INLINE Extreme start(IntegersLike<V> first_edge) {
    return {splat<V>(kLargest ? LimitsOf<V>::kLowest : LimitsOf<V>::kHighest), first_edge};
  }

  MPK_INLINE void take(V message, IntegersLike<V> edge) {
    const auto stays = (kLargest ? message <= value : message >= value) | (value != value);
    argmax = stays ? argmax : edge;
    // Selecting by `stays` would make the next message wait longer than these two steps do.
    value = ValueTraits<V>::template unless_beaten<kLargest>(value, message);
    value = message != message ? message : value;
  }
};

template <class V>
using Max = Extreme<V, true>;

template <class V>
using Min = Extreme<V, false>;

}  // namespace mpk::inline MPK_TARGET
