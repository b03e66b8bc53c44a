// Neighbour sampling: some of the edges in the CSR rows of some nodes.
#pragma once

#include <cstdint>
#include <span>

#include "cpu/choices.h"
#include "cpu/dispatch.h"
#include "cpu/renumbering.h"

namespace mpk {

enum class Rule { random, largest, smallest };

// A number for each edge id, or none if `data` is null.
struct EdgeWeights {
  const void* data;
  int64_t stride;
  DType dtype;
  bool are_bytes;  // in place of `dtype`, as in a mask
};

struct SampleRequest {
  const int64_t* offsets;
  const int32_t* neighbours;
  const int32_t* edge_ids;
  std::span<const int32_t> seeds;
  Fanout fanout;
  Rule rule;
  EdgeWeights weights;
  std::span<const int64_t> excluded;  // `row << 32 | edge id`, sorted and distinct; random only
  uint64_t key;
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
