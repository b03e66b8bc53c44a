// Lays out the buffers of an edge program, and schedules its prefetches. program.cpp runs it.

#include <stdexcept>
#include <utility>

#include "cpu/program.h"

namespace mpk {
namespace {

constexpr int64_t kTileBytes = 24 << 10;  // The tensors' rows pass through the same cache.
constexpr int64_t kPortionBytes = 1 << 10;

Reducer reducer_named(const std::string& name) {
  if (name == "sum" || name == "sum_product" || name.starts_with("shared")) return Reducer::sum;
  if (name == "mean") return Reducer::mean;
  return name == "max" ? Reducer::max : name == "min" ? Reducer::min : Reducer::none;
}

}  // namespace

ProgramPlan::ProgramPlan(const InstructionSet& isa, DType computed, std::vector<Step> steps,
                         const std::vector<Buffer>& buffers, std::vector<OperandUse> uses)
    : steps_(std::move(steps)), uses_(std::move(uses)) {
  const int size = computed == DType::float64 ? 8 : 4;
  int64_t held = 1, fetched = 1;  // bytes for each edge
  for (const Buffer& buffer : buffers) held += buffer.width * size / (buffer.repeats_row ? 8 : 1);
  for (const OperandUse& use : uses_) fetched += use.is_sequential * use.width * use.element_size;
  const int64_t fitting = std::min(kTileBytes / held, kPortionBytes * std::ssize(steps_) / fetched);
  // Sums of rows take four edges at a time.
  tile_size_ = std::clamp<int64_t>(fitting < 4 ? fitting : (fitting + 1) / 4 * 4, 1, kMaxTileSize);
  task_size_ = std::clamp(64 * tile_size_, 128, kMaxProgramTask);

  const auto allocate = [&](int64_t bytes) {
    const int64_t lines = (bytes + kBufferSlack + kCacheLine - 1) / kCacheLine;
    return std::exchange(scratch_bytes_, scratch_bytes_ + lines * kCacheLine);
  };
  std::vector<int64_t> offsets;
  for (const Buffer& buffer : buffers)
    offsets.push_back(allocate(tile_size_ * buffer.width * size));
  std::vector<int> visits(uses_.size());
  const auto locate = [&](Step::Argument given) -> Location {
    if (given.is_operand) return {given.number, 0, true, false, visits[given.number]++ == 0};
    const int64_t width = buffers[given.number].width;
    const int64_t stride = buffers[given.number].repeats_row ? 0 : width * size;
    return {offsets[given.number], stride, false, given.repeats || !width, false};
  };

  for (const Step& step : steps_) {
    const Reducer reducer = reducer_named(step.name);
    const bool is_shared = step.name.starts_with("shared");
    Instruction made{.loop = isa.pick_loop(step.name.c_str(), step.dtype),
                     .width = step.width,
                     .out = locate(step.out),
                     .args = {},
                     .number = reducer == Reducer::none ? step.number : step.out.number,
                     .length = step.length,
                     .count = reducer == Reducer::mean ? 1 : step.count,
                     .pitch = step.pitch,
                     .starts = step.starts.data()};
    if (!made.loop) throw std::invalid_argument("edge programs have no step " + step.name);
    std::transform(step.args.begin(), step.args.end(), made.args, locate);
    if (reducer != Reducer::none) {
      const int64_t values = step.width * size;
      const int64_t bytes = reducer < Reducer::max ? values : 2 * values + kBufferSlack;
      made.out = {allocate(bytes), 0, false, false, false};
      reductions_.push_back({made, step.dtype, reducer, is_shared, kept_bytes_[is_shared], bytes});
      kept_bytes_[is_shared] += bytes;
    }
    if (!step.out.is_operand && buffers[step.out.number].is_invariant) {
      made.out.stride = buffers[step.out.number].width * size;
      if (made.out.repeats) made.width = kBufferSlack / size;
      set_up_.push_back(made);
    } else {
      instructions_.push_back(made);
      work_ += 1 + step.width / 8;
    }
  }
  plan_prefetches();
}

// A core waits once a few dozen misses are outstanding. So the next tile's sequential rows are
// asked for in small portions between the steps, and the memory works during the arithmetic.
void ProgramPlan::plan_prefetches() {
  for (int i = 0; i < std::ssize(uses_); ++i) {
    const int64_t bytes =
        uses_[i].is_sequential * tile_size_ * uses_[i].width * uses_[i].element_size;
    for (int64_t at = 0; at < std::min<int64_t>(bytes, kTileBytes); at += kPortionBytes) {
      prefetches_.push_back(
          {0, i, bytes + kPortionBytes + at, std::min(kPortionBytes, bytes - at)});
    }
  }
  int64_t done = 0;
  for (size_t step = 0, next = 0; step < instructions_.size(); ++step) {
    done += 1 + instructions_[step].width / 8;
    while (next * work_ < done * prefetches_.size()) prefetches_[next++].before_step = step;
  }
  prefetches_.push_back({instructions_.size(), 0, 0, 0});
}

}  // namespace mpk
