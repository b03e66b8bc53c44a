#include "cpu/sort.h"

#include <algorithm>
#include <numeric>

namespace mpk {

void sort_edges(const int32_t* rows, const int32_t* neighbours, int64_t num_edges, int64_t num_rows,
                int64_t* offsets, int32_t* sorted_neighbours, int32_t* edge_ids) {
  std::fill_n(offsets, num_rows + 1, 0);
  for (int64_t edge = 0; edge < num_edges; ++edge) ++offsets[rows[edge]];
  std::partial_sum(offsets, offsets + num_rows + 1, offsets);

  // Filling each row from its end leaves its offset at its start.
  constexpr int64_t kAhead = 16;
  for (int64_t edge = num_edges - 1; edge >= 0; --edge) {
    if (edge >= 2 * kAhead) {
      __builtin_prefetch(offsets + rows[edge - 2 * kAhead]);
      const int64_t later = offsets[rows[edge - kAhead]] - 1;
      __builtin_prefetch(sorted_neighbours + later, 1);
      __builtin_prefetch(edge_ids + later, 1);
    }
    const int64_t position = --offsets[rows[edge]];
    sorted_neighbours[position] = neighbours[edge];
    edge_ids[position] = static_cast<int32_t>(edge);
  }
}

}  // namespace mpk
