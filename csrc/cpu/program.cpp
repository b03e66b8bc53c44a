#include "cpu/program.h"

#include <cstring>
#include <numeric>
#include <stdexcept>
#include <utility>

#include "core/reducers.h"

namespace mpk {
namespace {

constexpr int64_t kTileBytes = 24 << 10;  // Gathered rows pass through the same cache.
constexpr int64_t kWideRowBytes = 2 << 10;
constexpr int kMaxTileSize = 256, kMaxProgramTask = 1024;

Reducer reducer_named(const std::string& name) {
  if (name == "sum" || name == "shared" || name == "sum_product") return Reducer::sum;
  if (name == "mean") return Reducer::mean;
  return name == "max" ? Reducer::max : name == "min" ? Reducer::min : Reducer::none;
}

// Walks through a task's rows, a tile at a time.
class RowCursor {
 public:
  RowCursor(const EdgeOrder& order, const Task& task)
      : rows_(rows_of(order, task)), is_chunk_(task.chunk >= 0) {}

  // Lists the parts up to the task's edge `end`, with any empty rows there, and counts them.
  int advance(int end, RowPart* parts) {
    int count = 0;
    while (row_ < rows_.count) {
      const int row_end = rows_.ends[row_] - rows_.first_edge, stop = std::min(row_end, end);
      if (stop == at_ && row_end > end) break;
      const int32_t node = rows_.first_node + rows_.nodes[row_];
      const bool is_due = row_end <= end && !is_chunk_;
      parts[count++] = {node, stop - at_, is_due ? row_end - row_begin_ : -1, at_ == row_begin_};
      at_ = stop;
      if (row_end > end) break;
      row_begin_ = row_end, ++row_;
    }
    return count;
  }

