#pragma once

#include <cstdint>
#include <span>

namespace mpk {

// Joins arrays of ids or offsets, adding to each part the sum of the steps of those before it.
template <class T>
void concat_shifted(std::span<const uintptr_t> parts, std::span<const int64_t> lengths,
                    std::span<const int64_t> steps, T* out) {
  T shift = 0;
  for (size_t p = 0; p < parts.size(); out += lengths[p], shift += steps[p], ++p) {
    const T* part = reinterpret_cast<const T*>(parts[p]);
    const int64_t length = lengths[p];
#pragma omp simd
    for (int64_t i = 0; i < length; ++i) out[i] = part[i] + shift;
  }
}

}  // namespace mpk
