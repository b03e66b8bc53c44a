// Random numbers for sampling. They depend on a key and a counter, never on the thread that asks.
#pragma once

#include <cstdint>

namespace mpk {

// The short stream of one node or walk: SplitMix64 (Steele, Lea and Flood, 2014), from a start
// that is hashed so that the streams of neighbouring counters do not overlap.
class RandomStream {
 public:
  RandomStream(uint64_t key, uint64_t counter) : state_(mix(key ^ mix(counter + kStep))) {}

  uint64_t bits() { return mix(state_ += kStep); }

  // Uniform below `limit`, which is positive. Rejection removes the bias (Lemire, 2019).
  uint64_t below(uint64_t limit) {
    __uint128_t product = __uint128_t{bits()} * limit;
    if (static_cast<uint64_t>(product) < limit) [[unlikely]] {
      const uint64_t surplus = -limit % limit;
      while (static_cast<uint64_t>(product) < surplus) product = __uint128_t{bits()} * limit;
    }
    return static_cast<uint64_t>(product >> 64);
  }

  // Uniform in [0, 1).
  double unit() { return static_cast<double>(static_cast<int64_t>(bits() >> 11)) * 0x1p-53; }

 private:
  static constexpr uint64_t kStep = 0x9e3779b97f4a7c15;

  static uint64_t mix(uint64_t x) {
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
  }

  uint64_t state_;
};

}  // namespace mpk
