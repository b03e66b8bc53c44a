// Fused attention and its gradients, for any shape: see head_layout.h.
#include "cpu/kernels.h"
#include "cpu/kernels/head_group.h"
#include "cpu/kernels/runs.h"

namespace mpk::inline MPK_TARGET {
namespace {

template <class Group, void (Group::*kPass)() const>
[[gnu::flatten]] void run_group(const AttentionPass& call, const AttentionTask& task, int row,
                                int64_t number, const void* own) {
  (Group(call, task, row, number, own).*kPass)();
}

// The packed row of a row's own node. Also prefetches what a later one needs.
template <class S, int kHeads>
MPK_INLINE const S* own_row(Packing<S, kHeads> packing, int64_t node, int64_t later, S* scratch) {
  const AttentionPass& call = packing.call;
  if (call.by_source) {
    packing.prefetch(later, call.k, call.v);
    packing.pack_source(node, scratch);
  } else if (!call.destinations.data) {
    packing.prefetch(later, call.q, {});
    packing.pack_destination(node, scratch);
  } else {
    prefetch_lines<0>(packing.destination(later), call.layout.destination.size);
    return packing.destination(node);
  }
  return scratch;
}

// Into the thread's scratch memory, after its row of zeros.
template <class S, int kHeads>
void pack_row_sources(Packing<S, kHeads> packing, const AttentionTask& task, int row) {
  const AttentionPass& call = packing.call;
  S* to = static_cast<S*>(task.packed);
  for (int slot = task.row_starts[row]; slot < task.row_starts[row + 1]; ++slot) {
    const int32_t node = task.neighbours[slot], later = task.neighbours[slot + kEdgesAhead / 2];
    if (later >= 0) packing.prefetch(later, call.k, call.v);
    if (node >= 0) packing.pack_source(node, to += call.layout.source.size);
  }
}

template <class S, int kHeads>
void run_task(const AttentionPass& call, const AttentionTask& task,
              AttentionKernels::GroupKernel kernel) {
  const Packing<S, kHeads> packing{call};
  const HeadLayout& layout = call.layout;
  const auto wide = [](void* scratch) { return static_cast<S*>(scratch); };
  if (call.score != Score::dot) packing.pack_vector(wide(task.vector));
  if (call.bias.rows.data) packing.gather(task, call.bias, wide(task.biases));
  if (call.weight.rows.data) packing.gather(task, call.weight, wide(task.weights));
  for (int row = 0; row < task.num_rows; ++row) {
    const int64_t node = task.nodes[row], later = task.nodes[row + kRowsAhead / 2];
    const S* own = own_row(packing, node, later, wide(task.own));
    if (!call.by_source && !call.sources.data) pack_row_sources(packing, task, row);
    packing.prefetch(later, call.own_gradient.out, call.values.out);
    for (int64_t group = 0; group < layout.groups; ++group) kernel(call, task, row, group, own);
    packing.unpack_sums(wide(task.score_sums), call.own_gradient, layout.score_width, node,
                        task.chunk);
    packing.unpack_sums(wide(task.value_sums), call.values, layout.value_width, node, task.chunk);
  }
  if (call.bias_gradient.data) packing.scatter(task, wide(task.biases), call.bias_gradient);
  if (call.weight_gradient.data) packing.scatter(task, wide(task.weights), call.weight_gradient);
  if (!call.vector_gradients) return;
  packing.unpack_wide(wide(task.vector_sums), call.vector_gradients, layout.score_width,
                      task.number);
}

template <class S, int kHeads>
void pack_sources(const AttentionPass& call, int64_t first, int64_t end) {
  const Packing<S, kHeads> packing{call};
  for (int64_t node = first; node < end; ++node) {
    packing.prefetch(node + kRowsAhead, call.k, call.v);
    packing.pack_source(node, packing.source(node));
  }
}

template <class S, int kHeads>
void pack_destinations(const AttentionPass& call, int64_t first, int64_t end) {
  const Packing<S, kHeads> packing{call};
  for (int64_t node = first; node < end; ++node) {
    packing.prefetch(node + kRowsAhead, call.q, call.gradient);
    packing.prefetch(node + kRowsAhead, {}, call.result);
    packing.pack_destination(node, packing.destination(node));
  }
}

template <class S, int kHeads>
AttentionKernels kernels_for(Score score) {
  using Dot = Group<S, kHeads, DotScore>;
  using Gat = Group<S, kHeads, GatV2Score>;
  AttentionKernels kernels{pack_sources<S, kHeads>, pack_destinations<S, kHeads>,
                           run_task<S, kHeads>, run_group<Dot, &Dot::forward>,
                           run_group<Dot, &Dot::backward>};
  if (score == Score::none) {
    kernels.backward = run_group<Dot, &Dot::multiply>;
  } else if (score != Score::dot) {
    kernels.forward = run_group<Gat, &Gat::forward>;
    kernels.backward = run_group<Gat, &Gat::backward>;
  }
  return kernels;
}

}  // namespace

AttentionKernels pick_attention(DType dtype, Score score, int group_heads) {
  AttentionKernels kernels{};
  with_type(dtype, [&]<class T>() {
    if constexpr (Floating<Wide<T>>) {
      with_power_of_two<kLanes<T>>(
          group_heads, [&]<int kHeads>() { kernels = kernels_for<Wide<T>, kHeads>(score); });
    }
  });
  return kernels;
}

}  // namespace mpk::inline MPK_TARGET
