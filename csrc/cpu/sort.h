#pragma once

#include <cstdint>

namespace mpk {

struct Csr {
  int64_t* offsets;
  int32_t *neighbours, *edge_ids;
};

// Groups the edges by row. Within a row they stay in the order of their ids.
void sort_edges(const int32_t* rows, const int32_t* neighbours, int64_t num_edges, int64_t num_rows,
                const Csr& csr, int threads);

}  // namespace mpk
