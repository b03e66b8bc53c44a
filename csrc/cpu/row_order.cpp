#include "cpu/row_order.h"

#include <array>
#include <span>
#include <utility>

#include "cpu/schedule.h"

namespace mpk {
namespace {

std::span<const int32_t> row_of(const Csr& csr, int64_t node) {
  return {csr.neighbours + csr.offsets[node], csr.neighbours + csr.offsets[node + 1]};
}

// Rows with many neighbours in common are likely to have the same lowest one.
void sort_by_lowest_neighbour(const Csr& csr, int64_t num_rows, int64_t num_neighbours,
                              int32_t* nodes, int threads) {
  std::vector<int32_t> lowest(num_rows, num_neighbours), sorted(num_rows);
  InterruptPoll poll;
  for (int64_t node = 0; node < num_rows; ++node) {
    const auto row = row_of(csr, node);
    if (!row.empty()) lowest[node] = std::ranges::min(row);
    poll.after(1 + row.size());
  }
  std::vector<int64_t> groups(num_neighbours + 2);
  sort_edges(lowest.data(), lowest.data(), num_rows, num_neighbours + 1,
             {groups.data(), sorted.data(), nodes}, threads);
}

// How often a cache of a few thousand rows would lack a neighbour's.
int64_t count_misses(const Csr& csr, const EdgeOrder& order) {
  std::array<int32_t, 4096> cache;
  cache.fill(-1);
  int64_t misses = 0;
  InterruptPoll poll;
  for (int64_t row = 0; row < order.num_rows; ++row) {
    if (order.nodes) __builtin_prefetch(row_of(csr, order.nodes[row + kRowsAhead]).data());
    const auto ids = row_of(csr, order.node(row));
    for (const int32_t id : ids) misses += std::exchange(cache[id % cache.size()], id) != id;
    poll.after(1 + ids.size());
  }
  return misses;
}

}  // namespace

bool reorder_rows(const Csr& csr, int64_t num_rows, int64_t num_neighbours, const Csr& reordered,
                  int32_t* nodes, int threads) {
  sort_by_lowest_neighbour(csr, num_rows, num_neighbours, nodes, threads);
  std::fill_n(nodes + num_rows, kRowsAhead, 0);

  // Out of order, a row's own reads and writes miss the cache too.
  int64_t misses[2];
  parallel_for(2, threads, [&](int64_t is_reordered) {
    misses[is_reordered] =
        count_misses(csr, {csr.offsets, num_rows, 0, is_reordered ? nodes : nullptr});
  });
  if (misses[0] - misses[1] < std::max(2 * num_rows, misses[0] / 8)) return false;

  reordered.offsets[0] = 0;
  InterruptPoll poll;
  for (int64_t row = 0; row < num_rows; ++row, poll.after(1)) {
    reordered.offsets[row + 1] = reordered.offsets[row] + std::ssize(row_of(csr, nodes[row]));
  }
  constexpr int64_t kRowsAtOnce = 1024;
  parallel_for((num_rows + kRowsAtOnce - 1) / kRowsAtOnce, threads, [&](int64_t i) {
    for (int64_t row = i * kRowsAtOnce; row < std::min((i + 1) * kRowsAtOnce, num_rows); ++row) {
      const int64_t from = csr.offsets[nodes[row]], later = csr.offsets[nodes[row + kRowsAhead]];
      const int64_t to = reordered.offsets[row], length = reordered.offsets[row + 1] - to;
      __builtin_prefetch(csr.neighbours + later);
      __builtin_prefetch(csr.edge_ids + later);
      std::copy_n(csr.neighbours + from, length, reordered.neighbours + to);
      std::copy_n(csr.edge_ids + from, length, reordered.edge_ids + to);
    }
  });
  return true;
}

}  // namespace mpk
