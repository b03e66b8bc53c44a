// Generalised SpMM: reduces each row's messages. A tile's running values stay in registers across
// the row's edges.
#include "core/reducers.h"
#include "cpu/kernels/pick.h"

namespace mpk::inline MPK_TARGET {
namespace {

// The general kernels for max serve min too, on messages whose order this reverses.
template <class V>
MPK_INLINE V reversed_if(bool min, V value) {
  using Integer = ScalarOf<IntegersLike<V>>;
  const Integer flips = !min ? 0 : Floating<V> ? Limits<Integer>::kLowest : -1;
  return V(IntegersLike<V>(value) ^ flips);
}

// `take` for a message that is not NaN, in half the steps. Positions only grow.
template <class V, bool kLargest>
MPK_INLINE void take_number(Extreme<V, kLargest>& state, V message, IntegersLike<V> position) {
  const auto rival = (kLargest ? message > state.value : message < state.value) & position;
  state.argmax = rival > state.argmax ? rival : state.argmax;
  state.value = ValueTraits<V>::template unless_beaten<kLargest>(state.value, message);
}

// Only the mean of integers has an `Out` other than the type of the operands.
template <class Message, class Out, template <class> class Reduce, bool kFindsArgmax>
void aggregate(const Pass& pass) {
  using T = typename Message::Stored;
  using V = With<Register<T>, Wide<Out>>;
  using State = Reduce<V>;
  constexpr int N = Message::kVectors;
  constexpr bool kSums = !State::kHasArgmax;
  // A lone vector's sum would wait for the addition before, so every second edge gets its own.
  constexpr bool kInPairs = kSums && N == 1 && Message::kDense;

  // NaN is rare, so a sum of the messages watches for it, and only then is the row read again.
  constexpr bool kWatchesForNan = !kSums && Message::kDense;

  const Message message(pass);
  const Cursor<Out> out(pass.out, pass.tile.out.first);
  const Cursor<Wide<Out>> wide_out(pass.out, pass.tile.out.first);
  const bool streams = Message::kDense && out.stream_alignment >= kCacheLine;
  const bool reverses = !kSums && !Message::kDense && pass.min;

  for (const Row row : EachRow(pass.rows)) {
    if (!streams) prefetch_later(pass.later_out, row);
    State states[N];
    if (row.begin == row.end) {
      MPK_EACH (j, N) states[j] = State::empty();
    } else {
      prefetch_later(pass.later_operand, row);
      auto position = splat<IntegersLike<V>>(pass.first_position);
      MPK_EACH (j, N) states[j] = State::start(position);
      V seconds = {}, watch = {};
      int64_t edge = row.begin;
      do {
        Register<T> vectors[N];
        message.prefetch(edge);
        message.compute(message.a.at(row.node, edge), message.b.at(row.node, edge), vectors);
        if constexpr (kWatchesForNan) {
          MPK_EACH (j, N) take_number(states[j], vectors[j], position);
          MPK_EACH (j, N - 1) vectors[0] += vectors[j + 1];
          watch += vectors[0];
        } else {
          MPK_EACH (j, N) {
            const V value = convert<Wide<Out>>(vectors[j]);
            states[j].take(kSums ? value : reversed_if(reverses, value), position);
          }
        }
        position += 1;
        if constexpr (kInPairs) {
          if (++edge == row.end) break;
          message.prefetch(edge);
          seconds += message.vector(message.a.at(row.node, edge), message.b.at(row.node, edge), 0);
        }
      } while (++edge < row.end);

      if constexpr (kWatchesForNan) {
        if (const auto total = sum_of_lanes(watch); total != total) [[unlikely]] {
          for (edge = row.begin; edge < row.end; ++edge) {
            position = splat<IntegersLike<V>>(pass.first_position + edge - row.begin);
            const T* a = message.a.at(row.node, edge);
            MPK_EACH (j, N) states[j].take(message.vector(a, a, j), position);
          }
        }
      }
      if constexpr (kInPairs) states[0].value += seconds;
      if constexpr (!kSums) {
        MPK_EACH (j, N) states[j].value = reversed_if(reverses, states[j].value);
      } else if (Floating<V> && pass.mean) {
        MPK_EACH (j, N) states[j].value /= static_cast<Wide<Out>>(row.end - row.begin);
      }
    }

    V values[N];
    MPK_EACH (j, N) values[j] = states[j].value;
    if (HalfPrecision<Out> && pass.to_scratch) {
      message.write(wide_out.row(0), values, false);
    } else {
      message.write(out.row(row.node), values, streams);
    }
    if constexpr (kFindsArgmax) {
      if (!pass.argmax) continue;
      IntegersLike<V> argmax[N];
      MPK_EACH (j, N) argmax[j] = states[j].argmax;
      message.write(pass.argmax + pass.tile.out.first + row.node * pass.argmax_stride, argmax,
                    streams);
    }
  }
  if (streams) finish_streaming();
}

// A message of one vector that an edgewise kernel has left in scratch memory, as `a`.
template <class S>
struct FromScratch : BySpans<S, 1> {
  using BySpans<S, 1>::BySpans;

