// Softmax over each row's edges, and its gradient.
//
// A task's scores are gathered into a buffer that stays in cache, worked on there, and scattered
// back, so memory sees one read and one write. In the buffer narrow rows lie side by side, and
// one vector holds several edges: a single head costs no more for each score than many.
#include "core/softmax.h"

#include <bit>

#include "cpu/kernels/cursor.h"
#include "cpu/kernels/runs.h"

namespace mpk::inline MPK_TARGET {
namespace {

// The buffered values of one row that fall into the same vector of columns.
template <class S>
struct Stripe {
  using V = Register<S>;

  // Calls visit(offset in the buffer) for each vector. The last may reach into the next row.
  template <class Visit>
  MPK_INLINE void for_each(Visit visit) const {
    for (int64_t i = begin; i < end; i += step()) visit(i);
  }

  // Combines get(offset) over the row's edges, for each column.
  template <class Get, class Combine>
  MPK_INLINE V reduce(V neutral, Get get, Combine combine) const {
    V total = neutral;
    int64_t i = begin;
    for (; i + step() < end; i += step()) total = combine(get(i), total);
    return fold_lanes(combine(keep_first(end - i, get(i), neutral), total), pitch, combine);
  }

  MPK_INLINE int64_t step() const { return pitch > kLanes<S> ? pitch : kLanes<S>; }

  int64_t begin, end;
  int pitch;
};

// The state of a hub's chunk, which the caller merges with its siblings' between two passes.
template <class S>
struct ChunkState {
  S *first, *second;
  bool merged;
};

// These two take the buffers, of which they return the one with the results. for_each_stripe calls
// its argument with each stripe and chunk state.

template <class S>
struct Forward {
  using V = Register<S>;
  static constexpr int kInputs = 1;

  static MPK_INLINE S* run(auto for_each_stripe, int64_t size, S* scores, const S*, S* weights) {
    for_each_stripe([&](Stripe<S> stripe, ChunkState<S> chunk) {
      const auto score = [&](int64_t i) { return load(scores + i); };
      SoftmaxState<V> state;
      state.row_max =
          chunk.merged ? load(chunk.first) : stripe.reduce(state.row_max, score, kLarger);
      if (chunk.first) store(chunk.first, state.row_max);
      const V origin = state.origin();
      stripe.for_each([&](int64_t i) { store(weights + i, score(i) - origin); });
    });
    // An exponential is a long chain of steps, so several run side by side, whatever their rows.
    for (S* at = weights; at < weights + size; at += 4 * kLanes<S>) {
      V powers[4];
      MPK_EACH (j, 4) powers[j] = exp_nonpositive(load(at + j * kLanes<S>));
      MPK_EACH (j, 4) store(at + j * kLanes<S>, powers[j]);
    }
    for_each_stripe([&](Stripe<S> stripe, ChunkState<S> chunk) {
      const auto weight = [&](int64_t i) { return load(weights + i); };
      SoftmaxState<V> state;
      state.sum_exp = chunk.merged ? load(chunk.second) : stripe.reduce(V{}, weight, kPlus);
      if (chunk.first && !chunk.merged) return store(chunk.second, state.sum_exp);
      const V inverse_sum = state.normalize(splat<V>(1));
      stripe.for_each([&](int64_t i) { store(scores + i, weight(i) * inverse_sum); });
    });
    return scores;
  }
};

// For the output y and its gradient g, the scores' gradient is y * (g - sum(y * g)).
template <class S>
struct Backward {
  using V = Register<S>;
  static constexpr int kInputs = 2;

