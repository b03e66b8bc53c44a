#include "cpu/softmax.h"

#include <bit>
#include <stdexcept>

#include "core/softmax.h"
#include "cpu/schedule.h"

namespace mpk {
namespace {

struct alignas(64) SoftmaxScratch {
  double buffers[3][kSoftmaxBufferSize];  // room for the widest type
};

// Gives every chunk of the hub the state of the whole row. The gradient's state is a plain sum,
// which merges like a sum of exponentials whose row max stays zero.
template <class S>
void merge_chunk_states(const Softmax& call, const Hub& hub) {
  const auto state_of = [&](int64_t chunk) {
    return static_cast<S*>(call.chunk_states) + 2 * kSoftmaxColumns * chunk;
  };
  for (int max_at = 0; max_at < std::max(call.count, kMaxLanes); ++max_at) {
    const int sum_at = max_at + kSoftmaxColumns;
    SoftmaxState<S> state;
    for (int64_t chunk = hub.first_chunk; chunk < hub.end_chunk; ++chunk) {
      state.merge({state_of(chunk)[max_at], state_of(chunk)[sum_at]});
    }
    for (int64_t chunk = hub.first_chunk; chunk < hub.end_chunk; ++chunk) {
      state_of(chunk)[max_at] = state.row_max;
      state_of(chunk)[sum_at] = state.sum_exp;
    }
  }
}

}  // namespace

void softmax(const InstructionSet& isa, DType dtype, const EdgeOrder& order, int64_t width,
             const Operand& values, const Operand& gradient, const Operand& out, int threads) {
  const SoftmaxKernel kernel = isa.pick_softmax(dtype, gradient.data != nullptr);
  if (!kernel) throw std::invalid_argument("softmax takes floats");
  const auto merge =
      dtype == DType::float64 ? merge_chunk_states<double> : merge_chunk_states<float>;

  const int pitch = std::bit_ceil(std::min<uint64_t>(width, kSoftmaxColumns));  // at most
  const Schedule schedule(order, std::min(kSoftmaxTaskScores / pitch, kMaxTaskSize));
  std::vector<Task> chunks;
  std::ranges::copy_if(schedule.tasks, std::back_inserter(chunks),
                       [](const Task& task) { return task.chunk >= 0; });
  threads = threads_for(order.num_edges * (1 + width / 4), threads);
  std::vector<double> chunk_states(2 * kSoftmaxColumns * chunks.size());

  for (int64_t first = 0; first < width; first += kSoftmaxColumns) {
    const int count = static_cast<int>(std::min<int64_t>(kSoftmaxColumns, width - first));
    Softmax call{order, values, gradient, out, first, count, chunk_states.data(), false};
    const auto run = [&](const std::vector<Task>& tasks) {
      parallel_for_with<SoftmaxScratch>(std::ssize(tasks), threads, [&](int64_t i, void* scratch) {
        kernel(call, tasks[i], scratch);
      });
    };
    run(schedule.tasks);
    if (chunks.empty()) continue;
    parallel_for(std::ssize(schedule.hubs), threads,
                 [&](int64_t i) { merge(call, schedule.hubs[i]); });
    call.merged = true;
    run(chunks);
  }
}

}  // namespace mpk
