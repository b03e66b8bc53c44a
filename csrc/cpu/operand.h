// A tensor, and the way to find its row for an edge.
#pragma once

#include <cstdint>

namespace mpk {

// The k-th edge of a walk, in node n's row, uses the elements from n * row_stride + i * edge_stride
// on, where i is index[k], or k itself if there is no index.
struct Operand {
  void* data;
  const int32_t* index;
  int64_t edge_stride;
  int64_t row_stride;
  int64_t bytes;  // of the whole tensor
};

// A larger tensor is taken to live in main memory rather than in a cache.
constexpr int64_t kCachedBytes = 8 << 20;

constexpr int kRowsAhead = 8;

// The edges in the order of a walk, as rows. Without offsets they form one long row.
struct Walk {
  int64_t node(int64_t row) const { return nodes ? nodes[row] : row; }

  const int64_t* offsets;
  int64_t num_rows;
  int64_t num_edges;
  const int32_t* nodes = nullptr;  // on a tour, the node of each row, and kRowsAhead more
};

}  // namespace mpk
