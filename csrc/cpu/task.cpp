#include "cpu/task.h"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>

namespace mpk {
namespace {

constexpr int64_t kStreamedBytes = 16 << 20;

// Stands in for a missing index.
constexpr auto kCounting = [] {
  std::array<int32_t, kMaxTaskSize + 2 * kEdgesAhead> numbers{};
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}();

// Wide rows that are fetched into the first-level cache would crowd each other out, and narrow ones
// go by too quickly for main memory.
int64_t prefetch_distance(int64_t row_bytes, bool far) {
  if (far) return row_bytes > kCacheLine ? kEdgesAhead : 2 * kEdgesAhead;
  return row_bytes > 2 * kCacheLine ? kEdgesAhead / 4 : kEdgesAhead;
}

int stream_alignment(const Operand& operand, int element_size) {
  if (operand.bytes <= kStreamedBytes) return 0;
  const uintptr_t row_bytes = (operand.edge_stride + operand.row_stride) * element_size;
  return 1 << std::countr_zero(reinterpret_cast<uintptr_t>(operand.data) | row_bytes | kCacheLine);
}

}  // namespace

TaskRows rows_of(const EdgeOrder& order, const Task& task) {
  const int64_t count = task.end_row - task.first_row;
  return {.nodes = order.nodes ? order.nodes + task.first_row : kCounting.data(),
          // A lone row may be a chunk of a hub, or belong to an edge order without offsets.
          .ends = count > 1 ? order.offsets + task.first_row + 1 : &task.end,
          .count = count,
          .first_node = order.nodes ? 0 : task.first_row,
          .first_edge = task.begin};
}

TaskOperand operand_of(const Operand& operand, int element_size, const EdgeOrder& order,
                       const Task& task) {
  const int64_t row_bytes = operand.edge_stride * element_size;
  const int32_t* index = operand.index ? operand.index + task.begin : kCounting.data();
  const bool far = row_bytes && operand.bytes > kCachedBytes;
  return {.data = static_cast<char*>(operand.data) + (operand.index ? 0 : task.begin * row_bytes),
          .index = index,
          .ahead = index + std::min(prefetch_distance(row_bytes, far), order.num_edges - task.end),
          .edge_stride = row_bytes,
          .row_stride = operand.row_stride * element_size,
          .gathers = operand.index != nullptr,
          .far = far,
          .stream_alignment = stream_alignment(operand, element_size)};
}

void list_nodes(const TaskRows& rows, int32_t* nodes) {
  constexpr int kStep = 16;
  int64_t begin = 0;
  for (int64_t row = 0; row < rows.count; ++row) {
    const int32_t node = rows.first_node + rows.nodes[row];
    const int64_t end = rows.ends[row] - rows.first_edge;
    const auto step = [=](int32_t* to) {
#pragma GCC unroll 16
      for (int i = 0; i < kStep; ++i) to[i] = node;
    };
    // Most rows take one step, and so no branch that depends on their length. The next row
    // overwrites the excess.
    step(nodes + begin);
    while ((begin += kStep) < end) step(nodes + begin);
    begin = end;
  }
  std::fill_n(nodes + begin, kSpareNodes, rows.first_node + rows.nodes[0]);
}

TaskOperand operand_by_edge(const Operand& operand, int element_size, const int32_t* nodes) {
  const int64_t row_bytes = operand.row_stride * element_size;
  const bool far = operand.bytes > kCachedBytes;
  return {.data = static_cast<char*>(operand.data),
          .index = nodes,
          .ahead = nodes + prefetch_distance(row_bytes, far),
          .edge_stride = row_bytes,
          .row_stride = 0,
          .gathers = true,
          .far = far,
          .stream_alignment = 0};
}

RowPrefetch row_prefetch(const Operand& operand, int element_size, Columns columns) {
  if (!operand.row_stride) return {};
  return {static_cast<const char*>(operand.data) + columns.first * element_size,
          operand.row_stride * element_size, columns.count * element_size};
}

}  // namespace mpk
