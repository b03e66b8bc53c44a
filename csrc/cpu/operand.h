// A tensor, and the way to find its row for an edge.
#pragma once

#include <cstdint>

namespace mpk {

// The k-th edge of a walk, in row r, uses the elements from r * row_stride + i * edge_stride on,
// where i is index[k], or k itself if there is no index.
struct Operand {
  void* data;
  const int32_t* index;
  int64_t edge_stride;
  int64_t row_stride;
  int64_t bytes;  // of the whole tensor
};

// A larger tensor is taken to live in main memory rather than in a cache.
constexpr int64_t kCachedBytes = 12 << 20;

// The edges in the order of a walk, as rows. Without offsets they form one long row.
struct Walk {
  const int64_t* offsets;
  int64_t num_rows;
  int64_t num_edges;
};

}  // namespace mpk
