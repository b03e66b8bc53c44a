#include "cpu/program.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/tensors.h"

namespace mpk {
namespace {

using ArgumentTuple = std::tuple<int, bool, bool>;
using StepTuple = std::tuple<std::string, DType, int64_t, ArgumentTuple, std::vector<ArgumentTuple>,
                             int64_t, int64_t, int64_t, int64_t, std::vector<int32_t>>;
using BufferTuple = std::tuple<int64_t, bool, bool>;
using OperandUseTuple = std::tuple<char, bool, bool, bool, bool, int, int64_t>;
// A tensor with the stride of its rows and its bytes, their index, and an argmax.
using ProgramOperandTuple = std::tuple<Tensor, int64_t, int64_t, Tensor, Tensor>;

template <class Struct, class Tuple>
Struct from_fields(const Tuple& fields) {
  return std::apply([](auto... field) { return Struct{field...}; }, fields);
}

template <class Struct, class Tuple>
std::vector<Struct> from_fields(const std::vector<Tuple>& tuples) {
  std::vector<Struct> structs;
  for (const Tuple& fields : tuples) structs.push_back(from_fields<Struct>(fields));
  return structs;
}

void make_plan(ProgramPlan* plan, const InstructionSet& isa, DType computed,
               const std::vector<StepTuple>& given, const std::vector<BufferTuple>& buffers,
               const std::vector<OperandUseTuple>& uses) {
  std::vector<Step> steps;
  for (const auto& [name, dtype, width, out, args, number, length, count, pitch, starts] : given) {
    steps.push_back({name, dtype, width, from_fields<Step::Argument>(out),
                     from_fields<Step::Argument>(args), number, length, count, pitch, starts});
  }
  new (plan) ProgramPlan(isa, computed, std::move(steps), from_fields<Buffer>(buffers),
                         from_fields<OperandUse>(uses));
}

void run_plan(const ProgramPlan& plan, EdgeOrderTuple order, const OptionalTensor& edge_ids,
              const DiagonalBlocks* blocks, const std::vector<ProgramOperandTuple>& given,
              const std::vector<double>& constants, int threads) {
  std::vector<ProgramOperand> operands;
  operands.reserve(given.size());
  for (const auto& [tensor, stride, bytes, ids, argmax] : given) {
    const OperandUse& use = plan.uses().at(operands.size());
    const int32_t* index = pointer<int32_t>(ids);
    const bool is_listed = use.by_row || use.by_lookup;
    const Operand rows{pointer<void>(tensor), is_listed ? nullptr : index, is_listed ? 0 : stride,
                       is_listed ? stride : 0, bytes};
    operands.push_back({rows, use.by_lookup ? index : nullptr, pointer<int32_t>(argmax)});
  }
  without_gil(&ProgramPlan::run, plan, unpack(order), pointer<int32_t>(edge_ids), blocks, operands,
              constants, threads);
}

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<DiagonalBlocks>(module, "DiagonalBlocks");
  module.def("find_diagonal_blocks", [](Tensor src, Tensor dst, int64_t num_src, int64_t num_dst,
                                        int64_t num_edges) {
    return without_gil(find_diagonal_blocks, pointer<int32_t>(src), pointer<int32_t>(dst),
                       DiagonalBlocks::Corner{num_edges, {num_src, num_dst}});
  });
  nb::class_<ProgramPlan>(module, "ProgramPlan")
      .def("__init__", make_plan)
      .def("run", run_plan, nb::arg(), nb::arg().none(), nb::arg().none(), nb::arg(), nb::arg(),
           nb::arg());
}

}  // namespace mpk
