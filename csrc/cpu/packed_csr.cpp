#include "cpu/packed_csr.h"

#include <algorithm>

#include "cpu/concat.h"

namespace mpk {

PackedCsr::PackedCsr(const int32_t* rows, const int32_t* neighbours, int64_t num_edges,
                     int64_t num_rows, int64_t num_neighbours)
    : num_edges_(num_edges),
      num_rows_(num_rows),
      num_neighbours_(num_neighbours),
      words_(new int64_t[num_words()]) {
  sort_edges(rows, neighbours, num_edges, num_rows, csr(), 1);
}

Csr PackedCsr::csr() const {
  auto* ids = reinterpret_cast<int32_t*>(words_.get() + num_rows_ + 1);
  return {words_.get(), ids, ids + num_edges_};
}

void PackedCsr::concat(std::span<const PackedCsr* const> parts, const Csr& out) {
  InterruptPoll poll;
  int64_t row = 0, edge = 0, neighbour = 0;
  for (size_t i = 0; i < parts.size(); ++i) {
    // A part ends before the processor has learnt to fetch it.
    const PackedCsr &part = *parts[i], &later = *parts[std::min(i + 2, parts.size() - 1)];
    for (int64_t word = 0; word < std::min<int64_t>(later.num_words(), 128); word += 8) {
      __builtin_prefetch(&later.words_[word]);
    }
    const Csr own = part.csr();
    copy_shifted(own.offsets, part.num_rows_, edge, out.offsets + row);
    copy_shifted<int32_t>(own.neighbours, part.num_edges_, neighbour, out.neighbours + edge);
    copy_shifted<int32_t>(own.edge_ids, part.num_edges_, edge, out.edge_ids + edge);
    row += part.num_rows_, edge += part.num_edges_, neighbour += part.num_neighbours_;
    poll.after(part.num_words());
  }
  out.offsets[row] = edge;
}

}  // namespace mpk
