#pragma once

#include <cstdint>
#include <span>

#include "cpu/interrupts.h"

namespace mpk {

template <class T>
void copy_shifted(const T* ids, int64_t count, T shift, T* out) {
#pragma omp simd
  for (int64_t i = 0; i < count; ++i) out[i] = ids[i] + shift;
}

// Joins arrays of ids or offsets, adding to each part the sum of the steps of those before it.
template <class T>
void concat_shifted(std::span<const T* const> parts, std::span<const int64_t> lengths,
                    std::span<const int64_t> steps, T* out) {
  InterruptPoll poll;
  T shift = 0;
  for (size_t p = 0; p < parts.size(); out += lengths[p], shift += steps[p], ++p) {
    copy_shifted(parts[p], lengths[p], shift, out);
    poll.after(lengths[p]);
  }
}

}  // namespace mpk
