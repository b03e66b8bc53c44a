#include "cpu/walks.h"

#include <nanobind/stl/optional.h>
#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings/addresses.h"

namespace mpk {
namespace {

using RelationTuple = std::tuple<Address, Address, Address, int64_t, Address, int64_t, DType, bool>;
using BiasTuple = std::tuple<double, double, double, Address, Address>;

std::optional<BadWeights> run_walks(const std::vector<RelationTuple>& relations,
                                    std::vector<int> metapath, std::vector<double> stops,
                                    std::optional<BiasTuple> bias, Address starts, int64_t count,
                                    int64_t length, uint64_t key, Address nodes, Address edges,
                                    bool is_int64, int threads) {
  Walks walks{
      {}, std::move(metapath), std::move(stops), {}, pointer<int32_t>(starts), count, length, key};
  for (const auto& [offsets, neighbours, edge_ids, num_nodes, weights, stride, type, bytes] :
       relations) {
    walks.relations.push_back({pointer<int64_t>(offsets),
                               pointer<int32_t>(neighbours),
                               pointer<int32_t>(edge_ids),
                               num_nodes,
                               {pointer<void>(weights), stride, type, bytes}});
  }
  if (bias) {
    const auto [back, near, far, offsets, predecessors] = *bias;
    walks.bias = {back, near, far, pointer<int64_t>(offsets), pointer<int32_t>(predecessors)};
  }
  return is_int64 ? random_walks(walks, pointer<int64_t>(nodes), pointer<int64_t>(edges), threads)
                  : random_walks(walks, pointer<int32_t>(nodes), pointer<int32_t>(edges), threads);
}

}  // namespace

void bind_walks(nb::module_& module) {
  module.def("random_walks", run_walks, WithoutGil());
  module.def(
      "most_visited",
      [](Address visits, int64_t num_rows, int64_t width, int64_t most, Address nodes,
         Address counts, int threads) {
        most_visited(pointer<int32_t>(visits), num_rows, width, most, pointer<int32_t>(nodes),
                     pointer<int32_t>(counts), threads);
      },
      WithoutGil());
}

}  // namespace mpk
