// Attention takes a row's edges in blocks: as many as have a number each in 16 bytes.
//
// A row's last block may have empty slots. A block's rows are found once, and then serve every head
// and column. So no loop needs to know the shape when it is compiled, though the usual shapes get
// unrolled copies. Between the stages of a pass,
// a buffer holds a number for each block, head and edge, in that order. The heads that share a
// vector there are a group, and a block's last group is padded.
#pragma once

#include "core/attention.h"
#include "core/exponential.h"
#include "cpu/kernels.h"
#include "cpu/kernels/runs.h"

namespace mpk::inline MPK_TARGET {

template <class T>
constexpr int kBlockEdges = kBlockBytes / sizeof(Wide<T>);

constexpr int kGroupHeads = kVectorBytes / kBlockBytes;

// A number for each edge of a block.
template <class T>
using Block = Vector<Wide<T>, kBlockEdges<T>>;

// A block's ids, once for each head of a group.
template <class T>
MPK_INLINE auto ids_of_group(const int32_t* ids) {
  const auto block = read<With<Block<T>, int>>(ids);
  return [&]<int... i>(std::integer_sequence<int, i...>) MPK_LAMBDA {
    return __builtin_shufflevector(block, block, i % kBlockEdges<T>...);
  }(std::make_integer_sequence<int, kLanes<T>>{});
}

// Some of a task's blocks, which go through the stages together.
template <class T>
struct Batch {
  static constexpr int kEdges = kBlockEdges<T>;

  // How far apart blocks lie in a buffer.
  MPK_INLINE int64_t pitch() const { return (heads * kEdges + kLanes<T> - 1) & -kLanes<T>; }

  MPK_INLINE int64_t size() const { return (end - begin) / kEdges * pitch(); }

  // Calls visit(offset) for each vector of a buffer.
  template <class Visit>
  MPK_INLINE void for_each_vector(Visit visit) const {
    for (int64_t i = 0, end = size(); i < end; i += kLanes<T>) visit(i);
  }

  MPK_INLINE auto is_empty(int64_t slot) const {
    return convert<ScalarOf<IntegersLike<Block<T>>>>(ids_of_group<T>(task.neighbours + slot)) < 0;
  }
  MPK_INLINE bool ends_row(int64_t slot) const {
    return task.nodes[slot + kEdges] != task.nodes[slot];
  }

  const AttentionTask& task;
  int64_t heads;
  int64_t begin, end;  // slots
  int64_t ahead;       // how many slots ahead rows are prefetched
};

// Calls visit(the batch), whose number of heads is a constant if it is a usual one.
template <class T, class Visit>
MPK_INLINE void with_usual_heads(const Batch<Wide<T>> batch, Visit visit) {
  const auto with = [&](int64_t heads) MPK_LAMBDA {
    visit(Batch<Wide<T>>{batch.task, heads, batch.begin, batch.end, batch.ahead});
  };
  if constexpr (std::is_same_v<T, float>) {
    if (batch.heads == 4) return with(4);
    if (batch.heads == 8) return with(8);
  }
  visit(batch);
}

// A field's row for each id, of which a kernel uses `columns`.
template <class T>
struct Rows {
  MPK_INLINE Rows(const Operand& field, int64_t columns)
      : data(static_cast<T*>(field.data)),
        stride(field.edge_stride + field.row_stride),
        columns(columns),
        straddles(kCacheLine % (stride * sizeof(T) | !stride) && stride * sizeof(T) % kCacheLine) {}

  MPK_INLINE T* operator[](int64_t id) const { return data + id * stride; }

  // Row by row: taking each line of all N rows in turn makes attention a fifth slower.
  template <int N>
  MPK_INLINE void prefetch(const T* const* rows, int64_t columns) const {
    MPK_EACH (j, N) {
      const T* row = rows[j];
      int64_t column = 0;
      do __builtin_prefetch(row + column, 0, 2);
      while ((column += kCacheLine / sizeof(T)) < columns);
      if (straddles) __builtin_prefetch(row + columns - 1, 0, 2);
    }
  }

  // For a field of the rows' own nodes, at a row's last block.
  MPK_INLINE void prefetch_later(const AttentionTask& task, int64_t slot) const {
    const T* row = (*this)[task.later_nodes[slot]];
    prefetch<1>(&row, columns);
  }

  T* data;
  int64_t stride, columns;
  bool straddles;  // whether a row may end in one more cache line than its length needs
};

// A field's row for each slot of a task. An empty slot has zeros, which add nothing to a sum.
template <class T>
struct SlotRows {
  [[gnu::noinline]] SlotRows(const Operand& operand, int64_t columns, const AttentionTask& task,
                             const int32_t* ids)
      : field(operand, columns) {
    // Few vector units multiply 64-bit integers. Doubles are as exact, and kRounder converts them.
    using Offsets = Register<double>;
    const double stride = field.stride * sizeof(T);
    const auto address = [](auto bits) { return splat<Register<int64_t>>(read<int64_t>(&bits)); };
    const auto first = address(field.data) - address(kRounder<Offsets>),
               zeros = address(task.zeros);
    const int64_t end = columns && !field.data ? 0 : task.num_slots + kSpareSlots;
    for (int64_t slot = 0; slot < end; slot += kLanesOf<Offsets>) {
      const Offsets id = convert<double>(read<With<Offsets, int>>(ids + slot));
      const auto row = first + reinterpret<int64_t>(id * stride + kRounder<Offsets>);
      store(reinterpret_cast<int64_t*>(rows + slot), id < 0 ? zeros : row);
    }
  }

  template <int N>
  MPK_INLINE void find(int64_t slot, const T* (&block)[N]) const {
    MPK_EACH (i, N) block[i] = rows[slot + i];
  }

  Rows<T> field;
  const T* rows[kMaxSlots];
};

// Calls visit(where a node's sums go): its row of the output, or a wide row for a hub's chunk.
template <class T, class Visit>
MPK_INLINE void with_output(const RowSums& sums, const AttentionTask& task, int64_t node,
                            Visit visit) {
  const int64_t stride = sums.out.row_stride;
  const auto own_row = [&] { return static_cast<T*>(sums.out.data) + node * stride; };
  const auto chunk = [&] { return static_cast<Wide<T>*>(sums.chunks) + task.chunk * stride; };
  if constexpr (HalfPrecision<T>) {
    task.chunk < 0 ? visit(own_row()) : visit(chunk());
  } else {
    visit(task.chunk < 0 ? own_row() : chunk());
  }
}

}  // namespace mpk::inline MPK_TARGET
