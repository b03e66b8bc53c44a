// A tensor, and the way to find its row for an edge.
#pragma once

#include <cstdint>

namespace mpk {

// The k-th edge of an edge order, in node n's row, uses the elements from n * row_stride + i *
// edge_stride on, where i is index[k], or k itself if there is no index.
struct Operand {
  void* data;
  const int32_t* index;
  int64_t edge_stride;
  int64_t row_stride;
  int64_t bytes;  // of the whole tensor
};

// A larger tensor is taken to live in main memory rather than in a cache.
constexpr int64_t kCachedBytes = 8 << 20;

// How far ahead kernels prefetch the data of a row's own node.
constexpr int kRowsAhead = 8;

// The order in which a kernel visits the edges: row by row, as in a CSR. Without offsets they form
// one long row.
struct EdgeOrder {
  int64_t node(int64_t row) const { return nodes ? nodes[row] : row; }

  const int64_t* offsets;
  int64_t num_rows;
  int64_t num_edges;
  const int32_t* nodes = nullptr;  // if rows are reordered, each one's node, then kRowsAhead more
};

}  // namespace mpk
