// The steps of an edge program that move rows between tensors and buffers.
#pragma once

#include "core/reducers.h"
#include "cpu/dispatch.h"
#include "cpu/kernels/tile_shapes.h"

namespace mpk::inline MPK_TARGET {

// Where a step finds the rows of the tile's edges in a tensor.
template <class T>
struct RowsOf {
  MPK_INLINE RowsOf(const EdgeTile& tile, int64_t number) : rows(tile.by_edge[number]) {
    rows.index += tile.first, rows.ahead += tile.first;
  }
  MPK_INLINE T* now(int k) const { return at(rows.index[k]); }
  MPK_INLINE T* later(int k) const { return at(rows.ahead[k]); }
  MPK_INLINE T* at(int64_t row) const {
    return reinterpret_cast<T*>(rows.data + row * rows.edge_stride);
  }

  TaskOperand rows;
};

// Calls visit(column, loader) for the vectors of a row, and prefetches some later rows meanwhile.
// The last vector overlaps the one before it. In a row that fills none, the loader stops short.
template <class S, class Visit, class... Later>
MPK_INLINE void each_vector(int64_t width, Visit visit, const Later*... later) {
  constexpr int kStep = kLanes<S>;
  const auto whole = [](const auto* from) MPK_LAMBDA { return load(from); };
  const auto prefetch = [=](int64_t i) MPK_LAMBDA {
    (__builtin_prefetch(later + i, 0, 2), ...);
    if constexpr (kVectorBytes == kCacheLine) (__builtin_prefetch(later + i + kStep, 0, 2), ...);
  };
  const int64_t last = width - kStep;
  int64_t i = 0;
  for (; i + kStep < last; i += 2 * kStep) prefetch(i), visit(i, whole), visit(i + kStep, whole);
  prefetch(i), (__builtin_prefetch(later + width - 1, 0, 2), ...);
  if (i < last) visit(i, whole);
  if (last >= 0) return visit(last, whole);
  visit(0, [=](const auto* from) MPK_LAMBDA { return load_first(from, width); });
}

template <class T>
void load_rows(const Instruction& step, const EdgeTile& tile) {
  const RowsOf<T> rows(tile, step.number);
  const int64_t width = step.width, count = tile.count;
  auto* out = buffer<Wide<T>>(tile, step.out);
  if (width == 1) {
    for (int k = 0; k < count; ++k) out[k] = widen(*rows.now(k));
    return;
  }
  for (int k = 0; k < count; ++k, out += width) {
    const T* row = rows.now(k);
    const auto copy = [=](int64_t i, auto get) MPK_LAMBDA { store(out + i, get(row + i)); };
    each_vector<T>(width, copy, rows.later(k));
  }
}

// A sum or a product that reads one argument's rows where they lie, or both.
template <class S, class Op, bool kBoth>
void combine_rows(const Instruction& step, const EdgeTile& tile) {
  const RowsOf<S> lhs(tile, step.number), rhs(tile, kBoth ? step.count : step.number);
  const int64_t width = step.width, count = tile.count;
  S *out = buffer<S>(tile, step.out), *held = buffer<S>(tile, step.args[0]);
  for_width<S>(width, [&]() MPK_LAMBDA {
    for (int k = 0; k < count; ++k, out += width, held += width) {
      const S *a = lhs.now(k), *b = kBoth ? rhs.now(k) : held;
      const auto combine = [=](int64_t i, auto get)
                               MPK_LAMBDA { store(out + i, Op::apply(get(a + i), get(b + i))); };
      if constexpr (kBoth) {
        each_vector<S>(width, combine, lhs.later(k), rhs.later(k));
      } else {
        each_vector<S>(width, combine, lhs.later(k));
      }
    }
  });
}

template <class T>
void store_rows(const Instruction& step, const EdgeTile& tile) {
  const RowsOf<T> rows(tile, step.number);
  const int64_t width = step.width, count = tile.count;
  const auto* from = buffer<Wide<T>>(tile, step.args[0]);
  if (rows.rows.stream_alignment >= kCacheLine) {
    for (int k = 0; k < count; ++k, from += width) {
      T* row = rows.now(k);
      for (int64_t i = 0; i < width; i += kLanes<T>) stream(row + i, load(from + i));
    }
    return finish_streaming();
  }
  for (int k = 0; k < count; ++k, from += width) {
    T* row = rows.now(k);
    const auto copy = [=](int64_t i, auto) MPK_LAMBDA { store(row + i, load(from + i)); };
    if (width < kLanes<T>) {
      store_first(row, load(from), width);
    } else {
      each_vector<T>(width, copy, rows.later(k));
    }
  }
}

template <class S>
void load_is_argmax(const Instruction& step, const EdgeTile& tile) {
  using Ids = With<Register<S>, int32_t>;
  const RowsOf<int32_t> rows(tile, step.number);
  const int64_t width = step.width, count = tile.count;
  S* out = buffer<S>(tile, step.out);
  for (int k = 0; k < count; ++k, out += width) {
    const int32_t *row = rows.now(k), edge = tile.edge_ids[tile.first + k];
    const auto compare = [=](int64_t i, auto) MPK_LAMBDA {
      store(out + i, convert<S>(-(read<Ids>(row + i) == edge)));
    };
    if (width < kLanes<S>) {
      for (int64_t i = 0; i < width; ++i) out[i] = row[i] == edge;
    } else {
      each_vector<S>(width, compare, rows.later(k));
    }
  }
}

// Reduces some vectors of the rows of one part. Between a row's parts, its running values wait in
// the step's own buffer, and the argmax in the second half of that. A product reads its other
// factor where it lies, in the operand `step.length`.
template <class T, template <class> class State, bool kProduct, int kVectors>
MPK_INLINE void reduce_vectors(const Instruction& step, const EdgeTile& tile, RowPart part, int k,
                               int64_t column) {
  using S = Wide<T>;
  using V = Register<T>;
  using Edges = IntegersLike<V>;
  constexpr bool kHasArgmax = State<V>::kHasArgmax;
  const int64_t width = step.width;
  const int32_t* edge_ids = tile.edge_ids + tile.first + k;
  const S* from = buffer<S>(tile, step.args[0]) + k * width + column;
  S* waiting = buffer<S>(tile, step.out) + column;
  S* waiting_argmax = waiting + width + kBufferSlack / sizeof(S);

  State<V> states[kVectors];
  MPK_EACH (v, kVectors) {
    if (part.is_first) {
      states[v] = part.count ? State<V>::start(splat<Edges>(*edge_ids)) : State<V>::empty();
    } else {
      states[v].value = load(waiting + v * kLanes<T>);
      if constexpr (kHasArgmax) states[v].argmax = read<Edges>(waiting_argmax + v * kLanes<T>);
    }
  }
  const int lanes = kVectors > 1 || width - column > kLanes<T> ? kLanes<T> : width - column;
  const RowsOf<S> factors(tile, step.length);
  for (int i = 0; i < part.count; ++i, from += width) {
    V values[kVectors];
    MPK_EACH (v, kVectors) values[v] = load(from + v * kLanes<T>);
    if constexpr (kProduct) {
      prefetch_lines<kLinesOf<S, kVectors>>(factors.later(k + i) + column, kVectors * lanes);
      const S* row = factors.now(k + i) + column;
      MPK_EACH (v, kVectors) {
        values[v] *= kVectors > 1 ? load(row + v * kLanes<T>) : load_first(row, lanes);
      }
    }
    MPK_EACH (v, kVectors) states[v].take(values[v], splat<Edges>(edge_ids[i]));
  }
  if (part.degree < 0) {
    MPK_EACH (v, kVectors) {
      store(waiting + v * kLanes<T>, states[v].value);
      if constexpr (kHasArgmax) {
        store(waiting_argmax + v * kLanes<T>, reinterpret<S>(states[v].argmax));
      }
    }
    return;
  }
  const ProgramOperand& result = tile.operands[step.number];
  const int64_t start = part.node * width + column;
  T* out = static_cast<T*>(result.rows.data) + start;
  const bool divides = step.count && part.degree > 1;  // A mean has a count.
  MPK_EACH (v, kVectors) {
    const V value = divides ? states[v].value / S(part.degree) : states[v].value;
    store_first(out + v * kLanes<T>, value, lanes);
    if constexpr (kHasArgmax) {
      store_first(result.argmax + start + v * kLanes<T>, states[v].argmax, lanes);
    }
  }
}

template <class T, template <class> class State, bool kProduct = false>
[[gnu::noinline]] void reduce_rows(const Instruction& instruction, const EdgeTile& edges) {
  const Instruction step = instruction;  // Stores cannot alias the copies.
  const EdgeTile tile = edges;
  for (int p = 0, k = 0; p < tile.num_parts; k += tile.parts[p++].count) {
    const RowPart part = tile.parts[p];
    int64_t column = 0;
    if constexpr (kProduct) {  // It looks its rows up again for each block.
      for (; column + 8 * kLanes<T> <= step.width; column += 8 * kLanes<T>) {
        reduce_vectors<T, State, kProduct, 8>(step, tile, part, k, column);
      }
    }
    for (; column + 4 * kLanes<T> <= step.width; column += 4 * kLanes<T>) {
      reduce_vectors<T, State, kProduct, 4>(step, tile, part, k, column);
    }
    if (column + 2 * kLanes<T> <= step.width) {
      reduce_vectors<T, State, kProduct, 2>(step, tile, part, k, column);
      column += 2 * kLanes<T>;
    }
    for (; column < step.width; column += kLanes<T>) {
      reduce_vectors<T, State, kProduct, 1>(step, tile, part, k, column);
    }
  }
}

// A sum over all edges takes the whole task for one unfinished row.
template <class S>
void sum_task(const Instruction& step, const EdgeTile& tile) {
  const RowPart all{.node = 0, .count = tile.count, .degree = -1, .is_first = tile.first == 0};
  EdgeTile whole = tile;
  whole.parts = &all, whole.num_parts = 1;
  reduce_rows<S, Sum>(step, whole);
}

}  // namespace mpk::inline MPK_TARGET
