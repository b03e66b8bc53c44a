#include "cpu/softmax.h"

#include <bit>
#include <stdexcept>

#include "core/softmax.h"

namespace mpk {
namespace {

struct alignas(64) Scratch {
  double buffers[3][kSoftmaxBufferSize];  // room for the widest type
};

// Gives every piece of the hub the state of the whole row. The gradient's state is a plain sum,
// which merges like the total under a peak that stays zero.
template <class S>
void merge_pieces(const Softmax& call, const Hub& hub) {
  const auto state_of = [&](int64_t piece) {
    return static_cast<S*>(call.piece_states) + 2 * kSoftmaxColumns * piece;
  };
  for (int peak = 0; peak < std::max(call.count, kMaxLanes); ++peak) {
    const int total = peak + kSoftmaxColumns;
    SoftmaxState<S> state;
    for (int64_t piece = hub.first_piece; piece < hub.end_piece; ++piece) {
      state.merge({state_of(piece)[peak], state_of(piece)[total]});
    }
    for (int64_t piece = hub.first_piece; piece < hub.end_piece; ++piece) {
      state_of(piece)[peak] = state.row_max;
      state_of(piece)[total] = state.sum_exp;
    }
  }
}

}  // namespace

void softmax(const InstructionSet& isa, DType dtype, const Walk& walk, int64_t width,
             const Operand& values, const Operand& gradient, const Operand& out, int threads) {
  const SoftmaxKernel kernel = isa.pick_softmax(dtype, gradient.data != nullptr);
  if (!kernel) throw std::invalid_argument("softmax takes floats");
  const auto merge = dtype == DType::float64 ? merge_pieces<double> : merge_pieces<float>;

  const int pitch = std::bit_ceil(std::min<uint64_t>(width, kSoftmaxColumns));  // at most
  const Schedule schedule(walk, std::min(kSoftmaxTaskScores / pitch, kMaxTaskSize));
  std::vector<Task> pieces;
  std::ranges::copy_if(schedule.tasks, std::back_inserter(pieces),
                       [](const Task& task) { return task.piece >= 0; });
  threads = threads_for(walk.num_edges * (1 + width / 4), threads);
  std::vector<double> piece_states(2 * kSoftmaxColumns * pieces.size());

  for (int64_t first = 0; first < width; first += kSoftmaxColumns) {
    const int count = static_cast<int>(std::min<int64_t>(kSoftmaxColumns, width - first));
    Softmax call{walk, values, gradient, out, first, count, piece_states.data(), false};
    const auto run = [&](const std::vector<Task>& tasks) {
      parallel_for_with<Scratch>(std::ssize(tasks), threads, [&](int64_t i, Scratch* scratch) {
        kernel(call, tasks[i], scratch);
      });
    };
    run(schedule.tasks);
    if (pieces.empty()) continue;
    parallel_for(std::ssize(schedule.hubs), threads,
                 [&](int64_t i) { merge(call, schedule.hubs[i]); });
    call.merged = true;
    run(pieces);
  }
}

}  // namespace mpk
