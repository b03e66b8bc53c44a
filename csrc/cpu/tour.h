// A CSR with its rows in a better order than that of their ids: rows that share a neighbour come
// together, while its features are still in the cache. Within a row nothing moves, so a kernel
// gives the same bits on the tour as on the CSR.
#pragma once

#include "cpu/operand.h"
#include "cpu/sort.h"

namespace mpk {

// Fills `tour` and its `nodes`: see Walk. Returns false instead if too little would be gained.
bool plan_tour(const Csr& csr, int64_t num_rows, int64_t num_neighbours, const Csr& tour,
               int32_t* nodes, int threads);

}  // namespace mpk
