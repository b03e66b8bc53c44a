#pragma once

#include <cstdint>
#include <vector>

#include "cpu/sort.h"

namespace mpk {

// A graph as a CSR with a row for each node.
struct Rows {
  Csr csr;
  int64_t num_nodes;
};

using Nodes = std::vector<int64_t>;

enum class Label : int64_t { forward, reverse, nontree };

// Nodes or edges, one frontier after another. Only a depth-first search has labels.
struct Frontiers {
  std::vector<int64_t> sizes, ids;
  std::vector<Label> labels;
};

// The sources, the nodes one edge away, and so on; or the edges that lead to those after the first.
Frontiers breadth_first(const Rows& graph, const Nodes& sources, bool as_edges);

// Each node, in the first frontier after its predecessors. Those on or behind a cycle are left out.
Frontiers topological(const Rows& graph);

// A separate search from each source, with the i-th edge of each in frontier i. Once there are more
// than `max_visits`, no further search begins.
Frontiers depth_first(const Rows& graph, const Nodes& sources, bool with_reverse, bool with_nontree,
                      int64_t max_visits);

// Fills a row of `distances` for each source, with -1 where no path leads, and returns the
// greatest. If `width` is not 0 it must be that number, and each pair gets a row of `paths`, padded
// with -1.
int64_t shortest_paths(const Rows& graph, const Nodes& sources, int64_t* distances, int64_t* paths,
                       int64_t width);

}  // namespace mpk
