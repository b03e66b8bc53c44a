// Row reordering: a copy of a CSR in which rows that share a neighbour come together, while its
// features are still in the cache. Within a row nothing moves, so a kernel gives the same bits on
// either CSR.
#pragma once

#include "cpu/operand.h"
#include "cpu/sort.h"

namespace mpk {

// Fills `reordered` and its `nodes` (see EdgeOrder), or returns false if too little would be
// gained.
bool reorder_rows(const Csr& csr, int64_t num_rows, int64_t num_neighbours, const Csr& reordered,
                  int32_t* nodes, int threads);

}  // namespace mpk
