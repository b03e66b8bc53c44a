// A tensor, and the way to find its row for an edge.
#pragma once

#include <cstdint>

#include "core/value.h"

namespace mpk {

// The k-th edge of a walk, in row r, uses the elements from r * row_stride + i * edge_stride on,
// where i is index[k], or k itself if there is no index.
struct Operand {
  void* data;
  const int32_t* index;
  int64_t edge_stride;
  int64_t row_stride;
};

// The edges in the order of a walk, as rows. Without offsets they form one long row.
struct Walk {
  const int64_t* offsets;
  int64_t num_rows;
  int64_t num_edges;
};

inline namespace MPK_TARGET {

template <class T>
struct Rows {
  explicit Rows(const Operand& operand)
      : data(static_cast<T*>(operand.data)),
        index(operand.index),
        edge_stride(operand.edge_stride),
        row_stride(operand.row_stride) {}

  MPK_INLINE T* at(int64_t row, int64_t k) const {
    return data + row * row_stride + (index ? index[k] : k) * edge_stride;
  }

  T* data;
  const int32_t* index;
  int64_t edge_stride, row_stride;
};

}  // namespace MPK_TARGET
}  // namespace mpk
