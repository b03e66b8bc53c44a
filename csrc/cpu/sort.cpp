#include "cpu/sort.h"

#include <bit>
#include <numeric>
#include <utility>

#include "cpu/huge_pages.h"
#include "cpu/schedule.h"

namespace mpk {
namespace {

// Up to here the counts and both outputs stay in the cache.
constexpr int64_t kCachedEdges = 1 << 17;
constexpr int kMostBucketBits = 10;

// A stable counting sort, which calls put(edge, its position). Offsets count from `first`.
template <class Put>
void counting_sort(const int32_t* rows, int64_t num_edges, int64_t num_rows, int64_t first,
                   int64_t* offsets, Put put) {
  std::fill_n(offsets, num_rows, 0);
  interruptible_for(num_edges, [=](int64_t edge) { ++offsets[rows[edge]]; });
  std::inclusive_scan(offsets, offsets + num_rows, offsets, std::plus{}, first);
  // Filling each row from its end leaves its offset at its start.
  interruptible_for(num_edges, [=](int64_t i) {
    const int64_t edge = num_edges - 1 - i;
    put(edge, --offsets[rows[edge]]);
  });
}

// Distributes the edges into buckets of 2^shift rows, in order, with each one's row within its
// bucket. Returns where each bucket starts, and where the last ends.
std::vector<int64_t> distribute(const int32_t* rows, const int32_t* neighbours, int64_t num_edges,
                                int64_t buckets, int shift, const Csr& csr, int32_t* local_rows,
                                int threads) {
  std::vector<int64_t> places(threads * buckets), starts(buckets + 1);
  const auto for_each_edge = [&](auto visit) {
    parallel_for(threads, threads, [=, &places](int64_t part) {
      int64_t* const own = places.data() + part * buckets;
      const int64_t first = num_edges * part / threads, end = num_edges * (part + 1) / threads;
      interruptible_for(end - first,
                        [=](int64_t i) { visit(first + i, own[rows[first + i] >> shift]++); });
    });
  };
  for_each_edge([](int64_t, int64_t) {});
  for (int64_t bucket = 0, place = 0; bucket < buckets; ++bucket) {
    for (int part = 0; part < threads; ++part) {
      place += std::exchange(places[part * buckets + bucket], place);
    }
    starts[bucket + 1] = place;
  }
  for_each_edge([=](int64_t edge, int64_t place) {
    local_rows[place] = rows[edge] & ((1u << shift) - 1);
    csr.neighbours[place] = neighbours[edge];
    csr.edge_ids[place] = static_cast<int32_t>(edge);
  });
  return starts;
}

}  // namespace

void sort_edges(const int32_t* rows, const int32_t* neighbours, int64_t num_edges, int64_t num_rows,
                const Csr& csr, int threads) {
  csr.offsets[num_rows] = num_edges;
  if (num_edges <= kCachedEdges) {
    return counting_sort(rows, num_edges, num_rows, 0, csr.offsets,
                         [=](int64_t edge, int64_t place) {
                           csr.neighbours[place] = neighbours[edge];
                           csr.edge_ids[place] = static_cast<int32_t>(edge);
                         });
  }

  // In one pass every edge would miss the cache three times. So first by the high bits of the row.
  const auto bits = [](int64_t count) { return static_cast<int>(std::bit_width(uint64_t(count))); };
  const int bucket_bits = std::min(bits(num_edges / kCachedEdges) + 1, kMostBucketBits);
  const int shift = std::max(bits(num_rows - 1) - bucket_bits, 0);
  const int64_t buckets = ((num_rows - 1) >> shift) + 1;
  threads = std::min<int64_t>(threads, 2 * num_edges / kCachedEdges);
  const auto local_rows = on_huge_pages<int32_t>(num_edges);
  const auto starts =
      distribute(rows, neighbours, num_edges, buckets, shift, csr, local_rows.get(), threads);

  int64_t largest = 0;
  for (int64_t i = 0; i < buckets; ++i) largest = std::max(largest, starts[i + 1] - starts[i]);
  threads = std::min<int64_t>(threads, 2 * num_edges / largest);
  const auto copies = on_huge_pages<int32_t>(2 * largest * threads);
  parallel_for(buckets, threads, [&](int64_t bucket) {
    const int64_t first = starts[bucket], count = starts[bucket + 1] - first,
                  first_row = bucket << shift;
    int32_t* const copy = copies.get() + 2 * largest * thread_among(buckets, threads);
    std::copy_n(csr.neighbours + first, count, copy);
    std::copy_n(csr.edge_ids + first, count, copy + count);
    counting_sort(local_rows.get() + first, count,
                  std::min(num_rows - first_row, int64_t{1} << shift), first,
                  csr.offsets + first_row, [=](int64_t edge, int64_t place) {
                    csr.neighbours[place] = copy[edge];
                    csr.edge_ids[place] = copy[count + edge];
                  });
  });
}

}  // namespace mpk
