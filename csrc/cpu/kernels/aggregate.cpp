// Reduces each row's messages. A tile's running values stay in registers across the row's edges.
#include "core/reducers.h"
#include "cpu/kernels/pick.h"
#include "cpu/kernels/scalars.h"

namespace mpk::inline MPK_TARGET {
namespace {

template <class Message, class Out, template <class> class Reduce, bool kFindsArgmax>
[[gnu::flatten]] void aggregate(const Contraction& call, const Tile& tile, const Task& task) {
  using V = With<Register<typename Message::Stored>, Wide<Out>>;
  using State = Reduce<V>;
  constexpr int N = Message::kVectors;
  // A lone vector's sum would wait for the addition before, so every second edge gets its own.
  constexpr bool kInPairs = N == 1 && Message::kInOrder && !State::kHasArgmax;
  // The general kernels for max serve min too, on messages whose order they reverse.
  constexpr bool kReverses = State::kHasArgmax && !Message::kInOrder;
  using Integer = ScalarOf<IntegersLike<V>>;
  const Integer reversal = !call.min ? 0 : Floating<V> ? Limits<Integer>::kLowest : -1;
  const auto ordered = [=](V value) {
    return kReverses ? V(IntegersLike<V>(value) ^ reversal) : value;
  };

  // A hub's chunk leaves its values unfinished, in scratch memory.
  const bool whole = task.chunk < 0, divides = call.mean && whole;
  const bool streams = Message::kInOrder && whole && should_stream<Out>(call.out);
  const int64_t chunk = task.chunk, width = call.width;
  void* const out = whole ? call.out.data : call.chunk_values;
  int32_t* const argmax = whole ? call.argmax : call.chunk_argmax;
  const RowPrefetcher later_out =
      row_prefetcher<Out>(call.out, call.order.nodes && !streams ? tile.out : Columns{});
  Sender<Message> sender(call, tile, task);

  for_each_row(call.order, task, [&](Row row, int64_t begin, int64_t end) {
    later_out.fetch(row);
    auto position = splat<IntegersLike<V>>(task.begin + begin);
    State states[N], seconds = State::empty();
    MPK_UNROLL
    for (int j = 0; j < N; ++j) states[j] = State::start(position);

    sender.template send<kInPairs>(row, begin, end, [&](int64_t, const auto& message, bool second) {
      MPK_UNROLL
      for (int j = 0; j < N; ++j) {
        (second ? seconds : states[j]).take(ordered(convert<Wide<Out>>(message[j])), position);
      }
      position += 1;
    });
    if constexpr (kInPairs) states[0].take(seconds.value, position);

    MPK_UNROLL
    for (int j = 0; j < N; ++j) states[j].value = ordered(states[j].value);
    if (State::kHasArgmax && begin == end) {
      MPK_UNROLL
      for (int j = 0; j < N; ++j) states[j] = State::empty();
    }
    if constexpr (Floating<V> && !State::kHasArgmax) {
      if (divides && begin < end) {
        MPK_UNROLL
        for (int j = 0; j < N; ++j) states[j].value /= static_cast<Wide<Out>>(end - begin);
      }
    }
    const int64_t first = (whole ? row.node : chunk) * width;
    const auto value = [&](int j) { return states[j].value; };
    if (HalfPrecision<Out> && !whole) {
      store_tile(sender, static_cast<Wide<Out>*>(out) + first, false, value);
    } else {
      store_tile(sender, static_cast<Out*>(out) + first, streams, value);
    }
    if constexpr (kFindsArgmax) {
      if (!call.argmax) return;
      store_tile(sender, argmax + first, streams, [&](int j) { return states[j].argmax; });
    }
  });
  if (streams) finish_streaming();
}

template <class S>
MPK_INLINE Sum<S> reduce_row(Sum<S>, const S* messages, int64_t count, int64_t) {
  // Most rows take one step, and so no branch that depends on their length.
  using V = Vector<S, std::min<int>(kVectorBytes, 32) / sizeof(S)>;
  V sums = {};
  for (; count > kLanesOf<V>; count -= kLanesOf<V>, messages += kLanesOf<V>)
    sums += read<V>(messages);
  return {sum_of_lanes(sums + keep_first(count, read<V>(messages)))};
}

// Each lane takes its own stretch of a long row, so that the lanes then merge in edge order.
template <class S, bool kLargest>
MPK_INLINE auto reduce_row(Extreme<S, kLargest> state, const S* messages, int64_t count,
                           int64_t position) {
  using V = Vector<S, 4>;
  int64_t edge = 0;
  if (const int stretch = count / 4; stretch >= 4) {
    auto positions = splat<IntegersLike<V>>(position) + lane_numbers<V>() * stretch;
    auto lanes = Extreme<V, kLargest>::start(positions);
    for (const S* at = messages; at < messages + stretch; ++at, positions += 1) {
      lanes.take(V{at[0], at[stretch], at[2 * stretch], at[3 * stretch]}, positions);
    }
    for (int i = 0; i < 4; ++i) state.take(lanes.value[i], lanes.argmax[i]);
    edge = 4 * stretch;
  }
  for (; edge < count; ++edge) state.take(messages[edge], position + edge);
  return state;
}

template <class Out, template <class> class Reduce>
[[gnu::noinline, gnu::flatten]] void reduce_scalars(const Contraction& call, const Task& task,
                                                    const Wide<Out>* messages) {
  using S = Wide<Out>;
  using State = Reduce<S>;
  const bool whole = task.chunk < 0, divides = call.mean && whole;
  Out* const out = static_cast<Out*>(call.out.data);
  int32_t* const argmax = State::kHasArgmax ? call.argmax : nullptr;
  const int64_t first = task.begin;

  for_each_row(call.order, task, [&](int64_t row, int64_t begin, int64_t end) {
    State state = State::empty();
    if (begin < end) {
      state = reduce_row(State::start(first + begin), messages + begin, end - begin, first + begin);
      if (Floating<S> && divides) state.value /= end - begin;
    }
    if (whole) {
      out[row] = narrow<Out>(state.value);
    } else {
      static_cast<S*>(call.chunk_values)[task.chunk] = state.value;
    }
    if constexpr (State::kHasArgmax) {
      if (argmax) (whole ? argmax[row] : call.chunk_argmax[task.chunk]) = state.argmax;
    }
  });
}

template <class T, class Op, class Out, template <class> class Reduce>
void aggregate_scalars(const Contraction& call, const Tile&, const Task& task) {
  PerEdge<Wide<Out>> messages;
  send_scalars<T, Op>(call, task, messages);
  store(messages.numbers + task.end - task.begin, Register<Out>{});
  reduce_scalars<Out, Reduce>(call, task, messages.numbers);
}

template <class Out, template <class> class Reduce>
struct Aggregate {
  static constexpr bool kLinear = !Reduce<float>::kHasArgmax;
  // An argmax takes a second register for each vector.
  static constexpr int kMaxVectors = kLinear ? 8 : 4;
  static constexpr bool kHasState = true;

  template <class T, class Op>
  static constexpr TileKernel kScalars = aggregate_scalars<T, Op, Out, Reduce>;

  template <class Message>
  static TileKernel kernel(const KernelRequest& request) {
    if constexpr (kLinear) {
      return aggregate<Message, Out, Sum, false>;
    } else if constexpr (Message::kInOrder) {
      return request.finds_argmax ? aggregate<Message, Out, Reduce, true>
                                  : aggregate<Message, Out, Reduce, false>;
    } else {
      return aggregate<Message, Out, Max, true>;
    }
  }
};

}  // namespace

KernelChoice pick_aggregate(const KernelRequest& request) {
  return with_type(request.dtype, [&]<class T>() {
    switch (request.reducer) {
      case Reducer::max:
        return pick_kernel<Aggregate<T, Max>, T>(request);
      case Reducer::min:
        return pick_kernel<Aggregate<T, Min>, T>(request);
      case Reducer::mean:
        return pick_kernel<Aggregate<MeanOf<T>, Sum>, T>(request);
      default:
        return pick_kernel<Aggregate<T, Sum>, T>(request);
    }
  });
}

}  // namespace mpk::inline MPK_TARGET
