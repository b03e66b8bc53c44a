#include "cpu/contraction.h"

#include <stdexcept>
#include <string>

#include "core/reducers.h"
#include "cpu/schedule.h"

namespace mpk {

// The bytes of a number in memory, and in the type that it is computed in.
struct ElementSize {
  int stored, wide;
};

// Where an aggregate's rows go: a hub's chunks first leave theirs in scratch memory, unfinished.
struct Results {
  int64_t width;
  void *values, *chunk_values;
  int32_t *argmax, *chunk_argmax;  // optional
};

namespace {

ElementSize size_of(DType dtype) {
  return with_type(dtype, []<class T>() { return ElementSize{sizeof(T), sizeof(Wide<T>)}; });
}

int lanes_of(const InstructionSet& isa, DType dtype) {
  return isa.vector_bytes / size_of(dtype).wide;
}

bool is_float(DType dtype) {
  return with_type(dtype, []<class T>() { return Floating<Wide<T>>; });
}

// See MeanOf.
DType result_type(DType dtype, Reducer reducer) {
  return reducer == Reducer::mean && !is_float(dtype) ? DType::float64 : dtype;
}

// The specialised products expect the operand that is broadcast, or shared by a row, to be second.
bool should_swap(int op, const Shapes& shapes, bool a_by_row) {
  return op == kOperatorNumber<Mul> && volume(shapes.a) < volume(shapes.b) + a_by_row;
}

Columns columns_of(const Span* spans, int count, Window Span::* operand) {
  int64_t first = INT64_MAX, end = 0;
  for (int j = 0; j < count; ++j) {
    const Window& window = spans[j].*operand;
    first = std::min(first, window.first);
    end = std::max(end, window.first + window.extent);
  }
  return {first, end - first};
}

Tile tile_of(const Layout& layout, const Span* spans, int count, int lanes) {
  const Span& last = spans[count - 1];
  Tile tile{.spans = spans,
            .a = {0, layout.a_width},
            .b = {0, layout.b_width},
            .out = {spans->start, last.start + last.count - spans->start},
            .last_lanes = static_cast<int>(std::min<int64_t>(lanes, layout.width - last.start))};
  if (layout.summing == Summing::none) {
    tile.a = columns_of(spans, count, &Span::a);
    tile.b = columns_of(spans, count, &Span::b);
  }
  return tile;
}

template <class Out, class State, bool kMean = false>
void merge_chunks(const Results& results, const Hub& hub) {
  const auto* values = static_cast<const Wide<Out>*>(results.chunk_values);
  const auto argmax = [&](int64_t i) { return results.argmax ? results.chunk_argmax[i] : 0; };
  for (int64_t column = 0, width = results.width; column < width; ++column) {
    State state = State::start(argmax(hub.first_chunk * width + column));
    for (int64_t chunk = hub.first_chunk; chunk < hub.end_chunk; ++chunk) {
      state.take(values[chunk * width + column], argmax(chunk * width + column));
    }
    const int64_t i = hub.node * width + column;
    if constexpr (kMean) state.value /= hub.degree;
    static_cast<Out*>(results.values)[i] = narrow<Out>(state.value);
    if constexpr (State::kHasArgmax) {
      if (results.argmax) results.argmax[i] = state.argmax;
    }
  }
}

auto pick_merge(DType dtype, Reducer reducer) {
  return with_type(dtype, [&]<class T>() {
    return reducer == Reducer::max    ? merge_chunks<T, Max<Wide<T>>>
           : reducer == Reducer::min  ? merge_chunks<T, Min<Wide<T>>>
           : reducer == Reducer::mean ? merge_chunks<MeanOf<T>, Sum<Wide<MeanOf<T>>>, true>
                                      : merge_chunks<T, Sum<Wide<T>>>;
  });
}

// Sends a pass's results to the row of scratch memory that a hub's chunk has.
void redirect_chunk(Pass& pass, const Results& results, int64_t chunk, int wide_size) {
  const int64_t first = chunk * results.width;
  pass.out = {};
  pass.out.data = static_cast<char*>(results.chunk_values) + first * wide_size;
  pass.argmax = results.argmax ? results.chunk_argmax + first : nullptr;
  pass.argmax_stride = 0;
  pass.to_scratch = true;
  pass.mean = false;
}

// `edgewise` leaves a task's messages in scratch memory, where `reduce` finds them.
[[gnu::noinline]] void run_in_two_stages(const Pass& pass, TileKernel edgewise, TileKernel reduce,
                                         int wide_size) {
  // At most a vector for each edge, and one more, since whole vectors are read and written.
  alignas(kCacheLine) float scratch[(kMaxTaskSize + 1) * kMaxLanes];
  const Operand messages{scratch, nullptr, pass.tile.out.count, 0, 0};
  Pass first = pass, second = pass;
  first.out = second.a = operand_of(messages, wide_size, {}, {});
  first.to_scratch = true;
  second.later_operand = {};
  edgewise(first);
  reduce(second);
}

}  // namespace

struct ContractionPlan::Call {
  EdgeOrder order;
  Operand a, b, out;
  Results results;
  ElementSize size, out_size;
};

ContractionPlan::ContractionPlan(const InstructionSet& isa, DType dtype, const char* op,
                                 Reducer reducer, const Shapes& shapes, bool a_by_row,
                                 bool b_by_row, bool finds_argmax)
    : dtype_(dtype),
      op_(operator_number(op, Operators{})),
      reducer_(reducer),
      swapped_(should_swap(op_, shapes, a_by_row)),
      layout_(swapped_ ? Shapes{shapes.terms, shapes.b, shapes.a, shapes.out} : shapes,
              lanes_of(isa, dtype), is_float(dtype)) {
  KernelRequest request{
      .dtype = dtype,
      .op = op_,
      .reducer = reducer,
      .summing = layout_.summing,
      .a = layout_.a_access,
      .b = layout_.b_access,
      .b_by_row = swapped_ ? a_by_row : b_by_row,
      .finds_argmax = finds_argmax,
      .in_groups = layout_.in_groups,
      .width = layout_.width,
      .b_width = layout_.b_width,
      .num_depth = std::ssize(layout_.depth),
      .max_spans = 0,
      .tail = (layout_.depth.empty() ? layout_.columns : layout_.depth).back().count};
  const bool reduces = reducer != Reducer::none;
  const int lanes = lanes_of(isa, dtype);
  const Span *next = layout_.columns.data(), *end = next + layout_.columns.size();
  const auto has_room = [&](const Span& span) { return span.start + lanes <= layout_.width; };
  while (next < end) {
    request.max_spans = std::partition_point(next, end - 1, has_room) - next + 1;
    const KernelChoice fused = reduces ? isa.pick_aggregate(request) : KernelChoice{};
    const TileKernel reduce = reduces && !fused.kernel ? isa.pick_reduce(request) : nullptr;
    if (reduce) request.max_spans = 1;  // Scratch memory holds one vector for each edge.
    const auto [kernel, count, has_row_loop] = fused.kernel ? fused : isa.pick_edgewise(request);
    if (!kernel) throw std::invalid_argument(std::string("no such kernel for ") + op);
    tiles_.push_back({tile_of(layout_, next, count, lanes), kernel, reduce, has_row_loop});
    next += count;
  }
}

void ContractionPlan::run_task(const Call& call, const Task& task) const {
  const auto& [order, a, b, out, results, size, out_size] = call;
  Pass pass{.rows = rows_of(order, task),
            .num_edges = task.end - task.begin,
            .tile = {},
            .a = operand_of(a, size.stored, order, task),
            .b = operand_of(b, size.stored, order, task),
            .out = operand_of(out, out_size.stored, order, task),
            .later_operand = {},
            .later_out = {},
            .argmax = results.argmax,
            .argmax_stride = results.width,
            .first_position = 0,
            .to_scratch = false,
            .op = op_,
            .mean = reducer_ == Reducer::mean,
            .min = reducer_ == Reducer::min,
            .depth = layout_.depth.data(),
            .shifts = layout_.shifts.data(),
            .num_depth = std::ssize(layout_.depth),
            .num_shifts = std::ssize(layout_.shifts)};
  if (reducer_ != Reducer::none && task.chunk >= 0) {
    redirect_chunk(pass, results, task.chunk, out_size.wide);
    pass.first_position = task.begin - order.offsets[task.first_row];
  }
  int32_t nodes[kMaxTaskSize + kSpareNodes];
  if (!tiles_.front().has_row_loop && (a.row_stride || b.row_stride)) {
    list_nodes(pass.rows, nodes);
    if (a.row_stride) pass.a = operand_by_edge(a, size.stored, nodes);
    if (b.row_stride) pass.b = operand_by_edge(b, size.stored, nodes);
  }
  if (op_ == kOperatorNumber<Copy>) pass.b.far = false;  // It is never read.

  InterruptPoll poll;
  for (const auto& [tile, kernel, reduce, _] : tiles_) {
    poll.after(pass.num_edges * pass.num_shifts);
    pass.tile = tile;
    pass.later_operand =
        row_prefetch(a.row_stride ? a : b, size.stored, a.row_stride ? tile.a : tile.b);
    if (order.nodes) pass.later_out = row_prefetch(out, out_size.stored, tile.out);
    reduce ? run_in_two_stages(pass, kernel, reduce, size.wide) : kernel(pass);
  }
}

void ContractionPlan::run(const EdgeOrder& order, Operand a, Operand b, const Operand& out,
                          int32_t* argmax, int threads) const {
  if (swapped_) std::swap(a, b);
  const Schedule schedule(order, kMaxTaskSize);
  const bool merges = reducer_ != Reducer::none && schedule.num_chunks > 0;
  const int64_t unfinished = merges ? schedule.num_chunks * layout_.width : 0;
  std::vector<double> chunk_values(unfinished);  // room for the widest type
  std::vector<int32_t> chunk_argmax(argmax ? unfinished : 0);
  const Results results{layout_.width, out.data, chunk_values.data(), argmax, chunk_argmax.data()};
  const Call call{
      order, a, b, out, results, size_of(dtype_), size_of(result_type(dtype_, reducer_))};

  const int64_t vectors = layout_.shifts.size() * (layout_.depth.size() ?: layout_.columns.size());
  threads = threads_for((order.num_edges + order.num_rows) * vectors, threads);
  parallel_for(std::ssize(schedule.tasks), threads,
               [&](int64_t i) { run_task(call, schedule.tasks[i]); });
  if (!merges) return;
  const auto merge = pick_merge(dtype_, reducer_);
  parallel_for(std::ssize(schedule.hubs), threads_for(unfinished, threads),
               [&](int64_t i) { merge(results, schedule.hubs[i]); });
}

}  // namespace mpk
