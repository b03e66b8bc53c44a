// Graphs so small that building them with tensor operations would cost mostly overhead. The caller
// keeps these calls short, so they use one thread and do not look for signals.
#pragma once

#include <cstdint>
#include <vector>

namespace mpk {

struct EdgeList {
  std::vector<int32_t> src, dst;
};

// A contiguous row of finite coordinates for each point.
template <class T>
struct Points {
  const T* data;
  int64_t count, dims;
};

// An edge from each edge to each other one that starts where it ends, sorted.
EdgeList line_graph(const int32_t* src, const int32_t* dst, int64_t num_edges, int64_t num_nodes,
                    bool backtracking);

// An edge to each point from the k nearest in its set, nearest first. The point itself is the
// nearest, unless it is excluded. Sets are consecutive, and each is empty or large enough.
template <class T>
EdgeList knn_graph(Points<T> points, const std::vector<int64_t>& set_sizes, int64_t k,
                   bool exclude_self);

// Edges both ways between the points that are at most `radius` apart, sorted.
template <class T>
EdgeList radius_graph(Points<T> points, T radius, bool self_loops);

}  // namespace mpk
