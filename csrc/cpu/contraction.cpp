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

// The specialised products expect second an operand that is broadcast, or shared by a row.
bool should_swap(const std::string& op, const Shapes& shapes, bool a_by_row) {
  return op == "mul" && volume(shapes.a) < volume(shapes.b) + a_by_row;
}

Reach reach_of(const Span* spans, int count, Window Span::* operand) {
  int64_t first = INT64_MAX, end = 0;
  for (int j = 0; j < count; ++j) {
    const Window& window = spans[j].*operand;
    first = std::min(first, window.first);
    end = std::max(end, window.first + window.extent);
  }
  return {first, end - first};
}

template <class Out, class State>
void merge_pieces(const Contraction& call, const Hub& hub) {
  const auto* values = static_cast<const Wide<Out>*>(call.piece_values);
  for (int64_t column = 0; column < call.width; ++column) {
    State state =
        State::start(call.winners ? call.piece_winners[hub.first_piece * call.width + column] : 0);
    for (int64_t piece = hub.first_piece; piece < hub.end_piece; ++piece) {
      const int64_t i = piece * call.width + column;
      state.take(values[i], call.winners ? call.piece_winners[i] : 0);
    }
    const int64_t i = hub.node * call.width + column;
    if (call.mean) state.value /= hub.degree;
    static_cast<Out*>(call.out.data)[i] = narrow<Out>(state.value);
    if constexpr (State::kHasArgmax) {
      if (call.winners) call.winners[i] = state.argmax;
    }
  }
}

auto pick_merge(DType dtype, Reducer reducer) {
  return with_type(dtype, [&]<class T>() {
    return reducer == Reducer::max    ? merge_pieces<T, Max<Wide<T>>>
           : reducer == Reducer::min  ? merge_pieces<T, Min<Wide<T>>>
           : reducer == Reducer::mean ? merge_pieces<MeanOf<T>, Sum<Wide<MeanOf<T>>>>
                                      : merge_pieces<T, Sum<Wide<T>>>;
  });
}

}  // namespace

ContractionPlan::ContractionPlan(const InstructionSet& isa, DType dtype, const char* op,
                                 Reducer reducer, const Shapes& shapes, bool a_by_row,
                                 bool b_by_row, bool finds_winners)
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
      .finds_winners = finds_winners,
      .in_groups = layout_.in_groups,
      .width = layout_.width,
      .b_width = layout_.b_width,
      .columns_left = std::ssize(layout_.columns),
      .num_depth = std::ssize(layout_.depth),
      .tail = (layout_.depth.empty() ? layout_.columns : layout_.depth).back().count};
  for (const Span* next = layout_.columns.data(); request.columns_left > 0;) {
    const auto [kernel, count] = pick(request);
    if (!kernel) throw std::invalid_argument(std::string("no such kernel for ") + op);
    const Reach out{next->start, next[count - 1].start + next[count - 1].count - next->start};
    Tile tile{next, {0, layout_.a_width}, {0, layout_.b_width}, out};
    if (layout_.summing == Summing::none) {
      tile = {next, reach_of(next, count, &Span::a), reach_of(next, count, &Span::b), out};
    }
    passes_.emplace_back(kernel, tile);
    next += count;
    request.columns_left -= count;
  }
}

void ContractionPlan::run(const Walk& walk, Operand a, Operand b, const Operand& out,
                          int32_t* winners, int threads) const {
  if (swapped_) std::swap(a, b);
  const Schedule schedule(walk, kMaxTaskSize);
  const bool merges = reducer_ != Reducer::none && schedule.num_pieces > 0;
  const int64_t unfinished = merges ? schedule.num_pieces * layout_.width : 0;
  std::vector<double> piece_values(unfinished);  // room for the widest type
  std::vector<int32_t> piece_winners(winners ? unfinished : 0);
  const Contraction call{.walk = walk,
                         .a = a,
                         .b = b,
                         .out = out,
                         .winners = winners,
                         .mean = reducer_ == Reducer::mean,
                         .min = reducer_ == Reducer::min,
                         .width = layout_.width,
                         .depth = layout_.depth.data(),
                         .shifts = layout_.shifts.data(),
                         .num_depth = std::ssize(layout_.depth),
                         .num_shifts = std::ssize(layout_.shifts),
                         .piece_values = piece_values.data(),
                         .piece_winners = piece_winners.data()};

  const int64_t vectors = call.num_shifts * (call.num_depth ?: std::ssize(layout_.columns));
  threads = threads_for((walk.num_edges + walk.num_rows) * vectors, threads);
  parallel_for(std::ssize(schedule.tasks), threads, [&](int64_t i) {
    for (const auto& [kernel, tile] : passes_) kernel(call, tile, schedule.tasks[i]);
  });
  if (!merges) return;
  const auto merge = pick_merge(dtype_, reducer_);
  parallel_for(std::ssize(schedule.hubs), threads_for(unfinished, threads),
               [&](int64_t i) { merge(call, schedule.hubs[i]); });
}

}  // namespace mpk
