// The extension module. It takes tensors and sizes, checks none of them, and knows no torch.

#include <nanobind/stl/vector.h>
#include <pthread.h>

#include "bindings/tensors.h"
#include "cpu/argmax_scatter.h"
#include "cpu/contraction.h"
#include "cpu/instruction_sets.h"
#include "cpu/interrupts.h"
#include "cpu/softmax.h"

namespace mpk {
namespace {

using ShapesTuple = std::tuple<Shape, Shape, Shape, Shape>;

Shapes unpack_shapes(const ShapesTuple& shapes) {
  const auto& [terms, a, b, out] = shapes;
  return {terms, a, b, out};
}

unsigned long main_thread;

// Python runs handlers only on its main thread, so no other need wait for the GIL.
void run_python_handlers() {
  if (PyThread_get_thread_ident() != main_thread) return;
  const nb::gil_scoped_acquire held;
  if (PyErr_CheckSignals() < 0) throw nb::python_error();
}

void watch_signals() {
  const nb::object thread = nb::module_::import_("threading").attr("main_thread")();
  main_thread = nb::cast<unsigned long>(thread.attr("ident"));
  pthread_atfork(nullptr, nullptr, [] { main_thread = PyThread_get_thread_ident(); });
  run_signal_handlers = run_python_handlers;
}

}  // namespace
}  // namespace mpk

NB_MODULE(_mpkernels, module) {
  using namespace mpk;
  nb::set_leak_warnings(false);  // Plans sit in caches until the interpreter ends.
  watch_signals();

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

  Held::type =
      nb::class_<Held>(module, "Held")
          .def("__init__",
               [](Held* held, nb::object tensor) { new (held) Held{tensor, address_of(tensor)}; })
          .def("data_ptr", [](const Held& held) { return held.address; });

  nb::class_<InstructionSet>(module, "InstructionSet").def_ro("name", &InstructionSet::name);
  module.def("instruction_sets", instruction_sets);

  nb::class_<ContractionPlan>(module, "ContractionPlan")
      .def("__init__",
           [](ContractionPlan* plan, const InstructionSet& isa, DType dtype, const char* op,
              Reducer reducer, const ShapesTuple& shapes, bool a_by_row, bool b_by_row,
              bool finds_argmax) {
             new (plan) ContractionPlan(isa, dtype, op, reducer, unpack_shapes(shapes), a_by_row,
                                        b_by_row, finds_argmax);
           })
      .def("run", [](const ContractionPlan& plan, EdgeOrderTuple order, OperandTuple a,
                     std::optional<OperandTuple> b, OperandTuple out, const OptionalTensor& argmax,
                     int threads) {
        const Operand first = unpack(a), second = b ? unpack(*b) : first;  // A copy has only one.
        without_gil(&ContractionPlan::run, plan, unpack(order), first, second, unpack(out),
                    pointer<int32_t>(argmax), threads);
      });

  nb::class_<ArgmaxScatterPlan>(module, "ArgmaxScatterPlan")
      .def("__init__",
           [](ArgmaxScatterPlan* plan, const InstructionSet& isa, DType dtype, bool wide_out,
              const char* op, const ShapesTuple& shapes, const Shape& argmax) {
             new (plan) ArgmaxScatterPlan(isa, dtype, wide_out, op, unpack_shapes(shapes), argmax);
           })
      .def("run",
           [](const ArgmaxScatterPlan& plan, EdgeOrderTuple order, OperandTuple a, OperandTuple b,
              OperandTuple out, Tensor argmax, bool rows_collide, int threads) {
             without_gil(&ArgmaxScatterPlan::run, plan, unpack(order), unpack(a), unpack(b),
                         unpack(out), pointer<int32_t>(argmax), rows_collide, threads);
           });

  module.def("softmax",
             [](const InstructionSet& isa, DType dtype, EdgeOrderTuple order, int64_t width,
                OperandTuple values, OperandTuple gradient, OperandTuple out, int threads) {
               without_gil(softmax, isa, dtype, unpack(order), width, unpack(values),
                           unpack(gradient), unpack(out), threads);
             });

  bind_attention(module);
  bind_pages(module);
  bind_program(module);
  bind_sampling(module);
  bind_structure(module);
}
