// A kernel has one argument. It is packed field by field in _backends/cuda, so each field is eight
// bytes wide.
#pragma once

#include "core/value.h"

#ifdef __CUDA_ARCH__
#define MPK_UNROLL _Pragma("unroll")
#define MPK_PRAGMA(text) _Pragma(#text)
#define MPK_UNROLL_BY(count) MPK_PRAGMA(unroll count)
#else
#define MPK_UNROLL
#define MPK_UNROLL_BY(count)
#endif

namespace mpk::inline MPK_TARGET {

using int64 = long long;

// The edges in the order of a walk, and the shape of the groups of lanes that share them out.
struct Work {
  const int64* offsets;  // null if the edges form one long row
  int64 num_rows, num_edges;
  const int* edge_ids;  // null if positions are ids

  int64 edge_bits, column_bits, depth_bits;  // a group has 2^bits lanes for each
  int64 columns, tiles;                      // and it takes so many groups to cover the columns

  MPK_INLINE int edge_id(int64 k) const { return edge_ids ? edge_ids[k] : static_cast<int>(k); }
};

// The k-th edge of a walk, in row r, uses the elements from r * row_stride + i * edge_stride on,
// where i is index[k], or k itself if there is no index.
struct Operand {
  void* data;
  const int* index;
  int64 edge_stride, row_stride;

  template <class T>
  MPK_INLINE T* at(int64 row, int64 k) const {
    return static_cast<T*>(data) + row * row_stride + (index ? index[k] : k) * edge_stride;
  }
};

// A place in a row of each operand, in elements.
struct Offsets {
  int64 a, b, winners;
};

// Some dimensions of the terms, innermost first.
struct Dimensions {
  static constexpr int kMost = 6;

  int64 rank;
  struct {
    int64 size;
    Offsets strides;
  } axes[kMost];

  // Where the i-th of their elements lies, counted from `origin`.
  MPK_INLINE Offsets locate(unsigned i, Offsets origin = {}) const {
    MPK_UNROLL
    for (int axis = 0; axis < kMost; ++axis) {
      if (axis == rank) break;
      unsigned step = i;
      if (axis + 1 < rank) {
        const unsigned size = axes[axis].size;
        i /= size;
        step -= i * size;
      }
      origin.a += step * axes[axis].strides.a;
      origin.b += step * axes[axis].strides.b;
      origin.winners += step * axes[axis].strides.winners;
    }
    return origin;
  }
};

// What follows from types and shapes alone. A column, or a step of depth, is one lane's load.
struct Layout {
  int64 width;  // of an output row, in elements
  int64 depth;
  int64 winner_step;  // from one element of a load to the next
  Dimensions kept, summed;
};

struct Call : Work {
  Operand a, b, out;
  Operand winners;     // edge ids, which max and min write and their derivatives read
  void* piece_values;  // a row of unfinished results for each slot: see `Piece`
  int* piece_winners;
  Layout layout;
};

}  // namespace mpk::inline MPK_TARGET
