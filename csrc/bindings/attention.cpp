#include "cpu/attention.h"

#include "bindings/tensors.h"

namespace mpk {
namespace {

using HeadFieldTuple = std::tuple<OperandTuple, int64_t>;
using PackedTuple = std::tuple<Tensor, int64_t>;
using AttentionTuple = std::tuple<EdgeOrderTuple, Tensor, Tensor, bool, PackedTuple, PackedTuple,
                                  OperandTuple, OperandTuple, OperandTuple, Tensor, HeadFieldTuple,
                                  HeadFieldTuple, double, double, double, uint64_t, uint32_t>;

HeadField unpack_heads(const HeadFieldTuple& field) {
  return {unpack(std::get<0>(field)), std::get<1>(field)};
}

PackedNodes unpack_nodes(const PackedTuple& nodes) {
  return {pointer<void>(std::get<0>(nodes)), std::get<1>(nodes)};
}

Attention unpack_inputs(const AttentionTuple& inputs) {
  const auto& [order, neighbours, edge_ids, by_source, sources, destinations, q, k, v, vector, bias,
               weight, scale, slope, kept_scale, seed, threshold] = inputs;
  return {unpack(order),
          pointer<int32_t>(neighbours),
          pointer<int32_t>(edge_ids),
          by_source,
          unpack_nodes(sources),
          unpack_nodes(destinations),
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
      .def("__init__",
           [](AttentionPlan* plan, const InstructionSet& isa, DType dtype, Score score,
              int64_t heads, int64_t score_width, int64_t value_width, bool keys_are_values) {
             new (plan) AttentionPlan(isa, dtype, score, {heads, score_width, value_width},
                                      keys_are_values);
           })
      .def("packed_bytes", &AttentionPlan::packed_bytes)
      .def("forward",
           [](const AttentionPlan& plan, const AttentionTuple& inputs, OperandTuple out,
              Tensor state, int threads) {
             without_gil(&AttentionPlan::forward, plan, unpack_inputs(inputs), unpack(out),
                         pointer<void>(state), threads);
           })
      .def("prepare",
           [](const AttentionPlan& plan, const AttentionTuple& inputs, OperandTuple out,
              OperandTuple gradient, const OptionalTensor& state, int threads) {
             without_gil(&AttentionPlan::prepare, plan, unpack_inputs(inputs), unpack(out),
                         unpack(gradient), pointer<void>(state), threads);
           })
      .def("backward", [](const AttentionPlan& plan, const AttentionTuple& inputs, OperandTuple own,
                          OperandTuple values, OperandTuple bias, OperandTuple weight,
                          const OptionalTensor& vector, int threads) {
        const AttentionGradients gradients{unpack(own), unpack(values), unpack(bias),
                                           unpack(weight), pointer<double>(vector)};
        without_gil(&AttentionPlan::backward, plan, unpack_inputs(inputs), gradients, threads);
      });

  module.def("draw_dropout", [](uint64_t seed, uint32_t threshold, int64_t edges, int64_t heads,
                                Tensor kept, int threads) {
    without_gil(draw_dropout, seed, threshold, edges, heads, pointer<uint8_t>(kept), threads);
  });
}

}  // namespace mpk
