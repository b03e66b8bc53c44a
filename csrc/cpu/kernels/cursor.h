// Walking a task: its rows and edges, an operand's row for each, and the rows that come next.
#pragma once

#include "cpu/kernels.h"
#include "cpu/kernels/memory.h"

namespace mpk::inline MPK_TARGET {

// Calls visit(row, begin, end), with edges counted from the task's first.
template <class Visit>
MPK_INLINE void for_each_row(const Walk& walk, const Task& task, Visit visit) {
  int64_t begin = 0;
  for (int64_t row = task.first_row; row < task.end_row; ++row) {
    const int64_t end = (row + 1 < task.end_row ? walk.offsets[row + 1] : task.end) - task.begin;
    visit(row, begin, end);
    begin = end;
  }
}

// How the rows of later edges are asked for. From a cache, a row's first line is hint enough.
// From main memory every line is fetched, and into the second-level cache only: it has room for
// far more misses in flight than the first, which doubles the speed of a large gather.
enum class Fetch { near, far };
constexpr int kEdgesAhead = 32, kRowsAhead = 4;

constexpr int64_t kStreamedBytes = 16 << 20;

// Stands in for a missing index, so that the inner loops need not ask whether there is one.
constexpr struct Counting {
  int32_t numbers[kMaxTaskSize + kEdgesAhead];
  constexpr Counting() : numbers() {
    for (int i = 0; i < kMaxTaskSize + kEdgesAhead; ++i) numbers[i] = i;
  }
} kCounting;

template <class T>
class Cursor {
 public:
  MPK_INLINE Cursor(const Operand& operand, const Walk& walk, const Task& task)
      : data_(static_cast<T*>(operand.data) +
              (operand.index ? 0 : task.begin * operand.edge_stride)),
        index_(operand.index ? operand.index + task.begin : kCounting.numbers),
        edge_stride_(operand.edge_stride),
        row_stride_(operand.row_stride),
        far_(edge_stride_ && operand.bytes > kCachedBytes) {
    // Wide rows that are fetched into the first-level cache would crowd each other out.
    const bool crowds = !far_ && edge_stride_ * sizeof(T) > 2 * kCacheLine;
    const int64_t wanted = crowds ? kEdgesAhead / 4 : kEdgesAhead, left = walk.num_edges - task.end;
    ahead_ = index_ + (wanted < left ? wanted : left);
  }

  MPK_INLINE bool far() const { return far_; }
  MPK_INLINE T* row(int64_t row) const { return data_ + row * row_stride_; }
  MPK_INLINE T* at(int64_t row, int64_t edge) const {
    return this->row(row) + index_[edge] * edge_stride_;
  }

  // Claims the cache line that a later edge will write to.
  MPK_INLINE void claim(int64_t edge) const {
    __builtin_prefetch(data_ + ahead_[edge] * edge_stride_, 1);
  }

  // Asks for `count` elements, from `first` on, of the row that a later edge will use.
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
  T* data_;
  const int32_t *index_, *ahead_;
  int64_t edge_stride_, row_stride_;
  bool far_;
};

// Whether an output is too large to cache, and its rows are whole cache lines.
template <class T>
MPK_INLINE bool should_stream(const Operand& out) {
  const uintptr_t row_bytes = (out.edge_stride + out.row_stride) * sizeof(T);
  return out.bytes > kStreamedBytes &&
         (reinterpret_cast<uintptr_t>(out.data) | row_bytes) % kCacheLine == 0;
}

}  // namespace mpk::inline MPK_TARGET
