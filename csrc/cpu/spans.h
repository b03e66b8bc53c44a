// A row, cut into vectors. layout.h works these tables out, and the kernels read them.
#pragma once

#include <cstdint>

namespace mpk {

constexpr int kMaxLanes = 16;

// The part of an operand's row that fills one vector. It is never longer than a vector, so any
// broadcast is one load and one shuffle. If the row has room, each window is a whole vector, and
// needs no mask. If not, each is the whole row.
struct Window {
  int64_t first;
  int32_t extent;
  bool in_order;             // whether lane i takes element i, so that no shuffle is needed
  int32_t lanes[kMaxLanes];  // the element that each lane takes, counted from `first`
};

// One vector of consecutive outputs, or of consecutive terms of a sum.
struct Span {
  int64_t start;
  int32_t count;
  Window a, b;
};

// An offset into each operand's row.
struct Shift {
  int64_t a, b;
};

// How the terms op(a, b) of one edge are summed into its message.
enum class Summing {
  none,
  across_vectors,  // Outer or short dimensions: one shift for each term, added lane by lane.
  within_vectors,  // The last dimension is summed: one shift for each output, and its `depth`.
};

// How an operand fills a run of spans. With `by_vector`, one number fills each whole vector.
enum class Access { dense, scalar, by_vector, shuffled };

}  // namespace mpk