 private:
  TaskRows rows_;
  bool is_chunk_;
  int row_ = 0, row_begin_ = 0, at_ = 0;
};

}  // namespace

struct ProgramPlan::Call {
  const EdgeOrder& order;
  const int32_t* edge_ids;
  const std::vector<ProgramOperand>& operands;
  const double* constants;
  const Schedule& schedule;
  char* kept[2];  // for chunks, and for tasks
};

struct ProgramPlan::Workspace {
  struct alignas(kCacheLine) Line {
    char bytes[kCacheLine];
  };
  std::vector<Line> scratch;
  std::vector<TaskOperand> by_edge;
  std::vector<std::vector<int32_t>> looked_up;
  int32_t nodes[kMaxProgramTask + kSpareNodes], edge_ids[kMaxProgramTask];
  RowPart parts[kMaxProgramTask];
};

ProgramPlan::ProgramPlan(const InstructionSet& isa, DType computed, std::vector<Step> steps,
                         const std::vector<int64_t>& widths)
    : steps_(std::move(steps)) {
  const int size = computed == DType::float64 ? 8 : 4;
  const int64_t total_width = std::accumulate(widths.begin(), widths.end(), int64_t{1});
  tile_size_ = std::clamp<int64_t>(kTileBytes / (size * total_width), 1, kMaxTileSize);
  task_size_ = std::clamp(32 * tile_size_, 128, kMaxProgramTask);

  const auto allocate = [&](int64_t bytes) {
    const int64_t lines = (bytes + kBufferSlack + kCacheLine - 1) / kCacheLine;
    return std::exchange(scratch_bytes_, scratch_bytes_ + lines * kCacheLine);
  };
  std::vector<int64_t> offsets;
  for (const int64_t width : widths) offsets.push_back(allocate(tile_size_ * width * size));

  for (const Step& step : steps_) {
    const Reducer reducer = reducer_named(step.name);
    const bool is_shared = step.name == "shared";
    Instruction made{.loop = isa.pick_loop(step.name.c_str(), step.dtype),
                     .width = step.width,
                     .out = step.out < 0 ? 0 : offsets[step.out],
                     .args = {},
                     .varies = {},
                     .number = step.number,
                     .length = step.length,
                     .count = reducer == Reducer::mean ? 1 : step.count,
                     .pitch = step.pitch,
                     .starts = step.starts.data()};
    if (!made.loop) throw std::invalid_argument("edge programs have no step " + step.name);
    for (size_t i = 0; i < step.args.size(); ++i) {
      made.args[i] = offsets[step.args[i]], made.varies[i] = widths[step.args[i]] > 0;
    }
    if (reducer != Reducer::none) {
      const int64_t values = step.width * size;
      const int64_t bytes = reducer < Reducer::max ? values : 2 * values + kBufferSlack;
      made.out = allocate(bytes);
      reductions_.push_back({made, step.dtype, reducer, is_shared, kept_bytes_[is_shared], bytes});
      kept_bytes_[is_shared] += bytes;
    }
    (step.out >= 0 && !widths[step.out] ? set_up_ : instructions_).push_back(made);
    work_ += 1 + step.width / 8;
  }
}

void ProgramPlan::run(const EdgeOrder& order, const int32_t* edge_ids,
                      const std::vector<ProgramOperand>& operands,
                      const std::vector<double>& constants, int threads) const {
  const Schedule schedule(order, task_size_);
  const int64_t num_tasks = std::ssize(schedule.tasks);
  const std::unique_ptr<char[]> of_chunks(new char[schedule.num_chunks * kept_bytes_[0]]),
      of_tasks(new char[num_tasks * kept_bytes_[1]]);
  const Call call{
      order, edge_ids, operands, constants.data(), schedule, {of_chunks.get(), of_tasks.get()}};

  threads = std::min<int64_t>(threads_for(order.num_edges * work_ / 2, threads), num_tasks);
  std::vector<Workspace> spaces(threads);
  for (Workspace& space : spaces) {
    space.scratch.resize(scratch_bytes_ / kCacheLine);
    space.by_edge.resize(operands.size());
    for (const ProgramOperand& operand : operands) {
      space.looked_up.emplace_back(operand.lookup ? task_size_ + kSpareNodes : 0);
    }
    const EdgeTile one{space.scratch[0].bytes, {}, {}, call.constants, {}, 0, 1, {}, 0};
    for (const Instruction& step : set_up_) step.loop(step, one);
  }
  parallel_for(num_tasks, threads,
               [&](int64_t i) { run_task(call, i, spaces[thread_among(num_tasks, threads)]); });

  for (const Reduction& reduction : reductions_) {
    if (reduction.is_shared) {
      merge(call, reduction, {0, order.num_edges, 0, num_tasks});
    } else {
      parallel_for(std::ssize(schedule.hubs),
                   threads_for(schedule.num_chunks * reduction.instruction.width, threads),
                   [&](int64_t i) { merge(call, reduction, schedule.hubs[i]); });
    }
  }
}

void ProgramPlan::run_task(const Call& call, int64_t number, Workspace& space) const {
  const Task& task = call.schedule.tasks[number];
  const int count = task.end - task.begin;
  const int32_t* edge_ids = call.edge_ids ? call.edge_ids + task.begin : space.edge_ids;
  if (!call.edge_ids) std::iota(space.edge_ids, space.edge_ids + count, task.begin);
  list_nodes(rows_of(call.order, task), space.nodes);
  for (size_t i = 0; i < call.operands.size(); ++i) {
    const auto& [rows, size, lookup, argmax] = call.operands[i];
    int32_t* found = lookup ? space.looked_up[i].data() : space.nodes;
    for (int k = 0; lookup && k < count; ++k) found[k] = lookup[edge_ids[k]];
    space.by_edge[i] = rows.row_stride ? operand_by_edge(rows, size, found)
                                       : operand_of(rows, size, call.order, task);
    // Many such rows would crowd each other out of the cache before their turn.
    TaskOperand& operand = space.by_edge[i];
    if (operand.edge_stride > kWideRowBytes)
      operand.ahead = std::min(operand.ahead, operand.index + 1);
  }

  char* scratch = space.scratch[0].bytes;
  EdgeTile tile{scratch,
                call.operands.data(),
                space.by_edge.data(),
                call.constants,
                edge_ids,
                0,
                0,
                space.parts,
                0};
  RowCursor cursor(call.order, task);
  do {  // A task of empty rows has one tile, with no edges.
    tile.count = std::min(tile_size_, count - tile.first);
    tile.num_parts = cursor.advance(tile.first + tile.count, space.parts);
    for (const Instruction& step : instructions_) step.loop(step, tile);
  } while ((tile.first += tile.count) < count);

  for (const auto& [step, dtype, reducer, is_shared, offset, bytes] : reductions_) {
    const int64_t slot = is_shared ? number : task.chunk;
    if (slot < 0) continue;
    char* kept = call.kept[is_shared] + slot * kept_bytes_[is_shared] + offset;
    std::memcpy(kept, scratch + step.out, bytes);
  }
}

// In order and in double, so that neither threads nor the number of chunks costs a digit.
void ProgramPlan::merge(const Call& call, const Reduction& reduction, const Hub& hub) const {
  const int64_t width = reduction.instruction.width, pitch = kept_bytes_[reduction.is_shared];
  const ProgramOperand& result = call.operands[reduction.instruction.number];
  const char* kept = call.kept[reduction.is_shared] + reduction.offset;
  const double divisor = reduction.reducer == Reducer::mean ? hub.degree : 1;

  const auto merge_as = [&]<class T, class State>(T* out, State) {
    using S = Wide<T>;
    for (int64_t column = 0; column < width; ++column) {
      const auto value = [&](int64_t chunk) { return kept + chunk * pitch + column * sizeof(S); };
      const auto edge = [&](int64_t chunk) {
        const char* argmax = value(chunk) + width * sizeof(S) + kBufferSlack;
        return State::kHasArgmax ? *reinterpret_cast<const IntegersLike<S>*>(argmax) : 0;
      };
      State state = State::start(edge(hub.first_chunk));
      for (int64_t chunk = hub.first_chunk; chunk < hub.end_chunk; ++chunk) {
        state.take(*reinterpret_cast<const S*>(value(chunk)), edge(chunk));
      }
      out[hub.node * width + column] = narrow<T>(state.value / divisor);
      if constexpr (State::kHasArgmax) result.argmax[hub.node * width + column] = state.argmax;
    }
  };
  with_type(reduction.dtype, [&]<class T>() {
    if constexpr (Floating<Wide<T>>) {
      T* out = static_cast<T*>(result.rows.data);
      if (reduction.reducer == Reducer::max) return merge_as(out, Max<double>{});
      if (reduction.reducer == Reducer::min) return merge_as(out, Min<double>{});
      merge_as(out, Sum<double>{});
    }
  });
}

}  // namespace mpk
