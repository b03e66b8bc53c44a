// Reduces each row's messages. A tile's running values stay in registers across the row's edges.
#include "core/reducers.h"
#include "cpu/kernels/pick.h"
#include "cpu/kernels/scalars.h"

namespace mpk::inline MPK_TARGET {
namespace {

template <class Message, class Out, template <class> class Reduce, bool kFindsWinners>
[[gnu::flatten]] void aggregate(const Contraction& call, const Tile& tile, const Task& task) {
  using V = With<Register<typename Message::Stored>, Wide<Out>>;
  using State = Reduce<V>;
  constexpr int N = Message::kVectors;

  // A hub's piece leaves its values unfinished, in scratch memory.
  const bool whole = task.piece < 0, divides = call.mean && whole;
  const bool streams = whole && should_stream<Out>(call.out);
  void* const out = whole ? call.out.data : call.piece_values;
  int32_t* const winners = whole ? call.winners : call.piece_winners;
  Sender<Message> sender(call, tile, task);

  for_each_row(call.walk, task, [&](int64_t row, int64_t begin, int64_t end) {
    auto position = splat<IntegersLike<V>>(task.begin + begin);
    State states[N];
    MPK_UNROLL
    for (int j = 0; j < N; ++j) states[j] = begin < end ? State::start(position) : State::empty();

    sender.send(row, begin, end, [&](int64_t, const auto& message) {
      MPK_UNROLL
      for (int j = 0; j < N; ++j) states[j].take(convert<Wide<Out>>(message[j]), position);
      position += 1;
    });

    if constexpr (Floating<V> && !State::kHasWinner) {
      if (divides && begin < end) {
        MPK_UNROLL
        for (int j = 0; j < N; ++j) states[j].value /= static_cast<Wide<Out>>(end - begin);
      }
    }
    const int64_t first = (whole ? row : task.piece) * call.width;
    const auto value = [&](int j) { return states[j].value; };
    if (HalfPrecision<Out> && !whole) {
      store_tile(sender, static_cast<Wide<Out>*>(out) + first, false, value);
    } else {
      store_tile(sender, static_cast<Out*>(out) + first, streams, value);
    }
    if constexpr (kFindsWinners) {
      if (!call.winners) return;
      store_tile(sender, winners + first, streams, [&](int j) { return states[j].winner; });
    }
  });
  if (streams) finish_streaming();
}

// Each lane reduces its own stretch of a row, so that the lanes then merge in edge order.
template <class T, class Op, class Out, template <class> class Reduce>
[[gnu::flatten]] void aggregate_scalars(const Contraction& call, const Tile&, const Task& task) {
  using S = Wide<Out>;
  using V = Vector<S, kEdgeLanes>;
  const ScalarSender<T, Op> sender(call, task);
  const bool whole = task.piece < 0;

  for_each_row(call.walk, task, [&](int64_t row, int64_t begin, int64_t end) {
    auto state = begin < end ? Reduce<S>::start(task.begin + begin) : Reduce<S>::empty();
    int64_t edge = begin;
    if (const int stretch = (end - begin) / kEdgeLanes; stretch >= 4) {
      auto positions = splat<IntegersLike<V>>(task.begin + begin) + lane_numbers<V>() * stretch;
      auto lanes = Reduce<V>::start(positions);
      for (int i = 0; i < stretch; ++i, positions += 1) {
        lanes.take(convert<S>(sender.several(row, begin + i, stretch)), positions);
      }
      for (int i = 0; i < kEdgeLanes; ++i) {
        if constexpr (Reduce<S>::kHasWinner) positions = lanes.winner;
        state.take(lanes.value[i], positions[i]);
      }
      edge += stretch * kEdgeLanes;
    }
    for (; edge < end; ++edge) state.take(sender.one(row, edge), task.begin + edge);

    if (call.mean && whole && begin < end) state.value /= end - begin;
    if (whole) {
      static_cast<Out*>(call.out.data)[row] = narrow<Out>(state.value);
    } else {
      static_cast<S*>(call.piece_values)[task.piece] = state.value;
    }
    if constexpr (Reduce<S>::kHasWinner) {
      if (call.winners) (whole ? call.winners[row] : call.piece_winners[task.piece]) = state.winner;
    }
  });
}

template <class Out, template <class> class Reduce>
struct Aggregate {
  static constexpr bool kLinear = !Reduce<float>::kHasWinner;
  // A winner takes a second register for each vector.
  static constexpr int kMaxVectors = kLinear ? 8 : 4;

  template <class T, class Op>
  static constexpr TileKernel kScalars = aggregate_scalars<T, Op, Out, Reduce>;

  template <class Message>
  static TileKernel kernel(const KernelRequest& request) {
    if constexpr (!kLinear && Message::kInOrder) {
      if (!request.finds_winners) return aggregate<Message, Out, Reduce, false>;
    }
    return aggregate<Message, Out, Reduce, !kLinear>;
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
