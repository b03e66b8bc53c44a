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

  // Calls visit(offset in the buffer, how many lanes from there on belong to the row).
  template <class Visit>
  MPK_INLINE void for_each(Visit visit) const {
    const int step = pitch > kLanes<S> ? pitch : kLanes<S>;
    for (int i = begin; i < end; i += step) visit(i, end - i);
  }

  MPK_INLINE V column_sums(V sums) const { return fold_lanes(sums, pitch, kPlus); }

  int begin, end, pitch;
};

// The state of a hub's chunk, which the caller merges with its siblings' between two passes.
template <class S>
struct ChunkState {
  S *first, *second;
  bool merged;
};

template <class S>
struct Forward {
  using V = Register<S>;
  static constexpr int kInputs = 1;

  static MPK_INLINE void run(Stripe<S> stripe, const S* scores, const S*, S* out,
                             ChunkState<S> chunk) {
    SoftmaxState<V> state;
    if (chunk.merged) {
      state = {load(chunk.first), load(chunk.second)};
      return stripe.for_each(
          [&](int i, int) { store(out + i, state.normalize(state.weight(load(scores + i)))); });
    }

    stripe.for_each([&](int i, int count) {
      state.row_max = kLarger(keep_first(count, load(scores + i), state.row_max), state.row_max);
    });
    state.row_max = fold_lanes(state.row_max, stripe.pitch, kLarger);
    stripe.for_each([&](int i, int count) {
      const V weight = keep_first(count, state.weight(load(scores + i)));
      store(out + i, weight);
      state.sum_exp += weight;
    });
    state.sum_exp = stripe.column_sums(state.sum_exp);
    if (chunk.first) return store(chunk.first, state.row_max), store(chunk.second, state.sum_exp);
    stripe.for_each([&](int i, int) { store(out + i, state.normalize(load(out + i))); });
  }
};

// For the output y and its gradient g, the scores' gradient is y * (g - sum(y * g)).
template <class S>
struct Backward {
  using V = Register<S>;
  static constexpr int kInputs = 2;

  static MPK_INLINE void run(Stripe<S> stripe, const S* y, const S* g, S* out,
                             ChunkState<S> chunk) {
    V mean = {};
    if (chunk.merged) {
      mean = load(chunk.second);
    } else {
      stripe.for_each(
          [&](int i, int count) { mean += keep_first(count, load(y + i) * load(g + i)); });
      mean = stripe.column_sums(mean);
      if (chunk.first) return store(chunk.second, mean);
    }
    stripe.for_each([&](int i, int) { store(out + i, load(y + i) * (load(g + i) - mean)); });
  }
};

// Calls visit<count>() and returns true, if rows this narrow move in one step that needs no mask.
template <class T, class Visit>
MPK_INLINE bool with_exact_width(int count, Visit visit) {
  constexpr int kMost = HalfPrecision<T> ? 1 : kLanes<T> / 2;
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

  for (const Row row : EachRow(rows_of(call.order, task))) {
    const int begin = row.begin, end = row.end;
    for (int column = 0; column < pitch && begin < end; column += kLanes<S>) {
      ChunkState<S> chunk{};
      if (task.chunk >= 0) {
        S* state = static_cast<S*>(call.chunk_states) + 2 * kSoftmaxColumns * task.chunk + column;
        chunk = {state, state + kSoftmaxColumns, call.merged};
      }
      const Stripe<S> stripe{begin * pitch + column, end * pitch, pitch};
      Direction<S>::run(stripe, values, gradient, out, chunk);
    }
  }
  if (task.chunk < 0 || call.merged) scatter<T>(call, task, out, pitch);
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
