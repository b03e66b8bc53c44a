#include "cpu/induced.h"

#include <bit>
#include <vector>

namespace mpk {
namespace {

// Lists the edges of `rows` for which `keeps(place, slot)` holds. That fills the slot either way,
// since which edges stay cannot be predicted.
template <class Keeps>
int64_t list_edges(const Csr& csr, std::span<const int32_t> rows, int32_t* out_rows, Keeps keeps) {
  constexpr size_t kAhead = 8;
  int64_t found = 0;
  InterruptPoll poll;
  for (size_t row = 0; row < rows.size(); ++row) {
    if (row + 2 * kAhead < rows.size()) {
      __builtin_prefetch(csr.offsets + rows[row + 2 * kAhead]);
      __builtin_prefetch(csr.neighbours + csr.offsets[rows[row + kAhead]]);
      __builtin_prefetch(csr.edge_ids + csr.offsets[rows[row + kAhead]]);
    }
    const int64_t first = csr.offsets[rows[row]], end = csr.offsets[rows[row] + 1];
    for (int64_t place = first; place < end; ++place) {
      out_rows[found] = row;
      found += keeps(place, found);
    }
    poll.after(end - first + 1);
  }
  return found;
}

// For many columns, which pay for a table of every node's position.
int64_t induce_by_table(const Csr& csr, std::span<const int32_t> rows,
                        std::span<const int32_t> columns, int64_t num_columns, const Sample& out) {
  std::vector<int32_t> positions(num_columns, -1);
  interruptible_for(columns.size(), [&](int64_t i) { positions[columns[i]] = i; });
  return list_edges(csr, rows, out.rows, [&](int64_t place, int64_t slot) {
    out.edge_ids[slot] = csr.edge_ids[place];
    return (out.neighbours[slot] = positions[csr.neighbours[place]]) >= 0;
  });
}

// For few, when most edges lead elsewhere. A bit for each id's low part rules out nearly all those.
int64_t induce_by_filter(const Csr& csr, std::span<const int32_t> rows,
                         std::span<const int32_t> columns, int64_t num_columns, const Sample& out) {
  const uint64_t mask = std::bit_ceil(32 * columns.size() + 64) - 1;
  std::vector<uint64_t> filter(mask / 64 + 1);
  for (const int32_t node : columns) filter[(node & mask) / 64] |= uint64_t{1} << node % 64;
  const int64_t found = list_edges(csr, rows, out.rows, [&](int64_t place, int64_t slot) {
    const uint32_t node = out.neighbours[slot] = csr.neighbours[place];
    out.edge_ids[slot] = place;
    return filter[(node & mask) / 64] >> node % 64 & 1;
  });

  std::vector<int32_t> old_ids(std::min(std::ssize(columns) + found, num_columns) + 1);
  Renumbering renumbering(num_columns, old_ids.size() - 1, old_ids.data());
  renumbering.append(columns.data(), columns.size());
  renumbering.number(out.neighbours, found, out.neighbours);
  int64_t kept = 0;
  interruptible_for(found, [&](int64_t i) {
    out.rows[kept] = out.rows[i];
    out.edge_ids[kept] = csr.edge_ids[out.edge_ids[i]];
    out.neighbours[kept] = out.neighbours[i];
    kept += out.neighbours[i] < std::ssize(columns);
  });
  return kept;
}

}  // namespace

int64_t induced_edges(const Csr& csr, std::span<const int32_t> rows,
                      std::span<const int32_t> columns, int64_t num_columns, const Sample& out) {
  const auto induce = 16 * std::ssize(columns) >= num_columns ? induce_by_table : induce_by_filter;
  return induce(csr, rows, columns, num_columns, out);
}

}  // namespace mpk
