#pragma once

#include <cstdint>
#include <vector>

namespace mpk {

// A graph as a CSR with a row for each node, and the nodes that a traversal starts at.
struct Search {
  const int64_t* offsets;
  const int32_t* neighbours;
  const int32_t* edge_ids;
  int64_t num_nodes;
  const int32_t* sources;
  int64_t num_sources;
};

enum class Label : int64_t { forward, reverse, nontree };

// One event of a traversal. The visits that share a step make a frontier.
struct Visit {
  int64_t step, node, edge;  // No edge leads to a source: there it is -1.
  Label label;
};

// Visits the sources, and then each node once `waits[node]` edges have led to it, counting those
// down. Waiting for one edge gives breadth-first order, and waiting for all topological order.
std::vector<Visit> breadth_first(const Search& search, int32_t* waits);

// A separate search from each source. `step` counts a search's edges from 0. Once there are more
// than `max_visits`, no further search begins.
std::vector<Visit> depth_first(const Search& search, bool with_reverse, bool with_nontree,
                               int64_t max_visits);

}  // namespace mpk
