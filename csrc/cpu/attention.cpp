#include "cpu/attention.h"

#include <cstring>
#include <stdexcept>

#include "core/attention.h"
#include "core/softmax.h"
#include "cpu/attention_worker.h"
#include "cpu/schedule.h"

namespace mpk {
namespace {

// Calls visit<T, Wide<T>>() for a float type.
template <class Visit>
void with_float(DType dtype, Visit visit) {
  with_type(dtype, [&]<class T>() {
    if constexpr (Floating<Wide<T>>) visit.template operator()<T, Wide<T>>();
  });
}

// The online softmax's merge: each chunk was normalised alone, so its sums are scaled down by its
// fraction of the whole row's sum of exponentials.
template <class S>
void merge_states(const AttentionPass& call, const Hub& hub) {
  const int64_t heads = call.layout.heads, width = call.layout.value_width;
  for (int64_t head = 0; head < heads; ++head) {
    const auto state_of = [&](int64_t chunk) {
      const S* saved = static_cast<S*>(call.chunk_states) + 2 * heads * chunk + head;
      return SoftmaxState<S>{saved[0], saved[heads]};
    };
    SoftmaxState<S> whole;
    for (int64_t chunk = hub.first_chunk; chunk < hub.end_chunk; ++chunk) {
      whole.merge(state_of(chunk));
    }
    S* saved = static_cast<S*>(call.state) + 2 * heads * hub.node + head;
    saved[0] = whole.row_max, saved[heads] = whole.sum_exp;
    for (int64_t chunk = hub.first_chunk; chunk < hub.end_chunk; ++chunk) {
      const S fraction =
          whole.normalize(state_of(chunk).sum_exp * whole.weight(state_of(chunk).row_max));
      S* sums = static_cast<S*>(call.values.chunks) + (chunk * heads + head) * width;
      for (int64_t i = 0; i < width; ++i) sums[i] *= fraction;
    }
  }
}

template <class T>
void merge_sums(const RowSums& sums, const Hub& hub) {
  if (!sums.out.data) return;
  const int64_t width = sums.out.row_stride;
  Wide<T>* first = static_cast<Wide<T>*>(sums.chunks) + hub.first_chunk * width;
  for (int64_t chunk = 1; chunk < hub.end_chunk - hub.first_chunk; ++chunk) {
    for (int64_t i = 0; i < width; ++i) first[i] += first[chunk * width + i];
  }
  T* out = static_cast<T*>(sums.out.data) + hub.node * width;
  for (int64_t i = 0; i < width; ++i) out[i] = narrow<T>(first[i]);
}

}  // namespace

AttentionPlan::AttentionPlan(const InstructionSet& isa, DType dtype, Score score, HeadShape shape,
                             bool keys_are_values)
    : dtype_(dtype), score_(score) {
  with_float(dtype, [&]<class, class S>() {
    wide_bytes_ = sizeof(S);
    layout_ = lay_out_heads(shape, score, keys_are_values, isa.vector_bytes, wide_bytes_);
    kernels_ = isa.pick_attention(dtype, score, layout_.group_heads);
  });
  if (!kernels_.run_task) throw std::invalid_argument("attention takes floats");
}

int64_t AttentionPlan::packed_bytes(bool of_sources, int64_t nodes) const {
  return (nodes + 1) * (of_sources ? layout_.source : layout_.destination).size * wide_bytes_;
}

int AttentionPlan::threads_for(int64_t rows, int threads) const {
  return mpk::threads_for(rows * (4 + layout_.destination.size / 8), threads);
}

void AttentionPlan::pack(const AttentionPass& call, bool of_sources, int threads) const {
  const auto [data, count] = of_sources ? call.sources : call.destinations;
  const auto packer = of_sources ? kernels_.pack_sources : kernels_.pack_destinations;
  std::memset(data, 0, packed_bytes(of_sources, 0));
  const Schedule nodes({nullptr, 0, count}, kAttentionTaskSize / 4);
  parallel_for(std::ssize(nodes.tasks), threads_for(count, threads),
               [&](int64_t i) { packer(call, nodes.tasks[i].begin, nodes.tasks[i].end); });
}

template <class T>
void AttentionPlan::run(AttentionKernels::GroupKernel kernel, const AttentionPass& call,
                        const Schedule& schedule, int threads) const {
  if (call.sources.data) pack(call, true, threads);
  parallel_for_with<AttentionWorker>(
      std::ssize(schedule.tasks), threads, [&](int64_t i, auto* worker) {
        kernels_.run_task(call, worker->template describe<T>(call, schedule.tasks[i], i), kernel);
      });
}

void AttentionPlan::forward(const Attention& inputs, const Operand& out, void* state,
                            int threads) const {
  const Schedule schedule(inputs.order, kAttentionTaskSize);
  threads = threads_for(inputs.order.num_edges, threads);
  with_float(dtype_, [&]<class T, class S>() {
    std::vector<S> sums(schedule.num_chunks * out.row_stride);
    std::vector<S> states(schedule.num_chunks * 2 * layout_.heads);
    AttentionPass call{inputs, dtype_, score_, layout_};
    call.values = {out, sums.data()};
    call.state = state, call.chunk_states = states.data();
    run<T>(kernels_.forward, call, schedule, threads);
    parallel_for(std::ssize(schedule.hubs), threads, [&](int64_t i) {
      merge_states<S>(call, schedule.hubs[i]);
      merge_sums<T>(call.values, schedule.hubs[i]);
    });
  });
}

void AttentionPlan::prepare(const Attention& inputs, const Operand& out, const Operand& gradient,
                            void* state, int threads) const {
  AttentionPass call{inputs, dtype_, score_, layout_};
  call.result = out, call.gradient = gradient, call.state = state;
  pack(call, false, threads);
}

void AttentionPlan::backward(const Attention& inputs, const AttentionGradients& gradients,
                             int threads) const {
  const Schedule schedule(inputs.order, kAttentionTaskSize);
  threads = threads_for(inputs.order.num_edges, threads);
  with_float(dtype_, [&]<class T, class S>() {
    const int64_t vector_size = gradients.vector ? layout_.heads * layout_.score_width : 0;
    std::vector<S> own_sums(schedule.num_chunks * gradients.own.row_stride);
    std::vector<S> value_sums(schedule.num_chunks * gradients.values.row_stride);
    std::vector<S> vector_sums(schedule.tasks.size() * vector_size);
    AttentionPass call{inputs, dtype_, score_, layout_};
    call.own_gradient = {gradients.own, own_sums.data()};
    call.values = {gradients.values, value_sums.data()};
    call.bias_gradient = gradients.bias, call.weight_gradient = gradients.weight;
    call.vector_gradients = vector_size ? vector_sums.data() : nullptr;
    run<T>(kernels_.backward, call, schedule, threads);
    parallel_for(std::ssize(schedule.hubs), threads, [&](int64_t i) {
      merge_sums<T>(call.own_gradient, schedule.hubs[i]);
      merge_sums<T>(call.values, schedule.hubs[i]);
    });
    for (size_t start = 0; start < vector_sums.size(); start += vector_size) {
      for (int64_t i = 0; i < vector_size; ++i) gradients.vector[i] += vector_sums[start + i];
    }
  });
}

void draw_dropout(uint64_t seed, uint32_t threshold, int64_t edges, int64_t heads, uint8_t* kept,
                  int threads) {
  const Dropout dropout{seed, threshold};
  const Schedule schedule({nullptr, 0, edges}, kMaxTaskSize);
  parallel_for(std::ssize(schedule.tasks), threads_for(edges * heads, threads), [&](int64_t i) {
    const uint32_t begin = schedule.tasks[i].begin, count = schedule.tasks[i].end - begin;
    for (uint32_t head = 0; head < heads; ++head) {
      uint32_t draws[kMaxTaskSize];
#pragma omp simd
      for (uint32_t j = 0; j < count; ++j) draws[j] = dropout.keeps(begin + j, head);
      for (uint32_t j = 0; j < count; ++j) kept[(begin + j) * heads + head] = draws[j];
    }
  });
}

}  // namespace mpk
