#include "cpu/program.h"

#include <nanobind/stl/string.h>
#include <nanobind/stl/vector.h>

#include "bindings/tensors.h"

namespace mpk {
namespace {

using StepTuple = std::tuple<std::string, DType, int64_t, int, std::vector<int>, int64_t, int64_t,
                             int64_t, int64_t, std::vector<int32_t>>;
using ProgramOperandTuple = std::tuple<OperandTuple, int, Tensor, Tensor>;

}  // namespace

void bind_program(nb::module_& module) {
  nb::class_<ProgramPlan>(module, "ProgramPlan")
      .def("__init__",
           [](ProgramPlan* plan, const InstructionSet& isa, DType computed,
              const std::vector<StepTuple>& given, const std::vector<int64_t>& widths) {
             std::vector<Step> steps;
             for (const StepTuple& step : given) {
               steps.push_back(std::apply([](auto... fields) { return Step{fields...}; }, step));
             }
             new (plan) ProgramPlan(isa, computed, std::move(steps), widths);
           })
      .def("run", [](const ProgramPlan& plan, EdgeOrderTuple order, const OptionalTensor& edge_ids,
                     const std::vector<ProgramOperandTuple>& given,
                     const std::vector<double>& constants, int threads) {
        std::vector<ProgramOperand> operands;
        for (const auto& [rows, size, lookup, argmax] : given) {
          operands.push_back(
              {unpack(rows), size, pointer<int32_t>(lookup), pointer<int32_t>(argmax)});
        }
        without_gil(&ProgramPlan::run, plan, unpack(order), pointer<int32_t>(edge_ids), operands,
                    constants, threads);
      });
}

}  // namespace mpk
