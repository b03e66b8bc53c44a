// Random walks. Each has its own random stream, so no result depends on the thread count.
#pragma once

#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "cpu/sampling.h"

namespace mpk {

// The edges of one relation, with a row for each source.
struct Relation {
  const int64_t* offsets;
  const int32_t* neighbours;
  const int32_t* edge_ids;
  int64_t num_nodes;
  EdgeWeights weights;
};

// How node2vec scales the weight of an edge, by where it leads. No factor is above 1.
struct Bias {
  double back, near, far;  // to the previous node; to a predecessor of that; to any other
  // Each node's predecessors, in rising order.
  const int64_t* offsets;
  const int32_t* predecessors;
};

struct Walks {
  std::vector<Relation> relations;
  std::vector<int> metapath;  // the relation of each step; it repeats
  std::vector<double> stops;  // the chance to end before each step; it repeats
  std::optional<Bias> bias;
  const int32_t* starts;
  int64_t count, length;
  uint64_t key;
};

// A relation, and a node whose weights in it are negative or have no finite sum.
using BadWeights = std::pair<int, int32_t>;

// Writes a row of length + 1 nodes for each walk and, unless `edges` is null, one of length edges.
// Both are padded with -1. Returns the lowest node with bad weights that a walk visited.
template <class Id>
std::optional<BadWeights> random_walks(const Walks& walks, Id* nodes, Id* edges, int threads);

// Writes the `most` commonest nodes of each row of `visits`, and their counts. The higher id wins a
// tie, -1 is no visit, and places left over get a count of 0. `most` is at most `width`.
void most_visited(const int32_t* visits, int64_t num_rows, int64_t width, int64_t most,
                  int32_t* nodes, int32_t* counts, int threads);

}  // namespace mpk
