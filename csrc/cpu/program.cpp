#include "cpu/program.h"

#include <array>
#include <cstring>
#include <numeric>

#include "core/reducers.h"

namespace mpk {
namespace {

constexpr int64_t kNearBytes = 256 << 10;  // A smaller tensor is not worth prefetching.
constexpr int64_t kWideRowBytes = 2 << 10;

constexpr auto kTileRows = [] {
  std::array<int32_t, kMaxTileSize> numbers{};
  std::iota(numbers.begin(), numbers.end(), 0);
  return numbers;
}();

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
  const DiagonalBlocks* blocks;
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
  EdgeTile tile;
  int32_t nodes[kMaxProgramTask + kSpareNodes], edge_ids[kMaxProgramTask];
  RowPart parts[kMaxProgramTask];
};

void ProgramPlan::run(const EdgeOrder& order, const int32_t* edge_ids, const DiagonalBlocks* blocks,
                      const std::vector<ProgramOperand>& operands,
                      const std::vector<double>& constants, int threads) const {
  Schedule schedule(blocks ? EdgeOrder{} : order, task_size_);
  std::vector<int64_t> first_tasks{0};  // of the blocks
  for (size_t i = 1; blocks && i < blocks->corners.size(); ++i) {
    const int64_t end = blocks->corners[i].edge;
    for (int64_t k = blocks->corners[i - 1].edge; k < end; k += task_size_) {
      schedule.tasks.push_back({0, 1, k, std::min(k + task_size_, end), -1});
    }
    first_tasks.push_back(std::ssize(schedule.tasks));
  }
  const int64_t num_tasks = std::ssize(schedule.tasks);
  const int64_t num_jobs = blocks ? std::ssize(first_tasks) - 1 : num_tasks;
  const std::unique_ptr<char[]> of_chunks(new char[schedule.num_chunks * kept_bytes_[0]]),
      of_tasks(new char[num_tasks * kept_bytes_[1]]);
  const Call call{order,
                  edge_ids,
                  blocks,
                  operands,
                  constants.data(),
                  schedule,
                  {of_chunks.get(), of_tasks.get()}};

  threads = std::min<int64_t>(threads_for(order.num_edges * work_ / 2, threads), num_jobs);
  const std::unique_ptr<Workspace[]> spaces(new Workspace[threads]);
  parallel_for(num_jobs, threads, [&](int64_t job) {
    Workspace& space = spaces[thread_among(num_jobs, threads)];
    if (space.by_edge.empty()) set_up(call, space);
    if (!blocks) return run_task(call, job, space);
    clear_sums(call, job);
    for (int64_t i = first_tasks[job]; i < first_tasks[job + 1]; ++i) {
      run_task(call, i, space), check_interrupt();
    }
  });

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

void ProgramPlan::set_up(const Call& call, Workspace& space) const {
  space.scratch.resize(scratch_bytes_ / kCacheLine + 1);
  for (const ProgramOperand& operand : call.operands) {
    space.looked_up.emplace_back(operand.lookup ? task_size_ + kSpareNodes : 0);
    space.by_edge.push_back(operand_by_edge(operand.rows, 0, kTileRows.data()));  // as if shared
    space.by_edge.back().ahead = nullptr;  // It would look past the end of those rows.
  }
  space.tile = {.scratch = space.scratch[0].bytes,
                .operands = call.operands.data(),
                .by_edge = space.by_edge.data(),
                .constants = call.constants,
                .counting = kTileRows.data(),
                .edge_ids = nullptr,
                .first = 0,
                .count = 0,
                .is_last = false,
                .parts = space.parts,
                .num_parts = 0};
  for (const Instruction& step : set_up_) {
    space.tile.count = step.out.repeats ? 1 : std::min<int64_t>(tile_size_, call.order.num_edges);
    step.loop(step, space.tile);
  }
}

void ProgramPlan::clear_sums(const Call& call, int64_t block) const {
  const DiagonalBlocks::Corner* corner = &call.blocks->corners[block];
  for (size_t i = 0; i < uses_.size(); ++i) {
    const OperandUse& use = uses_[i];
    if (!use.is_output || (use.place != 'u' && use.place != 'v')) continue;
    const int64_t row_bytes = use.width * use.element_size, end = use.place == 'v';
    char* rows = static_cast<char*>(call.operands[i].rows.data);
    const int64_t first = corner[0].nodes[end], count = corner[1].nodes[end] - first;
    std::memset(rows + first * row_bytes, 0, count * row_bytes);
  }
}

void ProgramPlan::find_rows(const Call& call, const Task& task, Workspace& space) const {
  const int count = task.end - task.begin;
  if (call.order.offsets) list_nodes(rows_of(call.order, task), space.nodes);
  for (size_t i = 0; i < uses_.size(); ++i) {
    const auto& [place, by_row, by_lookup, is_sequential, is_output, size, width] = uses_[i];
    const auto& [rows, lookup, argmax] = call.operands[i];
    if (place == 's' || (by_row && is_output)) continue;
    int32_t* found = by_lookup ? space.looked_up[i].data() : space.nodes;
    for (int k = 0; by_lookup && k < count; ++k) found[k] = lookup[space.tile.edge_ids[k]];
    TaskOperand& operand = space.by_edge[i];
    const bool is_listed = by_row || by_lookup;
    operand =
        is_listed ? operand_by_edge(rows, size, found) : operand_of(rows, size, call.order, task);

    // Only whole cache lines are worth streaming to.
    const bool is_stored = is_output && place == 'e';
    if (!is_stored || (operand.gathers && operand.stream_alignment < kCacheLine)) {
      operand.stream_alignment = 0;
    }
    const bool is_near = rows.bytes <= kNearBytes || (call.blocks && place != 'e');
    // Many wide rows would crowd each other out of the cache before their turn.
    if (width * size > kWideRowBytes) operand.ahead = std::min(operand.ahead, operand.index + 1);
    if (is_near || operand.stream_alignment) operand.ahead = nullptr;
  }
}

void ProgramPlan::run_task(const Call& call, int64_t number, Workspace& space) const {
  const Task& task = call.schedule.tasks[number];
  const int count = task.end - task.begin;
  EdgeTile& tile = space.tile;
  tile.edge_ids = call.edge_ids ? call.edge_ids + task.begin : space.edge_ids;
  if (!call.edge_ids) std::iota(space.edge_ids, space.edge_ids + count, task.begin);
  find_rows(call, task, space);

  RowCursor cursor(call.order, task);
  tile.first = 0;
  do {  // A task of empty rows has one tile, with no edges.
    tile.count = std::min(tile_size_, count - tile.first);
    tile.is_last = tile.first + tile.count == count;
    tile.num_parts = cursor.advance(tile.first + tile.count, space.parts);
    const Prefetch* next = prefetches_.data();
    for (size_t i = 0; i < instructions_.size(); ++i) {
      for (; next->before_step == i; ++next) {
        const TaskOperand& rows = space.by_edge[next->operand];
        if (!rows.ahead) continue;
        const char* from = rows.data + tile.first * rows.edge_stride + next->offset;
        for (int64_t at = 0; at < next->bytes; at += kCacheLine)
          __builtin_prefetch(from + at, 0, 2);
      }
      instructions_[i].loop(instructions_[i], tile);
    }
  } while ((tile.first += tile.count) < count);

  for (const auto& [step, dtype, reducer, is_shared, offset, bytes] : reductions_) {
    const int64_t slot = is_shared ? number : task.chunk;
    if (slot < 0) continue;
    char* kept = call.kept[is_shared] + slot * kept_bytes_[is_shared] + offset;
    std::memcpy(kept, tile.scratch + step.out.at, bytes);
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
