// How the elements of two operands' rows meet, worked out once for each set of shapes.
//
// The operands broadcast to the shape of the *terms*, op(a, b). The output has that shape too,
// except that it sums over each dimension where its own size is 1.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/spans.h"

namespace mpk {

using Shape = std::vector<int64_t>;

int64_t volume(const Shape& shape);

// The shapes of one row. Shorter ones are aligned to the right, as in NumPy.
struct Shapes {
  Shape terms, a, b, out;
};

// For each term in the kept (or the summed) dimensions, its offset in a row of this shape.
std::vector<int64_t> offsets_in(const Shape& shape, const Shapes& shapes, bool summed);

struct Layout {
  // Only floats `may_sum_across` vectors: no such kernel is built for integers.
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
