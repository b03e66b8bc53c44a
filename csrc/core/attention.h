// The scores of attention, and its dropout.
//
// A head's score sums `term` over its columns, each times the attention vector if there is one.
// Every score treats the query and the key alike, so one `derivative`, by `own`, serves both.
#pragma once

#include "core/formats.h"
#include "core/random.h"

namespace mpk::inline MPK_TARGET {

struct DotScore {
  static constexpr bool kHasVector = false;
  template <class V>
  static MPK_INLINE V term(V own, V other, V) {
    return own * other;
  }
  template <class V>
  static MPK_INLINE V derivative(V, V other, V) {
    return other;
  }
};

struct GatScore {
  static constexpr bool kHasVector = false;
  template <class V>
  static MPK_INLINE V term(V own, V other, V slope) {
    const V sum = own + other;
    return sum > 0 ? sum : sum * slope;
  }
  template <class V>
  static MPK_INLINE V derivative(V own, V other, V slope) {
    return own + other > 0 ? splat<V>(1) : slope;
  }
};

// The term is its derivative times (own + other). So the vector's gradient needs no work for each
// edge: it sums, over the nodes of both ends, a row times that row's gradient before the vector.
struct GatV2Score : GatScore {
  static constexpr bool kHasVector = true;
};

// Keeps no mask: each pass draws the same bits again for an edge and a head.
struct Dropout {
  unsigned long long seed;
  unsigned threshold;  // the rate, in units of 2^-32

  template <class Bits>
  MPK_INLINE auto keeps(Bits edge, Bits head) const {
    return threefry(seed, BitPair<Bits>{edge, head}).first >= threshold;
  }
};

}  // namespace mpk::inline MPK_TARGET
