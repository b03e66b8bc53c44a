#include "cpu/attention.h"

#include "bindings/addresses.h"

namespace mpk {
namespace {

using HeadFieldTuple = std::tuple<OperandTuple, int64_t>;

HeadField unpack_heads(const HeadFieldTuple& field) {
  return {unpack(std::get<0>(field)), std::get<1>(field)};
}

void construct(Attention* inputs, EdgeOrderTuple order, Address edge_ids, bool by_source,
               int64_t heads, int64_t score_width, int64_t value_width, OperandTuple q,
               OperandTuple k, OperandTuple v, Address vector, HeadFieldTuple bias,
               HeadFieldTuple weight, double scale, double slope, double kept_scale, uint64_t seed,
               uint32_t threshold) {
  new (inputs) Attention{unpack(order),
                         pointer<int32_t>(edge_ids),
                         by_source,
                         heads,
                         score_width,
                         value_width,
                         unpack(q),
                         unpack(k),
                         unpack(v),
                         pointer<void>(vector),
                         unpack_heads(bias),
                         unpack_heads(weight),
                         scale,
                         slope,
                         kept_scale,
                         seed,
                         threshold};
}

}  // namespace

void bind_attention(nb::module_& module) {
  nb::enum_<Score>(module, "Score")
      .value("dot", Score::dot)
      .value("gat", Score::gat)
      .value("gatv2", Score::gatv2);

  nb::class_<Attention>(module, "Attention").def("__init__", construct);

  nb::class_<AttentionPlan>(module, "AttentionPlan")
      .def(nb::init<const InstructionSet&, DType, Score>())
      .def(
          "forward",
          [](const AttentionPlan& plan, const Attention& inputs, OperandTuple out, Address state,
             int threads) { plan.forward(inputs, unpack(out), pointer<void>(state), threads); },
          WithoutGil())
      .def(
          "prepare",
          [](const AttentionPlan& plan, const Attention& inputs, OperandTuple out,
             OperandTuple gradient, Address state, Address statistics, int threads) {
            plan.prepare(inputs, unpack(out), unpack(gradient), pointer<void>(state),
                         pointer<void>(statistics), threads);
          },
          WithoutGil())
      .def(
          "backward",
          [](const AttentionPlan& plan, const Attention& inputs, OperandTuple gradient,
             OperandTuple statistics, OperandTuple own, OperandTuple values, OperandTuple bias,
             OperandTuple weight, Address vector, int threads) {
            plan.backward(inputs, unpack(gradient), unpack(statistics),
                          {unpack(own), unpack(values), unpack(bias), unpack(weight),
                           pointer<double>(vector)},
                          threads);
          },
          WithoutGil());

  module.def(
      "draw_dropout",
      [](uint64_t seed, uint32_t threshold, int64_t edges, int64_t heads, Address kept,
         int threads) {
        draw_dropout(seed, threshold, edges, heads, pointer<uint8_t>(kept), threads);
      },
      WithoutGil());
}

}  // namespace mpk
