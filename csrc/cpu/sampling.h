// Neighbour sampling: some of the edges in the CSR rows of some nodes.
#pragma once

#include <cstdint>
#include <limits>
#include <span>
#include <vector>

#include "core/formats.h"
#include "cpu/choices.h"
#include "cpu/dispatch.h"
#include "cpu/renumbering.h"

namespace mpk {

constexpr int64_t kRowsPerShard = 128;
constexpr int32_t kNoEdge = -1;

enum class Rule { random, largest, smallest };

inline bool is_valid_weight(double w) { return w >= 0 && w <= std::numeric_limits<double>::max(); }

// A number for each edge id, or none if `data` is null.
struct EdgeWeights {
  const void* data;
  int64_t stride;
  DType dtype;
  bool are_bytes;  // in place of `dtype`, as in a mask
};

// Rows that are sorted by their neighbours' tags, and each tag's weight, which is at most 1.
struct Tags {
  const int32_t* bounds;  // for each seed, where in its row each tag starts, and the row's length
  std::span<const double> biases;
};

struct SampleRequest {
  using Edges = std::span<const int32_t>;

  Edges edges_of(int32_t seed) const {
    return {edge_ids + offsets[seed], edge_ids + offsets[seed + 1]};
  }

  // The places of a row's excluded edges. Both lists are in edge-id order.
  void find_gaps(int32_t seed, Edges edges, std::vector<int32_t>& gaps) const {
    gaps.clear();
    auto pair = std::ranges::lower_bound(excluded, int64_t{seed} << 32);
    for (; pair != excluded.end() && *pair >> 32 == seed; ++pair) {
      gaps.push_back(std::ranges::lower_bound(edges, static_cast<int32_t>(*pair)) - edges.begin());
    }
  }

  template <class T>
  void gather_weights(Edges edges, std::vector<T>& out) const {
    out.resize(edges.size());
    const auto gather = [&]<class Stored>() {
      const auto* stored = static_cast<const Stored*>(weights.data);
      const int64_t stride = weights.stride, first = first_edge;
      std::ranges::transform(edges, out.begin(),
                             [=](int32_t id) -> T { return widen(stored[(id - first) * stride]); });
    };
    weights.are_bytes ? gather.template operator()<uint8_t>() : with_type(weights.dtype, gather);
  }

  const int64_t* offsets;
  const int32_t* neighbours;
  const int32_t* edge_ids;
  std::span<const int32_t> seeds;
  Fanout fanout;
  Rule rule;
  EdgeWeights weights;
  std::span<const int64_t> excluded;  // `row << 32 | edge id`, sorted and distinct; random only
  uint64_t key;
  // Only these ids count, if nothing is excluded. The weights start at the first.
  int32_t first_edge = 0, end_edge = INT32_MAX;
  Tags tags = {};
};

// A CSR with a row for each seed.
struct Sample {
  int64_t* offsets;
  int32_t* rows;
  int32_t* neighbours;
  int32_t* edge_ids;
};

// The offsets of a sample in which nothing is excluded or weighs 0. No sample is larger.
void reserve_sample(const int64_t* offsets, std::span<const int32_t> seeds, Fanout fanout,
                    int64_t* reserved);

// Fills a sample, whose offsets come reserved. With a renumbering, neighbours get their new ids and
// `rows` counts the seeds; without, both hold the graph's ids. Returns the first edge whose weight
// does not suit the rule, or -1.
int32_t sample_edges(const SampleRequest& request, const Sample& sample, Renumbering* renumbering,
                     int threads);

}  // namespace mpk
