// Reduces each row's messages. A tile's running values stay in registers across the row's edges.
#include "core/reducers.h"
#include "cpu/kernels/pick.h"

namespace mpk::inline MPK_TARGET {
namespace {

template <class Message, class Out, template <class> class Reduce>
void aggregate(const Contraction& call, const Tile& tile, const Task& task) {
  using T = typename Message::Stored;
  using V = With<Register<T>, Wide<Out>>;
  using State = Reduce<V>;
  constexpr int N = Message::kVectors;

  const Message message(call, tile);
  const Rows<T> a(call.a), b(call.b);
  const int64_t last_edge = call.walk.num_edges - 1;

  for (int64_t row = task.first_row, k = task.begin; row < task.end_row; ++row) {
    const int64_t end = row + 1 < task.end_row ? call.walk.offsets[row + 1] : task.end;
    const int64_t degree = end - k;
    auto position = splat<IntegersLike<V>>(k);
    State states[N];
    MPK_UNROLL
    for (int j = 0; j < N; ++j) states[j] = degree ? State::start(position) : State::empty();

    for (; k < end; ++k, position += 1) {
      prefetch_edge(message, a, b, ahead_of(k, last_edge));
      const T *a_row = a.at(row, k), *b_row = b.at(row, k);
      MPK_UNROLL
      for (int j = 0; j < N; ++j) {
        states[j].take(convert<Wide<Out>>(message(a_row, b_row, j)), position);
      }
    }

    const bool whole = task.piece < 0;
    const int64_t first = (whole ? row : task.piece) * call.width;
    MPK_UNROLL
    for (int j = 0; j < N; ++j) {
      const int64_t i = first + message.start(j);
      V value = states[j].value;
      if constexpr (State::kHasWinner) {
        int32_t* winners = whole ? call.winners : call.piece_winners;
        if (call.winners) store_first(winners + i, states[j].winner, message.count(j));
      } else if constexpr (Floating<V>) {
        if (call.mean && whole && degree) value /= static_cast<Wide<Out>>(degree);
      }
      if (HalfPrecision<Out> && !whole) {
        store_first(static_cast<Wide<Out>*>(call.piece_values) + i, value, message.count(j));
      } else {
        Out* out = static_cast<Out*>(whole ? call.out.data : call.piece_values);
        store_first(out + i, value, message.count(j));
      }
    }
  }
}

template <class Out, template <class> class Reduce>
struct Aggregate {
  static constexpr bool kLinear = !Reduce<float>::kHasWinner;
  // A winner takes a second register, and only AVX-512 has 32.
  static constexpr int kMaxVectors = kLinear || kVectorBytes == 64 ? 8 : 4;

  template <class Message>
  static TileKernel kernel() {
    return aggregate<Message, Out, Reduce>;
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
