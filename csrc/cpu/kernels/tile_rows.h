// The steps of an edge program that move rows between tensors and buffers.
#pragma once

#include "core/reducers.h"
#include "cpu/dispatch.h"
#include "cpu/kernels/tile_shapes.h"

namespace mpk::inline MPK_TARGET {

// Copies rows that fill a vector. Their last one overlaps the one before it.
template <class To, class From>
MPK_INLINE void copy_rows(const RowsOf<To>& out, const RowsOf<From>& in, Extent extent) {
  constexpr int kStep = kLanes<To>;
  const auto copy = [&]<int kVectors>(int64_t column) MPK_LAMBDA {
    for (int k = 0; k < extent.count; ++k) {
      in.template prefetch<kLinesOf<From, kVectors>>(k, column, kVectors * kStep);
      out.template prefetch<kLinesOf<To, kVectors>>(k, column, kVectors * kStep);
      const From* from = in.row(k) + column;
      To* to = out.row(k) + column;
      MPK_EACH (v, kVectors) store(to + v * kStep, load(from + v * kStep));
    }
  };
  if (each_block<To>(extent.width, copy) < extent.width)
    copy.template operator()<1>(extent.width - kStep);
}

template <class T>
void load_rows(const Instruction& step, const EdgeTile& tile) {
  const RowsOf<T> rows(tile, step.args[0]);
  const Extent extent(step, tile, rows.is_flat(step.width));
  const auto [count, width] = extent;
  auto* out = buffer<Wide<T>>(tile, step.out);
  if (width == 1) {
    for (int k = 0; k < count; ++k) out[k] = widen(*rows.row(k));
  } else if (width < kLanes<T>) {
    for (int k = 0; k < count; ++k, out += width) {
      rows.prefetch(k, 0, 1), store(out, load_first(rows.row(k), width));
    }
  } else {
    copy_rows(RowsOf<Wide<T>>(tile, step.out), rows, extent);
  }
}

// Streams the whole cache lines of a row, and stores the numbers before and after them.
template <class T>
MPK_INLINE void stream_row(T* to, const Wide<T>* from, int64_t width) {
  constexpr int kLine = kCacheLine / sizeof(T);
  const int64_t head = -reinterpret_cast<uintptr_t>(to) % kCacheLine / sizeof(T);
  int64_t i = 0;
  for (; i < head && i < width; ++i) to[i] = narrow<T>(from[i]);
  for (; i + kLine <= width; i += kLine) {
    MPK_EACH (v, kLine / kLanes<T>) stream(to + i + v * kLanes<T>, load(from + i + v * kLanes<T>));
  }
  for (; i < width; ++i) to[i] = narrow<T>(from[i]);
}

template <class T>
void store_rows(const Instruction& step, const EdgeTile& tile) {
  const RowsOf<T> rows(tile, step.out);
  const Extent extent(step, tile, rows.is_flat(step.width));
  const auto [count, width] = extent;
  const auto* from = buffer<Wide<T>>(tile, step.args[0]);
  if (tile.by_edge[step.out.at].stream_alignment) {
    for (int k = 0; k < count; ++k) stream_row(rows.row(k), from + k * width, width);
    if (tile.is_last) finish_streaming();
  } else if (width < kLanes<T>) {
    for (int k = 0; k < count; ++k) store_first(rows.row(k), load(from + k * width), width);
  } else {
    copy_rows(rows, RowsOf<Wide<T>>(tile, step.args[0]), extent);
  }
}

template <class S>
void load_is_argmax(const Instruction& step, const EdgeTile& tile) {
  using Ids = With<Register<S>, int32_t>;
  const RowsOf<int32_t> rows(tile, step.args[0]);
  const int64_t width = step.width, count = tile.count;
  S* out = buffer<S>(tile, step.out);
  for (int k = 0; k < count; ++k, out += width) {
    const int32_t *row = rows.row(k), edge = tile.edge_ids[tile.first + k];
    const auto compare = [=](int64_t i) MPK_LAMBDA {
      store(out + i, convert<S>(-(read<Ids>(row + i) == edge)));
    };
    rows.prefetch(k, 0, width);
    if (width < kLanes<S>) {
      for (int64_t i = 0; i < width; ++i) out[i] = row[i] == edge;
    } else {
      for (int64_t i = 0; i + kLanes<S> < width; i += kLanes<S>) compare(i);
      compare(width - kLanes<S>);
    }
  }
}

// Reduces some vectors of the rows of one part. Between a row's parts, its running values wait in
// the step's own buffer, and the argmax in the second half of that.
template <class T, template <class> class State, bool kProduct, int kVectors>
MPK_INLINE void reduce_vectors(const Instruction& step, const EdgeTile& tile,
                               const RowsOf<Wide<T>> (&factors)[2], RowPart part, int k,
                               int64_t column) {
  using S = Wide<T>;
  using V = Register<T>;
  using Edges = IntegersLike<V>;
  constexpr bool kHasArgmax = State<V>::kHasArgmax;
  const int64_t width = step.width;
  const int32_t* edge_ids = tile.edge_ids + tile.first + k;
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
  const auto get = [=](const S* from) MPK_LAMBDA {
    return lanes == kLanes<S> ? load(from) : load_first(from, lanes);
  };
  const bool is_in_place = step.args[0].is_operand;
  for (int i = 0; i < part.count; ++i) {
    const S *a = factors[0].row(k + i) + column, *b = factors[1].row(k + i) + column;
    MPK_EACH (j, 1 + kProduct)
      factors[j].template prefetch<kLinesOf<S, kVectors>>(k + i, column, kVectors * lanes);
    V values[kVectors];
    MPK_EACH (v, kVectors)
      values[v] = is_in_place ? get(a + v * kLanes<T>) : load(a + v * kLanes<T>);
    if constexpr (kProduct) {
      MPK_EACH (v, kVectors) values[v] *= get(b + v * kLanes<T>);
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
  const RowsOf<Wide<T>> factors[] = {{tile, step.args[0]}, {tile, step.args[kProduct]}};
  for (int p = 0, k = 0; p < tile.num_parts; k += tile.parts[p++].count) {
    const RowPart part = tile.parts[p];
    const auto reduce = [&]<int kVectors>(int64_t column) MPK_LAMBDA {
      reduce_vectors<T, State, kProduct, kVectors>(step, tile, factors, part, k, column);
    };
    constexpr bool kIsCommon = !HalfPrecision<T> && !State<Register<T>>::kHasArgmax;
    const int64_t column = each_block<T, kIsCommon ? 8 : 4>(step.width, reduce);
    if (column < step.width) reduce.template operator()<1>(column);
  }
}

// A sum over all edges takes the whole task for one unfinished row.
template <class S, bool kProduct>
void sum_task(const Instruction& step, const EdgeTile& tile) {
  const RowPart all{.node = 0, .count = tile.count, .degree = -1, .is_first = tile.first == 0};
  EdgeTile whole = tile;
  whole.parts = &all, whole.num_parts = 1;
  reduce_rows<S, Sum, kProduct>(step, whole);
}

}  // namespace mpk::inline MPK_TARGET
