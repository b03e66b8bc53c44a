// Every kernel takes one struct as its argument. _backends/cuda/arguments.py mirrors these structs.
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

// What every graph kernel is given: the edges as a CSR, and the shape of a group of lanes.
struct Work {
  const int64* offsets;  // null if the edges form one long row
  int64 num_rows, num_edges;
  const int* edge_ids;  // null if an edge's position is its id
  int64 num_cuts;       // see chunks.cuh; 0 if the CSR is known to have no hub

  int64 edge_bits, column_bits, depth_bits;  // log2 of a group's lanes along each axis
  int64 columns, tiles;                      // `tiles` groups cover the columns

  MPK_INLINE int edge_id(int64 k) const { return edge_ids ? edge_ids[k] : static_cast<int>(k); }
};

// Finds the row of a tensor that the edge at position k, in CSR row `row`, reads or writes.
struct RowAccessor {
  void* data;
  const int* index;               // maps k to a node or an edge id; null if k itself is the id
  int64 edge_stride, row_stride;  // in bytes

  // Without the edge's part, which is all there is for an operand of the CSR row's own node.
  template <class T>
  MPK_INLINE T* own(int64 row) const {
    return reinterpret_cast<T*>(static_cast<char*>(data) + row * row_stride);
  }

  template <class T>
  MPK_INLINE T* at(int64 row, unsigned k) const {
    const unsigned i = index ? index[k] : k;
    return reinterpret_cast<T*>(own<char>(row) + i * edge_stride);
  }
};

// An offset within a row of each operand, in elements.
struct Offsets {
  unsigned a, b, argmax;
};

struct Axis {
  unsigned size;
  Offsets strides;
};

// Dimensions of the shape that the operands' rows broadcast to, innermost first.
struct Dimensions {
  static constexpr int kMaxRank = 6;

  int rank;
  Axis axes[kMaxRank];

  // The offsets of flat index i, added to `origin`.
  MPK_INLINE Offsets locate(unsigned i, Offsets origin = {}) const {
    MPK_UNROLL
    for (int axis = 0; axis < kMaxRank; ++axis) {
      if (axis == rank) break;
      unsigned step = i;
      if (axis + 1 < rank) {
        const unsigned size = axes[axis].size;
        i /= size;
        step -= i * size;
      }
      origin.a += step * axes[axis].strides.a;
      origin.b += step * axes[axis].strides.b;
      origin.argmax += step * axes[axis].strides.argmax;
    }
    return origin;
  }
};

// How the operands broadcast. Columns index the dimensions that the output keeps, and depth those
// that it sums. Both count packs: what a lane loads at once.
struct Layout {
  unsigned width;  // of an output row, in elements
  unsigned depth;
  Dimensions kept, summed;
};

struct Call : Work {
  RowAccessor a, b, out;
  RowAccessor argmax;  // edge ids, which max and min write and their gradients read
  void* chunk_values;  // a row of partial results for each scratch slot: see `Chunk`
  int* chunk_argmax;
  Layout layout;
};

struct ProgramOperand {
  const void* data;
  int64 stride;

  template <class T>
  MPK_INLINE const T* at(int64 row) const {
    return static_cast<const T*>(data) + row * stride;
  }
};

// Its rows have no gaps. The other fields are as in `Call`.
struct ProgramOutput {
  void* data;
  int* argmax;
  void* chunk_values;
  int* chunk_argmax;
};

template <class S, int kOutputs, int kOperands, int kIndices, int kNumbers>
struct ProgramCall : Work {
  int64 items;
  ProgramOutput outputs[kOutputs];
  ProgramOperand operands[kOperands];
  const int* indices[kIndices];  // each edge's row, for the places that need an index
  S numbers[kNumbers];
};

}  // namespace mpk::inline MPK_TARGET
