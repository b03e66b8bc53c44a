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
    return task_;
  }

 private:
  struct alignas(kCacheLine) Line {
    char bytes[kCacheLine];
  };

  void allocate(const Attention& call, int64_t wide_size) {
    const int64_t width = std::max({call.score_width, call.value_width, int64_t{4}});
    const int64_t row = call.heads * ((width * wide_size - 1) / kCacheLine + 1);
    const int64_t blocks = std::min<int64_t>(kMaxBlocks, call.order.num_edges);
    // The odd lines also keep the buffers from competing for the same sets of the cache.
    const int64_t buffer = blocks * ((call.heads * kBlockBytes - 1) / kCacheLine + 1) + 9;
    const int64_t rows = 2 + std::size(task_.sums);
    memory_.reset(new Line[rows * row + std::size(task_.buffers) * buffer]);
    Line* next = memory_.get();
    std::fill_n(next, rows * row, Line{});
    task_.zeros = std::exchange(next, next + row);
    task_.discarded = std::exchange(next, next + row);
    for (void*& sums : task_.sums) sums = std::exchange(next, next + row);
    for (void*& numbers : task_.buffers) numbers = std::exchange(next, next + buffer);
  }

  template <class T>
  void fill_slots(const AttentionPass& call, const Task& task) {
    constexpr int kEdges = kBlockBytes / sizeof(Wide<T>);
    const bool needs_edges = call.threshold || call.bias.rows.data || call.weight.rows.data ||
                             call.weight_gradient.data || call.score_gradients.data;
    const TaskRows rows = rows_of(call.order, task);
    const int32_t *neighbours = call.v.index, *edges = call.edge_ids;
    const int64_t num_edges = call.order.num_edges;
    // Fills slots from this many positions. It writes whole steps, and the next row covers the
    // excess.
    const auto fill = [=, this](int64_t slot, int32_t node, int64_t position, int count)
                          MPK_LAMBDA {
                            using Ids = Vector<int32_t, 4>;
                            const auto copy = [=](const int32_t* from, int i) MPK_LAMBDA {
                              Ids ids = {};
                              if (position + i + 4 <= num_edges) [[likely]] {
                                ids = read<Ids>(from + position + i);
                              } else {
                                for (int j = 0; position + i + j < num_edges; ++j)
                                  ids[j] = from[position + i + j];
                              }
                              return ids | (lane_numbers<Ids>() >= count - i);
                            };
                            for (int i = 0; i < count; i += 4) {
                              store(task_.nodes + slot + i, splat<Ids>(node));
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
      fill(slot, node, position, degree);
      task_.row_ends[num_rows++] = slot += (degree + kEdges - 1) / kEdges * kEdges;
      task_.later_nodes[slot - kEdges] = rows.first_node + rows.nodes[row + kRowsAhead];
    }
    task_.num_rows = num_rows, task_.num_slots = slot;
    fill(slot, -1, task.end, kSpareSlots);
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
    auto* saved = static_cast<Wide<T>*>(call.state) + 2 * call.heads * node;
    std::fill_n(std::fill_n(saved, call.heads, empty.row_max), call.heads, empty.sum_exp);
  }

  AttentionTask task_;
  std::unique_ptr<Line[]> memory_;
};

}  // namespace mpk
