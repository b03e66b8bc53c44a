// The edges among sampled nodes.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/sampling.h"
#include "cpu/sort.h"

namespace mpk {

// Writes the edges of `rows` that lead to `columns`, which are distinct and below `num_columns`,
// with both ends as positions among those. Returns how many. `out` has room for all of the rows'
// edges, and its offsets are not used.
int64_t induced_edges(const Csr& csr, std::span<const int32_t> rows,
                      std::span<const int32_t> columns, int64_t num_columns, const Sample& out);

}  // namespace mpk
