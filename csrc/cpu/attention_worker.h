// Lays a task out for the attention kernels.
#pragma once

#include <algorithm>
#include <memory>
#include <utility>

#include "core/softmax.h"
#include "cpu/attention_call.h"
#include "cpu/kernels/memory.h"

namespace mpk {

// A thread's task, with its scratch memory.
class AttentionWorker {
 public:
  template <class T>
  const AttentionTask& describe(const AttentionPass& call, const Task& task, int64_t number) {
    if (!memory_) allocate(call, sizeof(Wide<T>));
    task_.number = number, task_.chunk = task.chunk;
    fill_slots<T>(call, task);
    if (task_.packed_ids == places_) number_within_rows();
    return task_;
  }

 private:
  struct alignas(kCacheLine) Line {
    char bytes[kCacheLine];
  };

  static bool has_edge_fields(const AttentionPass& call) {
    return call.bias.rows.data || call.weight.rows.data || call.weight_gradient.data;
  }

  void allocate(const AttentionPass& call, int64_t wide_size) {
    const HeadLayout& layout = call.layout;
    const auto lines = [&](int64_t size) { return size * wide_size / kCacheLine + 1; };
    const int64_t row = lines(layout.destination.size);  // the longest
    const int64_t blocks = std::min<int64_t>(kMaxBlocks, call.order.num_edges);
    const int64_t buffer =
        has_edge_fields(call) ? lines(blocks * layout.groups * layout.block_size) : 0;
    const auto rows = {&task_.own, &task_.vector, &task_.score_sums, &task_.value_sums,
                       &task_.vector_sums};
    void* const all_packed = (call.by_source ? call.destinations : call.sources).data;
    const int64_t degree = std::min<int64_t>(kAttentionTaskSize, call.order.num_edges);
    const int64_t packed = all_packed ? 0 : lines((1 + degree) * layout.source.size);
    memory_.reset(new Line[rows.size() * row + 2 * buffer + packed]);
    Line* next = memory_.get();
    std::fill_n(next, rows.size() * row, Line{});
    for (void** scratch : rows) *scratch = std::exchange(next, next + row);
    for (void** scratch : {&task_.biases, &task_.weights}) {
      *scratch = std::exchange(next, next + buffer);
    }
    if (packed) std::fill_n(next, lines(layout.source.size), Line{});
    task_.packed = packed ? next : all_packed;
    task_.packed_ids = packed ? places_ : task_.neighbours;
  }

  // Each row's sources will be packed in turn, in the order of its edges.
  void number_within_rows() {
    for (int row = 0; row < task_.num_rows; ++row) {
      const int first = task_.row_starts[row], end = task_.row_starts[row + 1];
      for (int i = first; i < end; ++i) places_[i] = task_.neighbours[i] < 0 ? -1 : i - first;
    }
    std::fill_n(places_ + task_.num_slots, kSpareSlots, -1);
  }

  template <class T>
  void fill_slots(const AttentionPass& call, const Task& task) {
    const bool needs_edges = call.threshold || has_edge_fields(call);
    const TaskRows rows = rows_of(call.order, task);
    const int32_t *neighbours = call.neighbours, *edges = call.edge_ids;
    const int64_t num_edges = call.order.num_edges;
    // Fills whole blocks from this many positions.
    const auto fill = [=, this](int64_t slot, int64_t position, int count) MPK_LAMBDA {
      using Ids = Vector<int32_t, kBlockEdges>;
      const auto copy = [=](const int32_t* from, int i) MPK_LAMBDA {
        Ids ids = {};
        if (position + i + kBlockEdges <= num_edges) [[likely]] {
          ids = read<Ids>(from + position + i);
        } else {
          for (int j = 0; position + i + j < num_edges; ++j) ids[j] = from[position + i + j];
        }
        return ids | (lane_numbers<Ids>() >= count - i);
      };
      for (int i = 0; i < count; i += kBlockEdges) {
        store(task_.neighbours + slot + i, copy(neighbours, i));
        if (needs_edges) store(task_.edges + slot + i, copy(edges, i));
      }
    };
    int slot = 0, num_rows = 0;
    for (int64_t row = 0, position = task.begin; row < rows.count; position = rows.ends[row++]) {
      const int64_t node = rows.first_node + rows.nodes[row], degree = rows.ends[row] - position;
      if (degree == 0) {
        clear_row<T>(call, node);
        continue;
      }
      fill(slot, position, degree);
      task_.nodes[num_rows] = node;
      task_.row_starts[num_rows++] = slot;
      slot += (degree + kBlockEdges - 1) & -kBlockEdges;
    }
    task_.num_rows = num_rows, task_.num_slots = task_.row_starts[num_rows] = slot;
    for (int i = 0; i < kRowsAhead; ++i) {
      task_.nodes[num_rows + i] = rows.first_node + rows.nodes[rows.count + i];
    }
    fill(slot, task.end, kSpareSlots);
  }

  // The results of a node that has no edges.
  template <class T>
  static void clear_row(const AttentionPass& call, int64_t node) {
    for (const Operand& out : {call.values.out, call.own_gradient.out}) {
      if (!out.data) continue;
      std::fill_n(static_cast<T*>(out.data) + node * out.row_stride, out.row_stride, T{});
    }
    if (!call.state) return;
    const SoftmaxState<Wide<T>> empty;
    const int64_t heads = call.layout.heads;
    auto* saved = static_cast<Wide<T>*>(call.state) + 2 * heads * node;
    std::fill_n(std::fill_n(saved, heads, empty.row_max), heads, empty.sum_exp);
  }

  AttentionTask task_;
  int32_t places_[kMaxSlots];  // of the slots within their rows, or -1
  std::unique_ptr<Line[]> memory_;
};

}  // namespace mpk
