// Layer-neighbour sampling (Balin and Catalyurek, 2023). Each node has one random variate, and an
// edge is taken if its neighbour's variate is below its chance. Seeds therefore share neighbours.
#pragma once

#include <cstdint>
#include <vector>

#include "cpu/sampling.h"

namespace mpk {

struct LaborOptions {
  int64_t num_neighbours;
  int64_t iterations;  // of importance sampling; if negative, as many as still save nodes
  uint64_t second_key;
  double second_fraction;  // of the nodes, which take their variates from the second key
};

struct LaborEdge {
  int32_t row, neighbour, id;
  double weight, chance;  // A chance may pass 1.
};

// Its size is known only once it is drawn, so it is held here until the caller has made room.
class LaborSample {
 public:
  LaborSample(const SampleRequest& request, const LaborOptions& options, int threads);

  int64_t size() const;

  // The first edge whose weight is negative or not finite, or -1.
  int32_t bad_edge() const;

  // `rows` counts the seeds. With the optional importances, which average 1 in each row, the mean
  // of a row's messages estimates their weighted mean over all of its edges.
  void write(const Sample& sample, double* importances) const;

 private:
  int64_t num_rows_;
  std::vector<std::vector<LaborEdge>> shards_;  // each of whole rows, in order
  std::vector<int32_t> bad_edges_;
};

}  // namespace mpk
