// Iterating over a task: its rows, an operand's row for each edge, and the rows that come next.
#pragma once

#include "cpu/kernels.h"
#include "cpu/kernels/memory.h"

namespace mpk::inline MPK_TARGET {

struct Row {
  int64_t node, later_node;  // The later node's data is worth prefetching now.
  int64_t begin, end;        // the edges, counted from the task's first
};

// The range in `for (const Row row : EachRow(rows))`, and its own iterator.
class EachRow {
 public:
  MPK_INLINE explicit EachRow(const TaskRows& rows) : rows_(rows) {}

  MPK_INLINE EachRow begin() const { return *this; }
  MPK_INLINE int64_t end() const { return rows_.count; }
  MPK_INLINE bool operator!=(int64_t count) const { return row_ < count; }
  MPK_INLINE void operator++() { ++row_, begin_ = end_; }
  MPK_INLINE Row operator*() {
    end_ = rows_.ends[row_] - rows_.first_edge;
    return {rows_.first_node + rows_.nodes[row_], rows_.first_node + rows_.nodes[row_ + kRowsAhead],
            begin_, end_};
  }

 private:
  TaskRows rows_;
  int64_t row_ = 0, begin_ = 0, end_ = 0;
};

MPK_INLINE void prefetch_later(const RowPrefetch& rows, Row row) {
  if (rows.bytes) prefetch_lines<0>(rows.first + row.later_node * rows.stride, rows.bytes);
}

// How the rows of later edges are prefetched. From a cache, a row's first line is hint enough.
// From main memory every line is fetched, and into the second-level cache only: it has room for
// far more misses in flight than the first, which doubles the speed of a large gather.
enum class Fetch { near, far };

// An operand whose elements are of type T. Kernels keep a copy, which can live in registers.
template <class T>
struct Cursor : TaskOperand {
  // Starting at a tile's first column saves the inner loop an addition for each vector.
  MPK_INLINE explicit Cursor(const TaskOperand& operand, int64_t first_column = 0)
      : TaskOperand(operand) {
    data += first_column * sizeof(T);
  }

  MPK_INLINE T* row(int64_t node) const { return reinterpret_cast<T*>(data + node * row_stride); }
  MPK_INLINE T* at(int64_t node, int64_t edge) const {
    return reinterpret_cast<T*>(reinterpret_cast<char*>(row(node)) + index[edge] * edge_stride);
  }
  MPK_INLINE T* later(int64_t edge) const {
    return reinterpret_cast<T*>(data + ahead[edge] * edge_stride);
  }

  // Prefetches one line of a later edge's row, to read it or to write it.
  template <bool kWrites>
  MPK_INLINE void prefetch_line(int64_t edge) const {
    if (kWrites && !far) return __builtin_prefetch(later(edge), 1);
    __builtin_prefetch(later(edge), 0, 2);
  }

  // Prefetches some columns of a later edge's row. They fill kLines lines, if that is not 0.
  template <Fetch kFetch, int kLines = 0>
  MPK_INLINE void prefetch(int64_t edge, Columns columns) const {
    if constexpr (kFetch == Fetch::near) {
      __builtin_prefetch(later(edge) + columns.first);
    } else {
      prefetch_lines<kLines>(later(edge) + columns.first, columns.count);
    }
  }
};

}  // namespace mpk::inline MPK_TARGET
