// Counter-based random numbers: a draw depends on its key and its counter, and on no state.
#pragma once

#include "core/value.h"

namespace mpk::inline MPK_TARGET {

template <class Bits>
struct BitPair {
  Bits first, second;
};

// Threefry-2x32 with 13 rounds (Salmon, Moraes, Dror and Shaw, 2011). It needs no wide product,
// so it runs in the lanes of any vector.
template <int round = 0, class Bits>
MPK_INLINE BitPair<Bits> threefry(unsigned long long key, BitPair<Bits> x) {
  if constexpr (round == 13) {
    return x;
  } else {
    if constexpr (round % 4 == 0) {
      const unsigned low = static_cast<unsigned>(key), high = static_cast<unsigned>(key >> 32);
      const unsigned keys[] = {low, high, low ^ high ^ 0x1bd11bdau}, step = round / 4;
      x = {x.first + keys[step % 3], x.second + (keys[(step + 1) % 3] + step)};
    }
    constexpr int kTurns[] = {13, 15, 26, 6, 17, 29, 16, 24}, turn = kTurns[round % 8];
    x.first += x.second;
    x.second = (x.second << turn | x.second >> (32 - turn)) ^ x.first;
    return threefry<round + 1>(key, x);
  }
}

}  // namespace mpk::inline MPK_TARGET
