// How the steps of an edge program find their values.
#pragma once

#include "cpu/instruction.h"
#include "cpu/kernels/memory.h"

namespace mpk::inline MPK_TARGET {

constexpr int kBlockVectors = kVectorBytes < 64 ? 8 : 4;
static_assert(kBlockVectors * kVectorBytes <= kBufferSlack);

template <class S>
MPK_INLINE S* buffer(const EdgeTile& tile, const Location& location) {
  return reinterpret_cast<S*>(tile.scratch + location.at);
}

// The rows of the tile's edges, in a buffer or in a tensor.
template <class T>
class RowsOf {
 public:
  MPK_INLINE RowsOf(const EdgeTile& tile, const Location& location)
      : data_(tile.scratch), index_(tile.counting), stride_(location.stride) {
    if (location.is_operand) {
      const TaskOperand& rows = tile.by_edge[location.at];
      data_ = rows.data, index_ = rows.index + tile.first, stride_ = rows.edge_stride;
      gathers_ = rows.gathers;
      if (location.prefetches && gathers_ && rows.ahead) ahead_ = rows.ahead + tile.first;
    } else {
      data_ += location.at;
    }
  }

  MPK_INLINE T* row(int k) const { return reinterpret_cast<T*>(data_ + index_[k] * stride_); }

  // Some columns of a later edge's row, if this step is to ask for them.
  template <int kLines = 0>
  MPK_INLINE void prefetch(int k, int64_t first, int64_t count) const {
    if (ahead_) [[unlikely]] {
      prefetch_lines<kLines>(reinterpret_cast<T*>(data_ + ahead_[k] * stride_) + first, count);
    }
  }

  // Whether rows of this width follow each other without gaps.
  MPK_INLINE bool is_flat(int64_t width) const {
    return !gathers_ && stride_ == width * int64_t{sizeof(T)};
  }

 private:
  char* data_;
  const int32_t *index_, *ahead_ = nullptr;
  int64_t stride_;
  bool gathers_ = false;
};

// The rows that a step loops over. If all its values are flat, they count as one long row.
struct Extent {
  MPK_INLINE Extent(const Instruction& step, const EdgeTile& tile, bool is_flat)
      : count(is_flat ? tile.count > 0 : tile.count),
        width(is_flat ? tile.count * step.width : step.width) {}

  int64_t count, width;
};

// Calls visit.operator()<kVectors>(column) for ever smaller blocks of a row's whole vectors, and
// returns how many columns they cover. The visitor loops over the edges, so the inner loop has no
// branch that depends on the width.
template <class T, int kVectors = kBlockVectors, class Visit>
MPK_INLINE int64_t each_block(int64_t width, Visit visit, int64_t column = 0) {
  for (; column + kVectors * kLanes<T> <= width; column += kVectors * kLanes<T>) {
    visit.template operator()<kVectors>(column);
  }
  if constexpr (kVectors > 1) return each_block<T, kVectors / 2>(width, visit, column);
  return column;
}

}  // namespace mpk::inline MPK_TARGET
