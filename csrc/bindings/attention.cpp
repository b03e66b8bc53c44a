#include "cpu/attention.h"

#include "bindings/tensors.h"

namespace mpk {
namespace {

using HeadFieldTuple = std::tuple<OperandTuple, int64_t>;
using AttentionTuple = std::tuple<EdgeOrderTuple, Tensor, bool, int64_t, int64_t, int64_t,
                                  OperandTuple, OperandTuple, OperandTuple, Tensor, HeadFieldTuple,
                                  HeadFieldTuple, double, double, double, uint64_t, uint32_t>;

HeadField unpack_heads(const HeadFieldTuple& field) {
  return {unpack(std::get<0>(field)), std::get<1>(field)};
}

Attention unpack_inputs(const AttentionTuple& inputs) {
  const auto& [order, edge_ids, by_source, heads, score_width, value_width, q, k, v, vector, bias,
               weight, scale, slope, kept_scale, seed, threshold] = inputs;
  return {unpack(order),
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
      .value("gatv2", Score::gatv2)
      .value("none", Score::none);

  nb::class_<AttentionPlan>(module, "AttentionPlan")
      .def(nb::init<const InstructionSet&, DType, Score>())
      .def("forward",
           [](const AttentionPlan& plan, const AttentionTuple& inputs, OperandTuple out,
              Tensor state, int threads) {
             without_gil(&AttentionPlan::forward, plan, unpack_inputs(inputs), unpack(out),
                         pointer<void>(state), threads);
           })
      .def("prepare",
           [](const AttentionPlan& plan, const AttentionTuple& inputs, OperandTuple out,
              OperandTuple gradient, Tensor state, Tensor statistics, int threads) {
             without_gil(&AttentionPlan::prepare, plan, unpack_inputs(inputs), unpack(out),
                         unpack(gradient), pointer<void>(state), pointer<void>(statistics),
                         threads);
           })
      .def("backward", [](const AttentionPlan& plan, const AttentionTuple& inputs,
                          OperandTuple gradient, OperandTuple statistics, OperandTuple own,
                          OperandTuple values, OperandTuple bias, OperandTuple weight,
                          OperandTuple scores, const OptionalTensor& vector, int threads) {
        const AttentionGradients gradients{unpack(own),    unpack(values), unpack(bias),
                                           unpack(weight), unpack(scores), pointer<double>(vector)};
        without_gil(&AttentionPlan::backward, plan, unpack_inputs(inputs), unpack(gradient),
                    unpack(statistics), gradients, threads);
      });

  module.def("draw_dropout", [](uint64_t seed, uint32_t threshold, int64_t edges, int64_t heads,
                                Tensor kept, int threads) {
    without_gil(draw_dropout, seed, threshold, edges, heads, pointer<uint8_t>(kept), threads);
  });
}

}  // namespace mpk