  MPK_INLINE void prefetch(int64_t) const {}
  MPK_INLINE void compute(const S* a_row, const S*, Register<S> (&vectors)[1]) const {
    vectors[0] = load(a_row);
  }
};

// These two reduce a row of scalar messages, of which the first is at `position`.

template <class W, class S>
MPK_INLINE Sum<W> reduce_row(Sum<W>, const S* messages, int64_t count, int64_t) {
  // Most rows take one step, and so no branch that depends on their length.
  using V = Vector<W, (kVectorBytes < 32 ? kVectorBytes : 32) / sizeof(W)>;
  V sums = {};
  for (; count > kLanesOf<V>; count -= kLanesOf<V>, messages += kLanesOf<V>) {
    sums += convert<W>(read<With<V, S>>(messages));
  }
  return {sum_of_lanes(sums + keep_first(count, convert<W>(read<With<V, S>>(messages))))};
}

// Each lane takes its own quarter of a long row, so that the lanes then merge in edge order.
template <class S, bool kLargest>
MPK_INLINE auto reduce_row(Extreme<S, kLargest> state, const S* messages, int64_t count,
                           int64_t position) {
  using V = Vector<S, 4>;
  int64_t edge = 0;
  if (const int quarter = count / 4; quarter >= 4) {
    auto positions = splat<IntegersLike<V>>(position) + lane_numbers<V>() * quarter;
    auto lanes = Extreme<V, kLargest>::start(positions);
    for (const S* at = messages; at < messages + quarter; ++at, positions += 1) {
      lanes.take(V{at[0], at[quarter], at[2 * quarter], at[3 * quarter]}, positions);
    }
    for (int i = 0; i < 4; ++i) state.take(lanes.value[i], lanes.argmax[i]);
    edge = 4 * quarter;
  }
  for (; edge < count; ++edge) state.take(messages[edge], position + edge);
  return state;
}

// Reduces messages of one number that an edgewise kernel has left in scratch memory, as `a`.
template <class S, class Out, template <class> class Reduce>
void reduce_scalars(const Pass& pass) {
  using State = Reduce<Wide<Out>>;
  const S* const messages = Cursor<S>(pass.a).row(0);
  const Cursor<Out> out(pass.out);
  const Cursor<Wide<Out>> wide_out(pass.out);
  for (const Row row : EachRow(pass.rows)) {
    const int64_t degree = row.end - row.begin, position = pass.first_position;
    State state = State::empty();
    if (degree) state = reduce_row(State::start(position), messages + row.begin, degree, position);
    if constexpr (State::kHasArgmax) {
      if (pass.argmax) pass.argmax[row.node * pass.argmax_stride] = state.argmax;
    } else if (Floating<Wide<Out>> && pass.mean && degree) {
      state.value /= degree;
    }
    if (HalfPrecision<Out> && pass.to_scratch) {
      *wide_out.row(0) = state.value;
    } else {
      *out.row(row.node) = narrow<Out>(state.value);
    }
  }
}

template <class Out, template <class> class Reduce>
struct Aggregate {
  static constexpr bool kSums = !Reduce<float>::kHasArgmax;

  template <class Message>
  static KernelChoice choose(const KernelRequest& request) {
    TileKernel kernel;
    if constexpr (kSums) {
      kernel = aggregate<Message, Out, Sum, false>;
    } else if constexpr (Message::kDense) {
      kernel = request.finds_argmax ? aggregate<Message, Out, Reduce, true>
                                    : aggregate<Message, Out, Reduce, false>;
    } else {
      kernel = aggregate<Message, Out, Max, true>;
    }
    return {kernel, Message::kVectors, true};
  }

  // Where a message takes long to compute, or is rare, a second stage costs less than the build of
  // a fused kernel for each reducer.
  template <class T, class Op>
  static KernelChoice fused(const KernelRequest& request) {
    if (request.summing != Summing::none || request.width == 1) return {};
    if constexpr (kHot<T, Op> && kSums) {
      if (const auto dense = pick_dense<Aggregate, T, 8>(request); dense.kernel) return dense;
      if (const auto scaled = pick_weighted<Aggregate, T>(request); scaled.kernel) return scaled;
    } else if constexpr (kHot<T, Op> && std::is_same_v<Op, Copy>) {
      constexpr int kMost = HalfPrecision<T> ? 4 : 8;
      if (request.a == Access::dense)
        return pick_specialised<Aggregate, T, Copy, Absent, kMost>(request);
    }
    constexpr bool kUsual = kSums ? std::is_same_v<T, Out> : kHotType<T> || OneOf<Op, Copy>;
    if constexpr (kCheap<Op> && kUsual) {
      return pick_general<Aggregate, T, Op, kSums>(request);
    }
    return {};
  }

  template <class T>
  static TileKernel second_stage(const KernelRequest& request) {
    if (request.width == 1 && request.summing == Summing::none) {
      return reduce_scalars<Wide<T>, Out, Reduce>;
    }
    return choose<FromScratch<Wide<T>>>(request).kernel;
  }
};

// Calls visit<T, the family of kernels for the request's reducer>().
template <class Visit>
auto with_family(const KernelRequest& request, Visit visit) {
  return with_type(request.dtype, [&]<class T>() {
    switch (request.reducer) {
      case Reducer::max:
        return visit.template operator()<T, Aggregate<T, Max>>();
      case Reducer::min:
        return visit.template operator()<T, Aggregate<T, Min>>();
      case Reducer::mean:
        return visit.template operator()<T, Aggregate<MeanOf<T>, Sum>>();
      default:
        return visit.template operator()<T, Aggregate<T, Sum>>();
    }
  });
}

}  // namespace

KernelChoice pick_aggregate(const KernelRequest& request) {
  return with_family(request, [&]<class T, class Family>() {
    KernelChoice choice{};
    with_operator<T>(request.op,
                     [&]<class Op>() { choice = Family::template fused<T, Op>(request); });
    return choice;
  });
}

TileKernel pick_reduce(const KernelRequest& request) {
  return with_family(
      request, [&]<class T, class Family>() { return Family::template second_stage<T>(request); });
}

}  // namespace mpk::inline MPK_TARGET
