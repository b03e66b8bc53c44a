// The extension module. It takes addresses and sizes, checks none of them, and knows no torch.

#include <nanobind/stl/vector.h>

#include "bindings/addresses.h"
#include "cpu/argmax_scatter.h"
#include "cpu/concat.h"
#include "cpu/contraction.h"
#include "cpu/huge_pages.h"
#include "cpu/instruction_sets.h"
#include "cpu/row_order.h"
#include "cpu/softmax.h"
#include "cpu/sort.h"
#include "cpu/traversal.h"

namespace mpk {
namespace {

using ShapesTuple = std::tuple<Shape, Shape, Shape, Shape>;
using SearchTuple = std::tuple<Address, Address, Address, int64_t, Address, int64_t>;

Shapes unpack(const ShapesTuple& shapes) {
  const auto& [terms, a, b, out] = shapes;
  return {terms, a, b, out};
}

Csr unpack(const CsrTuple& csr) {
  const auto [offsets, neighbours, edge_ids] = csr;
  return {pointer<int64_t>(offsets), pointer<int32_t>(neighbours), pointer<int32_t>(edge_ids)};
}

Search unpack(const SearchTuple& search) {
  const auto [offsets, neighbours, edge_ids, num_nodes, sources, num_sources] = search;
  return {pointer<int64_t>(offsets),  pointer<int32_t>(neighbours),
          pointer<int32_t>(edge_ids), num_nodes,
          pointer<int32_t>(sources),  num_sources};
}

// How many visits a traversal makes is known only afterwards, so the caller cannot allocate them.
nb::bytes pack(const std::vector<Visit>& visits) {
  return nb::bytes(visits.data(), visits.size() * sizeof(Visit));
}

}  // namespace
}  // namespace mpk

NB_MODULE(_mpkernels, module) {
  using namespace mpk;
  nb::set_leak_warnings(false);  // Plans sit in caches until the interpreter ends.

  nb::enum_<DType>(module, "DType")
      .value("float16", DType::float16)
      .value("bfloat16", DType::bfloat16)
      .value("float32", DType::float32)
      .value("float64", DType::float64)
      .value("int32", DType::int32)
      .value("int64", DType::int64);

  nb::enum_<Reducer>(module, "Reducer")
      .value("none", Reducer::none)
      .value("sum", Reducer::sum)
      .value("mean", Reducer::mean)
      .value("max", Reducer::max)
      .value("min", Reducer::min);

  nb::class_<InstructionSet>(module, "InstructionSet").def_ro("name", &InstructionSet::name);
  module.def("instruction_sets", instruction_sets);

  nb::class_<ContractionPlan>(module, "ContractionPlan")
      .def("__init__",
           [](ContractionPlan* plan, const InstructionSet& isa, DType dtype, const char* op,
              Reducer reducer, const ShapesTuple& shapes, bool a_by_row, bool b_by_row,
              bool finds_argmax) {
             new (plan) ContractionPlan(isa, dtype, op, reducer, unpack(shapes), a_by_row, b_by_row,
                                        finds_argmax);
           })
      .def(
          "run",
          [](const ContractionPlan& plan, EdgeOrderTuple order, OperandTuple a, OperandTuple b,
             OperandTuple out, Address argmax, int threads) {
            plan.run(unpack(order), unpack(a), unpack(b), unpack(out), pointer<int32_t>(argmax),
                     threads);
          },
          WithoutGil());

  nb::class_<ArgmaxScatterPlan>(module, "RoutePlan")
      .def("__init__",
           [](ArgmaxScatterPlan* plan, DType dtype, bool wide_out, const char* op,
              const ShapesTuple& shapes, const Shape& argmax) {
             new (plan) ArgmaxScatterPlan(dtype, wide_out, op, unpack(shapes), argmax);
           })
      .def(
          "run",
          [](const ArgmaxScatterPlan& plan, EdgeOrderTuple order, OperandTuple a, OperandTuple b,
             OperandTuple out, Address argmax, bool rows_collide, int threads) {
            plan.run(unpack(order), unpack(a), unpack(b), unpack(out), pointer<int32_t>(argmax),
                     rows_collide, threads);
          },
          WithoutGil());

  module.def(
      "softmax",
      [](const InstructionSet& isa, DType dtype, EdgeOrderTuple order, int64_t width,
         OperandTuple values, OperandTuple gradient, OperandTuple out, int threads) {
        softmax(isa, dtype, unpack(order), width, unpack(values), unpack(gradient), unpack(out),
                threads);
      },
      WithoutGil());

  module.def(
      "sort_edges",
      [](Address rows, Address neighbours, int64_t num_edges, int64_t num_rows, CsrTuple csr,
         int threads) {
        sort_edges(pointer<int32_t>(rows), pointer<int32_t>(neighbours), num_edges, num_rows,
                   unpack(csr), threads);
      },
      WithoutGil());

  module.attr("CACHED_BYTES") = kCachedBytes;
  module.attr("ROWS_AHEAD") = kRowsAhead;
  module.def(
      "plan_tour",
      [](CsrTuple csr, int64_t num_rows, int64_t num_neighbours, CsrTuple reordered, Address nodes,
         int threads) {
        return reorder_rows(unpack(csr), num_rows, num_neighbours, unpack(reordered),
                            pointer<int32_t>(nodes), threads);
      },
      WithoutGil());

  module.def(
      "concat_shifted",
      [](const std::vector<Address>& parts, const std::vector<int64_t>& lengths,
         const std::vector<int64_t>& steps, Address out, bool is_int64) {
        is_int64 ? concat_shifted(parts, lengths, steps, pointer<int64_t>(out))
                 : concat_shifted(parts, lengths, steps, pointer<int32_t>(out));
      },
      WithoutGil());

  module.def("breadth_first", [](SearchTuple search, Address waits) {
    return pack(breadth_first(unpack(search), pointer<int32_t>(waits)));
  });
  module.def("depth_first",
             [](SearchTuple search, bool with_reverse, bool with_nontree, int64_t max_visits) {
               return pack(depth_first(unpack(search), with_reverse, with_nontree, max_visits));
             });

  bind_attention(module);
  bind_sampling(module);
  bind_walks(module);
  module.def("advise_huge_pages", advise_huge_pages);
}
