#include "cpu/sampling.h"

#include <nanobind/stl/optional.h>

#include "bindings/addresses.h"

namespace mpk {
namespace {

using SpanTuple = std::tuple<Address, size_t>;
using FanoutTuple = std::tuple<int64_t, bool>;
using WeightsTuple = std::tuple<Address, int64_t, DType, bool>;
using SampleTuple = std::tuple<Address, Address, Address, Address>;

template <class T>
std::span<const T> span_of(const SpanTuple& span) {
  const auto [data, size] = span;
  return {pointer<T>(data), size};
}

Fanout unpack(const FanoutTuple& fanout) {
  const auto [number, replace] = fanout;
  return {number, replace};
}

EdgeWeights unpack(const WeightsTuple& weights) {
  const auto [data, stride, dtype, are_bytes] = weights;
  return {pointer<void>(data), stride, dtype, are_bytes};
}

Sample unpack(const SampleTuple& sample) {
  const auto [offsets, rows, neighbours, edge_ids] = sample;
  return {pointer<int64_t>(offsets), pointer<int32_t>(rows), pointer<int32_t>(neighbours),
          pointer<int32_t>(edge_ids)};
}

}  // namespace

void bind_sampling(nb::module_& module) {
  nb::enum_<Rule>(module, "Rule")
      .value("random", Rule::random)
      .value("largest", Rule::largest)
      .value("smallest", Rule::smallest);

  nb::class_<Renumbering>(module, "Renumbering")
      .def("__init__",
           [](Renumbering* self, int64_t num_nodes, int64_t capacity, Address old_ids) {
             new (self) Renumbering(num_nodes, capacity, pointer<int32_t>(old_ids));
           })
      .def(
          "append",
          [](Renumbering& self, Address nodes, int64_t count) {
            return self.append(pointer<int32_t>(nodes), count);
          },
          WithoutGil())
      .def(
          "number",
          [](Renumbering& self, Address nodes, int64_t count, Address new_ids) {
            self.number(pointer<int32_t>(nodes), count, pointer<int32_t>(new_ids));
          },
          WithoutGil())
      .def_prop_ro("size", &Renumbering::size);

  module.def(
      "reserve_sample",
      [](Address offsets, SpanTuple seeds, FanoutTuple fanout, Address reserved) {
        reserve_sample(pointer<int64_t>(offsets), span_of<int32_t>(seeds), unpack(fanout),
                       pointer<int64_t>(reserved));
      },
      WithoutGil());

  module.def(
      "sample_edges",
      [](CsrTuple csr, SpanTuple seeds, FanoutTuple fanout, Rule rule, WeightsTuple weights,
         SpanTuple excluded, uint64_t key, SampleTuple sample,
         std::optional<Renumbering*> renumbering, int threads) {
        const auto [offsets, neighbours, edge_ids] = csr;
        const SampleRequest request = {pointer<int64_t>(offsets),
                                       pointer<int32_t>(neighbours),
                                       pointer<int32_t>(edge_ids),
                                       span_of<int32_t>(seeds),
                                       unpack(fanout),
                                       rule,
                                       unpack(weights),
                                       span_of<int64_t>(excluded),
                                       key};
        return sample_edges(request, unpack(sample), renumbering.value_or(nullptr), threads);
      },
      WithoutGil());
}

}  // namespace mpk
