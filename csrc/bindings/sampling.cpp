// Sampling neighbours and points, renumbering and matching nodes, and random walks.

#include "cpu/sampling.h"

#include <nanobind/stl/pair.h>
#include <nanobind/stl/vector.h>

#include "bindings/tensors.h"
#include "cpu/geometry.h"
#include "cpu/induced.h"
#include "cpu/labor.h"
#include "cpu/walks.h"

namespace mpk {
namespace {

using FanoutTuple = std::tuple<int64_t, bool>;
using WeightsTuple = std::tuple<Tensor, int64_t, DType, bool>;
using RequestTuple =
    std::tuple<CsrTuple, Tensor, FanoutTuple, Rule, WeightsTuple, OptionalTensor, uint64_t>;
using SampleTuple = std::tuple<Tensor, Tensor, Tensor, Tensor>;
using RelationTuple = std::tuple<CsrTuple, int64_t, WeightsTuple>;
using BiasTuple = std::tuple<std::tuple<double, double, double>, Tensor, Tensor>;

Fanout unpack_fanout(const FanoutTuple& fanout) {
  const auto [number, replace] = fanout;
  return {number, replace};
}

EdgeWeights unpack_weights(const WeightsTuple& weights) {
  const auto& [data, stride, dtype, are_bytes] = weights;
  return {pointer<void>(data), stride, dtype, are_bytes};
}

Sample unpack_sample(const SampleTuple& sample) {
  const auto& [offsets, rows, neighbours, edge_ids] = sample;
  return {pointer<int64_t>(offsets), pointer<int32_t>(rows), pointer<int32_t>(neighbours),
          pointer<int32_t>(edge_ids)};
}

SampleRequest unpack_request(const RequestTuple& request) {
  const auto& [csr, seeds, fanout, rule, weights, excluded, key] = request;
  const auto [offsets, neighbours, edge_ids] = unpack(csr);
  return {offsets,
          neighbours,
          edge_ids,
          span_of<int32_t>(seeds),
          unpack_fanout(fanout),
          rule,
          unpack_weights(weights),
          span_of<int64_t>(excluded),
          key};
}

int32_t run_sampling(RequestTuple packed, std::pair<int32_t, int32_t> edge_range,
                     std::optional<std::pair<Tensor, Tensor>> tags, SampleTuple sample,
                     std::optional<Renumbering*> renumbering, int threads) {
  SampleRequest request = unpack_request(packed);
  std::tie(request.first_edge, request.end_edge) = edge_range;
  if (tags) request.tags = {pointer<int32_t>(tags->first), span_of<double>(tags->second)};
  return without_gil(sample_edges, request, unpack_sample(sample), renumbering.value_or(nullptr),
                     threads);
}

LaborSample run_labor(RequestTuple request, std::tuple<int64_t, int64_t, uint64_t, double> options,
                      int threads) {
  const auto [num_neighbours, iterations, second_key, second_fraction] = options;
  return without_gil(
      [](const auto&... arguments) { return LaborSample(arguments...); }, unpack_request(request),
      LaborOptions{num_neighbours, iterations, second_key, second_fraction}, threads);
}

template <class T>
void run_farthest_points(Tensor points, std::tuple<int64_t, int64_t, int64_t> shape, int64_t count,
                         Tensor chosen, int threads) {
  const auto [num_clouds, num_points, width] = shape;
  without_gil(farthest_points<T>, PointClouds<T>{pointer<T>(points), num_clouds, num_points, width},
              count, pointer<int64_t>(chosen), threads);
}

std::optional<BadWeights> run_walks(const std::vector<RelationTuple>& relations,
                                    std::vector<int> metapath, std::vector<double> stops,
                                    std::optional<BiasTuple> bias, Tensor starts, int64_t count,
                                    int64_t length, uint64_t key, Tensor nodes,
                                    const OptionalTensor& edges, bool is_int64, int threads) {
  Walks walks{
      {}, std::move(metapath), std::move(stops), {}, pointer<int32_t>(starts), count, length, key};
  for (const auto& [csr, num_nodes, weights] : relations) {
    const auto [offsets, neighbours, edge_ids] = unpack(csr);
    walks.relations.push_back({offsets, neighbours, edge_ids, num_nodes, unpack_weights(weights)});
  }
  if (bias) {
    const auto& [factors, offsets, predecessors] = *bias;
    const auto [back, near, far] = factors;
    walks.bias = {back, near, far, pointer<int64_t>(offsets), pointer<int32_t>(predecessors)};
  }
  const auto run = [&]<class Id>(Id) {
    return without_gil(random_walks<Id>, walks, pointer<Id>(nodes), pointer<Id>(edges), threads);
  };
  return is_int64 ? run(int64_t{}) : run(int32_t{});
}

}  // namespace

void bind_sampling(nb::module_& module) {
  nb::enum_<Rule>(module, "Rule")
      .value("random", Rule::random)
      .value("largest", Rule::largest)
      .value("smallest", Rule::smallest);

  nb::class_<Renumbering>(module, "Renumbering")
      .def(
          "__init__",
          [](Renumbering* self, int64_t num_nodes, int64_t capacity, Tensor old_ids) {
            new (self) Renumbering(num_nodes, capacity, pointer<int32_t>(old_ids));
          },
          nb::keep_alive<1, 4>())
      .def("append",
           [](Renumbering* self, const OptionalTensor& nodes) {
             const auto ids = span_of<int32_t>(nodes);
             return without_gil(&Renumbering::append, self, ids.data(), ids.size());
           })
      .def("number",
           [](Renumbering* self, Tensor nodes, Tensor new_ids) {
             const auto ids = span_of<int32_t>(nodes);
             without_gil(&Renumbering::number, self, ids.data(), ids.size(),
                         pointer<int32_t>(new_ids));
           })
      .def_prop_ro("size", &Renumbering::size);

  module.def("reserve_sample",
             [](Tensor offsets, Tensor seeds, FanoutTuple fanout, Tensor reserved) {
               without_gil(reserve_sample, pointer<int64_t>(offsets), span_of<int32_t>(seeds),
                           unpack_fanout(fanout), pointer<int64_t>(reserved));
             });
  module.def("sample_edges", run_sampling);

  nb::class_<LaborSample>(module, "LaborSample")
      .def_prop_ro("size", &LaborSample::size)
      .def_prop_ro("bad_edge", &LaborSample::bad_edge)
      .def("write", [](const LaborSample* self, SampleTuple sample,
                       const OptionalTensor& importances) {
        without_gil(&LaborSample::write, self, unpack_sample(sample), pointer<double>(importances));
      });
  module.def("sample_labors", run_labor);
  module.def("induced_edges",
             [](CsrTuple csr, Tensor rows, Tensor columns, int64_t num_columns, SampleTuple out) {
               return without_gil(induced_edges, unpack(csr), span_of<int32_t>(rows),
                                  span_of<int32_t>(columns), num_columns, unpack_sample(out));
             });

  module.def("farthest_points_float32", run_farthest_points<float>);
  module.def("farthest_points_float64", run_farthest_points<double>);
  module.def("match_neighbours", [](CsrTuple csr, int64_t num_nodes, const OptionalTensor& weights,
                                    uint64_t key, Tensor labels) {
    without_gil(match_neighbours, unpack(csr), num_nodes, pointer<double>(weights), key,
                pointer<int32_t>(labels));
  });

  module.def("random_walks", run_walks);
  module.def("most_visited", [](Tensor visits, int64_t num_rows, int64_t width, int64_t most,
                                Tensor nodes, Tensor counts, int threads) {
    without_gil(most_visited, pointer<int32_t>(visits), num_rows, width, most,
                pointer<int32_t>(nodes), pointer<int32_t>(counts), threads);
  });
}

}  // namespace mpk
