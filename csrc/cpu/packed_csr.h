// A small graph's CSR in one block of memory, for the batches that it joins. As three tensors, it
// would take longer to make and to find than to sort.
#pragma once

#include <memory>
#include <span>

#include "cpu/sort.h"

namespace mpk {

class PackedCsr {
 public:
  PackedCsr(const int32_t* rows, const int32_t* neighbours, int64_t num_edges, int64_t num_rows,
            int64_t num_neighbours);

  // The CSR that has the parts as its diagonal blocks.
  static void concat(std::span<const PackedCsr* const> parts, const Csr& out);

 private:
  Csr csr() const;
  int64_t num_words() const { return num_rows_ + 1 + num_edges_; }

  int64_t num_edges_, num_rows_, num_neighbours_;
  std::unique_ptr<int64_t[]> words_;  // the offsets, and then two ids to a word
};

}  // namespace mpk
