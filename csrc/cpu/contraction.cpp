#include "cpu/contraction.h"

#include <stdexcept>
#include <string>

#include "core/reducers.h"

namespace mpk {
namespace {

int lanes_of(const InstructionSet& isa, DType dtype) {
  return isa.vector_bytes / with_type(dtype, []<class T>() { return int{sizeof(Wide<T>)}; });
}

bool sums_floats(DType dtype, Reducer reducer) {
  return reducer != Reducer::max && reducer != Reducer::min &&
         with_type(dtype, []<class T>() { return Floating<Wide<T>>; });
}

// The specialised products expect the operand that is broadcast, or shared by a row, to be second.
bool should_swap(const std::string& op, const Shapes& shapes, bool a_by_row) {
  return op == "mul" && volume(shapes.a) < volume(shapes.b) + a_by_row;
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

template <class Out, class State>
void merge_chunks(const Contraction& call, const Hub& hub) {
  const auto* values = static_cast<const Wide<Out>*>(call.chunk_values);
  for (int64_t column = 0; column < call.width; ++column) {
    State state =
        State::start(call.argmax ? call.chunk_argmax[hub.first_chunk * call.width + column] : 0);
    for (int64_t chunk = hub.first_chunk; chunk < hub.end_chunk; ++chunk) {
      const int64_t i = chunk * call.width + column;
      state.take(values[i], call.argmax ? call.chunk_argmax[i] : 0);
    }
    const int64_t i = hub.node * call.width + column;
    if (call.mean) state.value /= hub.degree;
    static_cast<Out*>(call.out.data)[i] = narrow<Out>(state.value);
    if constexpr (State::kHasArgmax) {
      if (call.argmax) call.argmax[i] = state.argmax;
    }
  }
}

auto pick_merge(DType dtype, Reducer reducer) {
  return with_type(dtype, [&]<class T>() {
    return reducer == Reducer::max    ? merge_chunks<T, Max<Wide<T>>>
           : reducer == Reducer::min  ? merge_chunks<T, Min<Wide<T>>>
           : reducer == Reducer::mean ? merge_chunks<MeanOf<T>, Sum<Wide<MeanOf<T>>>>
                                      : merge_chunks<T, Sum<Wide<T>>>;
  });
}

}  // namespace

ContractionPlan::ContractionPlan(const InstructionSet& isa, DType dtype, const char* op,
                                 Reducer reducer, const Shapes& shapes, bool a_by_row,
                                 bool b_by_row, bool finds_argmax)
    : dtype_(dtype),
      reducer_(reducer),
      swapped_(should_swap(op, shapes, a_by_row)),
      layout_(swapped_ ? Shapes{shapes.terms, shapes.b, shapes.a, shapes.out} : shapes,
              lanes_of(isa, dtype), sums_floats(dtype, reducer)) {
  const auto pick = reducer == Reducer::none ? isa.pick_edgewise : isa.pick_aggregate;
  KernelRequest request{
      .dtype = dtype,
      .op = op,
      .reducer = reducer,
      .summing = layout_.summing,
      .a = layout_.a_access,
      .b = layout_.b_access,
      .b_by_row = swapped_ ? a_by_row : b_by_row,
      .finds_argmax = finds_argmax,
      .in_groups = layout_.in_groups,
      .width = layout_.width,
      .b_width = layout_.b_width,
      .columns_left = std::ssize(layout_.columns),
      .num_depth = std::ssize(layout_.depth),
      .tail = (layout_.depth.empty() ? layout_.columns : layout_.depth).back().count};
  for (const Span* next = layout_.columns.data(); request.columns_left > 0;) {
    const auto [kernel, count] = pick(request);
    if (!kernel) throw std::invalid_argument(std::string("no such kernel for ") + op);
    const Columns out{next->start, next[count - 1].start + next[count - 1].count - next->start};
    Tile tile{next, {0, layout_.a_width}, {0, layout_.b_width}, out};
    if (layout_.summing == Summing::none) {
      tile = {next, columns_of(next, count, &Span::a), columns_of(next, count, &Span::b), out};
    }
    passes_.emplace_back(kernel, tile);
    next += count;
    request.columns_left -= count;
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
  const Contraction call{.order = order,
                         .a = a,
                         .b = b,
                         .out = out,
                         .argmax = argmax,
                         .mean = reducer_ == Reducer::mean,
                         .min = reducer_ == Reducer::min,
                         .width = layout_.width,
                         .depth = layout_.depth.data(),
                         .shifts = layout_.shifts.data(),
                         .num_depth = std::ssize(layout_.depth),
                         .num_shifts = std::ssize(layout_.shifts),
                         .chunk_values = chunk_values.data(),
                         .chunk_argmax = chunk_argmax.data()};

  const int64_t vectors = call.num_shifts * (call.num_depth ?: std::ssize(layout_.columns));
  threads = threads_for((order.num_edges + order.num_rows) * vectors, threads);
  parallel_for(std::ssize(schedule.tasks), threads, [&](int64_t i) {
    for (const auto& [kernel, tile] : passes_) kernel(call, tile, schedule.tasks[i]);
  });
  if (!merges) return;
  const auto merge = pick_merge(dtype_, reducer_);
  parallel_for(std::ssize(schedule.hubs), threads_for(unfinished, threads),
               [&](int64_t i) { merge(call, schedule.hubs[i]); });
}

}  // namespace mpk
