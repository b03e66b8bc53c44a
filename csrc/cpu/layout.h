// How the elements of two operands' rows meet, worked out once for each set of shapes.
//
// The operands broadcast to the shape of the *terms*, op(a, b). The output has that shape too,
// except that it sums over each dimension where its own size is 1.
#pragma once

#include <cstdint>
#include <vector>

namespace mpk {

constexpr int kMaxLanes = 16;

using Shape = std::vector<int64_t>;

int64_t volume(const Shape& shape);

// The shapes of one row. Shorter ones are aligned to the right, as in NumPy.
struct Shapes {
  Shape terms, a, b, out;
};

// For each term in the kept (or the summed) dimensions, its offset in a row of this shape.
std::vector<int64_t> offsets_in(const Shape& shape, const Shapes& shapes, bool summed);

// The stretch of an operand's row that fills one vector. It is never longer than a vector, so
// any broadcast is one load and one shuffle. If the row has room, each window is a whole vector,
// and needs no mask. If not, each is the whole row.
struct Window {
  int64_t first;
  int32_t extent;
  bool in_order;
  int32_t lanes[kMaxLanes];  // the element that each lane takes, counted from `first`
};

// One vector of consecutive outputs, or of consecutive terms of a sum.
struct Span {
  int64_t start;
  int32_t count;
  Window a, b;
};

struct Shift {
  int64_t a, b;
};

enum class Summing {
  none,
  across_vectors,  // Outer or short dimensions: one shift for each term, added lane by lane.
  within_vectors,  // The last dimension is summed: one shift for each output, and its `depth`.
};

// How an operand fills a run of spans.
enum class Access { dense, scalar, shuffled };

struct Layout {
  // Only a sum of floats over the edges, or no reduction at all, `may_sum_across` vectors.
  Layout(const Shapes& shapes, int lanes, bool may_sum_across);

  Summing summing;
  int64_t width;  // of an output row
  int64_t a_width, b_width;
  std::vector<Span> columns;
  std::vector<Span> depth;
  std::vector<Shift> shifts;
  Access a_access, b_access;
  bool in_groups;  // Nothing is broadcast, and rows are whole vectors that their one span divides.
};

}  // namespace mpk
