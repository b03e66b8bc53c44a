// Iterating over a task: its rows and edges, an operand's row for each, and the rows that come
// next.
#pragma once

#include "cpu/kernels.h"
#include "cpu/kernels/memory.h"

namespace mpk::inline MPK_TARGET {

// How the rows of later edges are prefetched. From a cache, a row's first line is hint enough.
// From main memory every line is fetched, and into the second-level cache only: it has room for
// far more misses in flight than the first, which doubles the speed of a large gather.
enum class Fetch { near, far };
constexpr int kEdgesAhead = 32;

constexpr int64_t kStreamedBytes = 16 << 20;

// Stands in for a missing index, so that the inner loops need not ask whether there is one.
constexpr struct Counting {
  int32_t numbers[kMaxTaskSize + 2 * kEdgesAhead];
  constexpr Counting() : numbers() {
    for (int i = 0; i < kMaxTaskSize + 2 * kEdgesAhead; ++i) numbers[i] = i;
  }
} kCounting;

// A row's node, and that of a later row, whose data is worth prefetching.
struct Row {
  MPK_INLINE operator int64_t() const { return node; }
  int64_t node, later;
};

// Calls visit(row, begin, end), with edges counted from the task's first.
template <class Visit>
MPK_INLINE void for_each_row(const EdgeOrder& order, const Task& task, Visit visit) {
  const int32_t* nodes = order.nodes ? order.nodes + task.first_row : kCounting.numbers;
  const int64_t first_node = order.nodes ? 0 : task.first_row,
                count = task.end_row - task.first_row;
  // A lone row may be a chunk of a hub, or belong to an edge order without offsets.
  const int64_t* ends = count > 1 ? order.offsets + task.first_row + 1 : &task.end;
  for (int64_t row = 0, begin = 0, first_edge = task.begin; row < count; ++row) {
    const int64_t end = ends[row] - first_edge;
    visit(Row{nodes[row] + first_node, nodes[row + kRowsAhead] + first_node}, begin, end);
    begin = end;
  }
}

// Prefetches some columns of a later row, in a tensor that is indexed by the row's own node. The
// processor cannot guess reordered rows, and loses track of the others among the gathers.
struct RowPrefetcher {
  MPK_INLINE void fetch(Row row) const {
    if (bytes) prefetch_lines<0>(first + row.later * stride, bytes);
  }

  const char* first = nullptr;
  int64_t stride = 0, bytes = 0;
};

// What follows runs once for each task, and is kept out of line: there are a thousand kernels.

template <class T>
[[gnu::noinline]] RowPrefetcher row_prefetcher(const Operand& operand, Columns used) {
  if (!operand.row_stride) return {};
  constexpr int64_t kSize = sizeof(T);
  return {static_cast<const char*>(operand.data) + used.first * kSize, operand.row_stride * kSize,
          used.count * kSize};
}

template <class T>
class Cursor {
 public:
  [[gnu::noinline]] static Cursor at_start(const Operand& operand, const EdgeOrder& order,
                                           const Task& task) {
    Cursor cursor;
    cursor.data_ =
        static_cast<T*>(operand.data) + (operand.index ? 0 : task.begin * operand.edge_stride);
    cursor.index_ = operand.index ? operand.index + task.begin : kCounting.numbers;
    cursor.edge_stride_ = operand.edge_stride;
    cursor.row_stride_ = operand.row_stride;
    cursor.far_ = operand.edge_stride && operand.bytes > kCachedBytes;
    // Wide rows that are fetched into the first-level cache would crowd each other out, and narrow
    // ones go by too quickly for main memory.
    const int64_t bytes = operand.edge_stride * sizeof(T);
    const int64_t wanted = cursor.far_ ? (bytes > kCacheLine ? kEdgesAhead : 2 * kEdgesAhead)
                                       : (bytes > 2 * kCacheLine ? kEdgesAhead / 4 : kEdgesAhead);
    cursor.ahead_ = cursor.index_ + std::min(wanted, order.num_edges - task.end);
    return cursor;
  }

  // By a copy: an object whose address a call has seen could not live in registers.
  MPK_INLINE Cursor(const Operand& operand, const EdgeOrder& order, const Task& task) {
    const Cursor found = at_start(operand, order, task);
    *this = found;
  }

  // For rows that are known to be single numbers side by side, which saves a multiplication.
  MPK_INLINE Cursor with_unit_stride() const {
    Cursor unit = *this;
    unit.edge_stride_ = 1;
    return unit;
  }

  MPK_INLINE bool by_row() const { return row_stride_; }
  MPK_INLINE bool far() const { return far_; }
  MPK_INLINE T* row(int64_t row) const { return data_ + row * row_stride_; }
  MPK_INLINE T* at(int64_t row, int64_t edge) const {
    return this->row(row) + index_[edge] * edge_stride_;
  }

  // Prefetches one line of a later edge's row, to read it or to write it.
  template <bool kWrites>
  MPK_INLINE void prefetch_line(int64_t edge) const {
    const T* line = data_ + ahead_[edge] * edge_stride_;
    if (kWrites && !far_) return __builtin_prefetch(line, 1);
    __builtin_prefetch(line, 0, 2);
  }

  // Prefetches `count` elements, from `first` on, of the row that a later edge will use.
  template <Fetch kFetch, int kLines = 0>
  MPK_INLINE void prefetch(int64_t edge, int64_t first, int64_t count) const {
    const T* from = data_ + first + ahead_[edge] * edge_stride_;
    if constexpr (kFetch == Fetch::near) {
      __builtin_prefetch(from);
    } else {
      prefetch_lines<kLines>(from, count);
    }
  }

 private:
  Cursor() = default;

  T* data_;
  const int32_t *index_, *ahead_;
  int64_t edge_stride_, row_stride_;
  bool far_;
};

// Whether an output is too large to cache, and its rows are whole cache lines, or other units.
template <class T>
MPK_INLINE bool should_stream(const Operand& out, int unit = kCacheLine) {
  const uintptr_t row_bytes = (out.edge_stride + out.row_stride) * sizeof(T);
  return out.bytes > kStreamedBytes &&
         (reinterpret_cast<uintptr_t>(out.data) | row_bytes) % unit == 0;
}

}  // namespace mpk::inline MPK_TARGET
