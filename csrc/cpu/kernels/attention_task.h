// What both attention kernels do with a task: find its rows, apply dropout, save its results.
#pragma once

#include <bit>

#include "core/attention.h"
#include "core/softmax.h"
#include "cpu/attention_call.h"
#include "cpu/kernels/cursor.h"

namespace mpk::inline MPK_TARGET {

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
      MPK_EACH (i, kLines) __builtin_prefetch(from + i * kCacheLine / sizeof(T), 0, 2);
    } else {
      prefetch_lines<0>(from, count);
    }
  }
  T* data_;
  int64_t stride_;
  const int32_t* ids_;
};

// Dropout's factor for each of a task's edges, which lie `pitch` apart, and each head of a group.
// One more vector is written past the last edge.
template <class S>
[[gnu::noinline]] void find_dropout_factors(const Attention& call, const AttentionTask& task,
                                            int pitch, int64_t first_head, S* factors) {
  using Ids = With<Register<S>, int>;
  const Dropout dropout{call.seed, call.threshold};
  const S kept_scale = call.kept_scale;
  const int shift = std::countr_zero(unsigned(pitch));
  const Ids edge_of = lane_numbers<Ids>() >> shift;
  const Ids heads = (lane_numbers<Ids>() & (pitch - 1)) + int(first_head);
  for (int i = 0, size = task.num_edges * pitch + kLanes<S>; i < size; i += kLanes<S>) {
    const Ids edges = shuffle(read<Ids>(task.edges + (i >> shift)), edge_of);
    const auto keeps = dropout.keeps(reinterpret<unsigned>(edges), reinterpret<unsigned>(heads));
    store(factors + i, convert<S>(keeps & 1) * kept_scale);
  }
}

template <class V>
MPK_INLINE void save_state(const AttentionPass& call, const AttentionTask& task, int64_t row,
                           int64_t first_head, int heads, SoftmaxState<V> state) {
  const bool whole = task.chunk < 0;
  auto* saved = static_cast<ScalarOf<V>*>(whole ? call.state : call.chunk_states) +
                (whole ? row : task.chunk) * 2 * call.heads + first_head;
  store_first(saved, state.row_max, heads);
  store_first(saved + call.heads, state.sum_exp, heads);
}

// Where the sums of a task's rows go: rows of the output, or a wide row for a hub's chunk.
template <class T>
class SumWriter {
 public:
  MPK_INLINE SumWriter(const RowSums& sums, const AttentionTask& task, int64_t column)
      : is_chunk_(task.chunk >= 0), stride_(is_chunk_ ? 0 : sums.out.row_stride) {
    data_ = static_cast<T*>(sums.out.data) + column;
    if (is_chunk_)
      data_ = static_cast<Wide<T>*>(sums.chunks) + task.chunk * sums.out.row_stride + column;
  }

  template <int N>
  MPK_INLINE void write(int64_t node, const Register<T> (&vectors)[N]) const {
    if (HalfPrecision<T> && is_chunk_) {
      MPK_EACH (j, N) store(static_cast<Wide<T>*>(data_) + j * kLanes<T>, vectors[j]);
    } else {
      MPK_EACH (j, N) store(static_cast<T*>(data_) + node * stride_ + j * kLanes<T>, vectors[j]);
    }
  }

  MPK_INLINE void write_first(int64_t node, Register<T> vector, int count) const {
    if (HalfPrecision<T> && is_chunk_)
      return store_first(static_cast<Wide<T>*>(data_), vector, count);
    store_first(static_cast<T*>(data_) + node * stride_, vector, count);
  }

 private:
  bool is_chunk_;
  int64_t stride_;
  void* data_;
};

}  // namespace mpk::inline MPK_TARGET
