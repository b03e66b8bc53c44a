#pragma once

#include <cstdint>

namespace mpk {

// Groups edges by row with a stable counting sort, which fills the three arrays of a CSR.
void sort_edges(const int32_t* rows, const int32_t* neighbours, int64_t num_edges, int64_t num_rows,
                int64_t* offsets, int32_t* sorted_neighbours, int32_t* edge_ids);

}  // namespace mpk
