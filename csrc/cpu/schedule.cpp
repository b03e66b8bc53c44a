#include "cpu/schedule.h"

namespace mpk {

Schedule::Schedule(const EdgeOrder& order, int64_t task_size) {
  const int64_t* offsets = order.offsets;
  if (!offsets) {
    for (int64_t k = 0; k < order.num_edges; k += task_size) {
      tasks.push_back({0, 1, k, std::min(k + task_size, order.num_edges), -1});
    }
    return;
  }
  for (int64_t row = 0; row < order.num_rows;) {
    // A row costs as much as an edge, so that stretches of empty rows are split up too.
    const int64_t* start = offsets + row;
    const auto fits = [&](const int64_t& end) {
      return end - *start + (&end - start) <= task_size;
    };
    const int64_t* limit = start + 1 + std::min(task_size, order.num_rows - row);
    const int64_t end_row = std::partition_point(start + 1, limit, fits) - offsets - 1;
    if (end_row > row) {
      tasks.push_back({row, end_row, offsets[row], offsets[end_row], -1});
      row = end_row;
      continue;
    }
    const int64_t first_chunk = num_chunks;
    for (int64_t k = start[0]; k < start[1]; k += task_size) {
      tasks.push_back({row, row + 1, k, std::min(k + task_size, start[1]), num_chunks++});
    }
    hubs.push_back({order.node(row++), start[1] - start[0], first_chunk, num_chunks});
  }
}

}  // namespace mpk
