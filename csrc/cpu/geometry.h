// The greedy steps that coarsen a point cloud or a graph.
#pragma once

#include <cstdint>

#include "cpu/sort.h"

namespace mpk {

template <class T>
struct PointClouds {
  const T* coordinates;  // finite, by cloud and then by point
  int64_t num_clouds, num_points, width;
};

// `chosen` has a row of `count` for each cloud, which comes with its first point. Each later one is
// the farthest from those before it, and ties go to the lowest index.
template <class T>
void farthest_points(const PointClouds<T>& clouds, int64_t count, int64_t* chosen, int threads);

// Visits the nodes in random order, and pairs each free one with a free neighbour: a random one, or
// the one of the largest weight, by edge id. A node's label is the lower id of its pair.
void match_neighbours(const Csr& csr, int64_t num_nodes, const double* weights, uint64_t key,
                      int32_t* labels);

}  // namespace mpk
