// What both attention kernels do with a task: find its rows, apply dropout, save its results.
#pragma once

#include <bit>

#include "core/attention.h"
#include "core/softmax.h"
#include "cpu/attention_call.h"
#include "cpu/kernels/cursor.h"

namespace mpk::inline MPK_TARGET {

// The ids of a task's edges. Valid ids go on past its end, so that loops need neither a tail nor a
// limit to their prefetches.
struct TaskIds {
  static constexpr int kSpare = kEdgesAhead + kMaxLanes;
  using List = int32_t[kAttentionTaskSize + kSpare];
  List rows, neighbours, edges;

  void list(const AttentionPass& call, const Task& task) {
    const int count = task.end - task.begin, size = count + kSpare;
    const int known = std::min<int64_t>(size, call.order.num_edges - task.begin);
    if (call.order.offsets) {
      for_each_row(call.order, task, [&](int64_t row, int64_t begin, int64_t end) {
        // Whole vectors, so that most rows take one step. The next row overwrites the excess.
        do store(rows + begin, splat<Register<int>>(row));
        while ((begin += kLanes<int>) < end);
      });
      std::memcpy(neighbours, call.k.index + task.begin, known * sizeof(int32_t));
      std::memcpy(edges, call.edge_ids + task.begin, known * sizeof(int32_t));
    } else {
      for (int i = 0; i < known; ++i) rows[i] = neighbours[i] = task.begin + i;
    }
    for (int i = count; i < size; ++i) rows[i] = call.order.node(task.first_row);
    for (int i = known; i < size; ++i) neighbours[i] = edges[i] = 0;
  }
};

// A field's row for each of a task's edges, from some column on.
template <class T>
class Rows {
 public:
  MPK_INLINE Rows(const Operand& field, int64_t column, const int32_t* ids)
      : data_(static_cast<T*>(field.data) + column),
        stride_(field.edge_stride + field.row_stride),
        ids_(ids) {}

  MPK_INLINE T* row(int64_t id) const { return data_ + id * stride_; }
  MPK_INLINE T* operator[](int64_t edge) const { return row(ids_[edge]); }

  // So much is done for each edge that the processor cannot look far ahead by itself.
  template <int kVectors = 0>
  MPK_INLINE void prefetch(int64_t edge, int64_t count = 0) const {
    fetch<kVectors>((*this)[edge + kEdgesAhead], count);
  }

 private:
  template <int kVectors>
  static MPK_INLINE void fetch(const T* from, int64_t count) {
    constexpr int kLines = kLinesOf<T, kVectors>;
    if constexpr (kLines > 0) {
      MPK_UNROLL
      for (int i = 0; i < kLines; ++i) __builtin_prefetch(from + i * kCacheLine / sizeof(T), 0, 2);
    } else {
      prefetch_lines<0>(from, count);
    }
  }
  T* data_;
  int64_t stride_;
  const int32_t* ids_;
};

// Dropout's factors for a vector in which edges lie `pitch` lanes apart.
template <class V>
struct DropoutFactors {
  using Ids = With<V, int>;

  MPK_INLINE DropoutFactors(const Attention& call, int pitch, int64_t first_head)
      : dropout{call.seed, call.threshold},
        kept_scale(call.kept_scale),
        edge_of(lane_numbers<Ids>() >> std::countr_zero(unsigned(pitch))),
        heads((lane_numbers<Ids>() & (pitch - 1)) + int(first_head)) {}

  MPK_INLINE V operator()(const int32_t* edge_ids) const {
    const Ids edges = shuffle(read<Ids>(edge_ids), edge_of);
    const auto keeps = dropout.keeps(reinterpret<unsigned>(edges), reinterpret<unsigned>(heads));
    return convert<ScalarOf<V>>(keeps & 1) * kept_scale;
  }

  Dropout dropout;
  ScalarOf<V> kept_scale;
  Ids edge_of, heads;
};

template <class V>
MPK_INLINE void save_state(const AttentionPass& call, const Task& task, int64_t row,
                           int64_t first_head, int heads, SoftmaxState<V> state) {
  const bool whole = task.chunk < 0;
  auto* saved = static_cast<ScalarOf<V>*>(whole ? call.state : call.chunk_states) +
                (whole ? row : task.chunk) * 2 * call.heads + first_head;
  store_first(saved, state.row_max, heads);
  store_first(saved + call.heads, state.sum_exp, heads);
}

// Calls write(where the sums of a row go): a row of the output, or a wide one for a hub's chunk.
template <class T, class Write>
MPK_INLINE void save_sums(const RowSums& sums, const Task& task, int64_t row, Write write) {
  if (task.chunk < 0) return write(static_cast<T*>(sums.out.data) + row * sums.out.row_stride);
  write(static_cast<Wide<T>*>(sums.chunks) + task.chunk * sums.out.row_stride);
}

}  // namespace mpk::inline MPK_TARGET