  static MPK_INLINE S* run(auto for_each_stripe, int64_t, const S* y, const S* g, S* out) {
    for_each_stripe([&](Stripe<S> stripe, ChunkState<S> chunk) {
      const auto product = [&](int64_t i) { return load(y + i) * load(g + i); };
      const V mean = chunk.merged ? load(chunk.second) : stripe.reduce(V{}, product, kPlus);
      if (chunk.first && !chunk.merged) return store(chunk.second, mean);
      stripe.for_each([&](int64_t i) { store(out + i, load(y + i) * (load(g + i) - mean)); });
    });
    return out;
  }
};

// Calls visit<count>() and returns true, if rows this narrow move in one step that needs no mask.
template <class T, class Visit>
MPK_INLINE bool with_exact_width(int count, Visit visit) {
  constexpr int kMost = HalfPrecision<T> ? 1 : kCacheLine / 2 / sizeof(T);
  if (count > kMost || !std::has_single_bit(unsigned(count))) return false;
  with_power_of_two<kMost>(count, visit);
  return true;
}

template <class T>
void gather(const Softmax& call, const Operand& from, const Task& task, Wide<T>* to, int pitch) {
  const Cursor<T> cursor(operand_of(from, sizeof(T), call.order, task), call.first);
  const int64_t count = call.count, edges = task.end - task.begin;
  const int last = (count - 1) / kLanes<T> * kLanes<T>;
  const auto exactly = [&]<int kCount>() {
#pragma GCC unroll 4
    for (int64_t edge = 0; edge < edges; ++edge) {
      cursor.template prefetch_line<false>(edge);
      const T* row = cursor.at(0, edge);
      if constexpr (kCount == 1) {
        to[edge] = widen(*row);
      } else {
        std::memcpy(to + edge * kCount, row, kCount * sizeof(T));
      }
    }
  };
  if (with_exact_width<T>(count, exactly)) return;
  for (int64_t edge = 0; edge < edges; ++edge, to += pitch) {
    cursor.template prefetch<Fetch::far>(edge, {0, count});
    const T* row = cursor.at(0, edge);
    for (int i = 0; i < last; i += kLanes<T>) store(to + i, load(row + i));
    store(to + last, load_first(row + last, count - last));
  }
}

template <class T>
void scatter(const Softmax& call, const Task& task, const Wide<T>* from, int pitch) {
  const Cursor<T> cursor(operand_of(call.out, sizeof(T), call.order, task), call.first);
  const int64_t count = call.count, edges = task.end - task.begin;
  const int last = (count - 1) / kLanes<T> * kLanes<T>;
  const bool streams = cursor.stream_alignment >= kCacheLine;
  const bool shares_lines = call.out.edge_stride * sizeof(T) < kCacheLine;
  const auto exactly = [&]<int kCount>() {
#pragma GCC unroll 4
    for (int64_t edge = 0; edge < edges; ++edge) {
      cursor.template prefetch_line<true>(edge);
      T* row = cursor.at(0, edge);
      if constexpr (kCount == 1) {
        *row = narrow<T>(from[edge]);
      } else {
        std::memcpy(row, from + edge * kCount, kCount * sizeof(T));
      }
    }
  };
  if (with_exact_width<T>(count, exactly)) return;
  for (int64_t edge = 0; edge < edges; ++edge, from += pitch) {
    T* row = cursor.at(0, edge);
    if (streams) {
      for (int i = 0; i < count; i += kLanes<T>) stream(row + i, load(from + i));
      continue;
    }
    if (shares_lines) {
      cursor.template prefetch_line<true>(edge);
    } else {
      cursor.template prefetch<Fetch::far>(edge, {0, count});
    }
    for (int i = 0; i < last; i += kLanes<T>) store(row + i, load(from + i));
    store_first(row + last, load(from + last), count - last);
  }
  if (streams) finish_streaming();
}

template <class T, template <class> class Direction>
[[gnu::flatten]] void softmax(const Softmax& call, const Task& task, void* scratch) {
  using S = Wide<T>;
  S *values = static_cast<S*>(scratch), *gradient = values + kSoftmaxBufferSize,
    *out = gradient + kSoftmaxBufferSize;

  // Edges lie a power of two apart while they share a vector, and whole vectors apart beyond.
  int pitch = 1;
  while (pitch < call.count) pitch += pitch < kLanes<S> ? pitch : kLanes<S>;

  gather<T>(call, call.values, task, values, pitch);
  if (Direction<S>::kInputs == 2) gather<T>(call, call.gradient, task, gradient, pitch);

  const TaskRows rows = rows_of(call.order, task);
  const auto for_each_stripe = [&](auto visit) {
    for (const Row row : EachRow(rows)) {
      for (int column = 0; column < pitch && row.begin < row.end; column += kLanes<S>) {
        ChunkState<S> chunk{};
        if (task.chunk >= 0) {
          S* state = static_cast<S*>(call.chunk_states) + 2 * kSoftmaxColumns * task.chunk + column;
          chunk = {state, state + kSoftmaxColumns, call.merged};
        }
        visit(Stripe<S>{row.begin * pitch + column, row.end * pitch, pitch}, chunk);
      }
    }
  };
  const int64_t size = (task.end - task.begin) * pitch;
  const S* results = Direction<S>::run(for_each_stripe, size, values, gradient, out);
  if (task.chunk < 0 || call.merged) scatter<T>(call, task, results, pitch);
}

}  // namespace

SoftmaxKernel pick_softmax(DType dtype, bool backward) {
  return with_type(dtype, [&]<class T>() -> SoftmaxKernel {
    if constexpr (Floating<Wide<T>>) {
      return backward ? softmax<T, Backward> : softmax<T, Forward>;
    } else {
      return nullptr;
    }
  });
}

}  // namespace mpk::inline MPK_TARGET
