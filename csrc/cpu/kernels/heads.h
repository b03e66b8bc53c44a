// The stages of attention, each over all the edges of a task and a group of heads.
//
// Between stages a buffer in cache holds a number for each edge and head. Edges lie a power of
// two apart in it, so a vector holds several, and no stage wastes lanes on few or narrow heads.
#pragma once

#include <bit>

#include "core/attention.h"
#include "cpu/attention_call.h"
#include "cpu/kernels/cursor.h"

namespace mpk::inline MPK_TARGET {

// Calls visit<n>() for the power of two n, which is at most kMost.
template <int kMost, class Visit>
MPK_INLINE void with_power_of_two(int n, Visit visit) {
  if constexpr (kMost > 1) {
    if (n < kMost) return with_power_of_two<kMost / 2>(n, visit);
  }
  visit.template operator()<kMost>();
}

// Lane i is the sum of the i-th run of kRun numbers.
template <int kRun, class S>
MPK_INLINE Register<S> sums_of_runs(const S* from) {
  if constexpr (kRun == 1) {
    return load(from);
  } else {
    const auto low = sums_of_runs<kRun / 2>(from);
    const auto high = sums_of_runs<kRun / 2>(from + kRun / 2 * kLanes<S>);
    return [&]<int... i>(std::integer_sequence<int, i...>) {
      return __builtin_shufflevector(low, high, (2 * i)...) +
             __builtin_shufflevector(low, high, (2 * i + 1)...);
    }(std::make_integer_sequence<int, kLanes<S>>{});
  }
}

// The two rows that an edge pairs: that of the walk's node, and that of its neighbour.
template <class T>
struct Pairing {
  const Operand &own, &other;
  int64_t width;  // of a head
  const T* vector = nullptr;
  Wide<T> slope = 0;
};

template <class T>
struct HeadGroup {
  using S = Wide<T>;
  using V = Register<T>;
  static constexpr int kWidth = kLanes<T>, kTile = 4;

  const Walk& walk;
  const Task& task;
  const int32_t* rows;  // of each edge
  S* terms;             // room for kWidth^2 + 1 vectors
  int edges;
  int64_t first_head;
  int heads, pitch;

  // Calls visit(offset) for each vector of a buffer.
  template <class Visit>
  MPK_INLINE void for_each(Visit visit) const {
    for (int i = 0, size = edges * pitch; i < size; i += kWidth) visit(i);
  }

  // Fills a buffer from a field of numbers stored as F, whose heads start at column `first`.
  template <class F>
  void gather(const HeadField& field, int64_t first, S* buffer) const {
    const Cursor<F> cursor(field.rows, walk, task);
    const int64_t stride = field.head_stride, start = first + first_head * stride;
    const int32_t* const row = rows;
    const int count = heads, end = edges;
    with_power_of_two<kWidth>(pitch, [&]<int kPitch>() {
      const bool whole = std::is_same_v<F, S> && count == kPitch && stride == 1;
      for (int edge = 0; edge < end; ++edge, buffer += kPitch) {
        if (cursor.far()) cursor.template prefetch<Fetch::near>(edge, start, 1);
        const F* from = cursor.at(row[edge], edge) + start;
        if (whole) {
          std::memcpy(buffer, static_cast<const void*>(from), kPitch * sizeof(F));
        } else {
          for (int h = 0; h < kPitch; ++h) buffer[h] = h < count ? widen(from[h * stride]) : 0;
        }
      }
    });
  }

  void scatter(const S* buffer, const Operand& field) const {
    const Cursor<T> cursor(field, walk, task);
    for (int edge = 0; edge < edges; ++edge) {
      cursor.claim(edge);
      store_first(cursor.at(0, edge) + first_head, load(buffer + edge * pitch), heads);
    }
  }

  // For each edge and head, the sum of the score's terms. The terms of kWidth edges are laid out
  // in runs first, and then whole vectors of runs are summed at once.
  template <class Score>
  [[gnu::noinline]] void score(const Pairing<T>& pairing, S* sums) const {
    const Cursor<T> own(pairing.own, walk, task), other(pairing.other, walk, task);
    const int64_t width = pairing.width, first = first_head * width, columns = heads * width;
    const T* const vector = Score::kHasVector ? pairing.vector + first : nullptr;
    const V slope = splat<V>(pairing.slope);
    const bool packed = width <= kWidth && std::has_single_bit(uint64_t(width));
    const int run = packed ? width : kWidth, step = run * pitch;
    const int64_t span = packed ? columns : width, tail = span % kWidth, whole = span - tail;
    const int32_t* const row = rows;

    for (int start = 0; start < edges; start += kWidth, sums += kWidth * pitch) {
      S* to = terms;
      for (int edge = start, end = std::min(start + kWidth, edges); edge < end; ++edge) {
        if (other.far()) other.template prefetch<Fetch::far>(edge, first, columns);
        const T *a = own.row(row[edge]) + first, *b = other.at(0, edge) + first;
        const auto term = [&](int64_t i, auto read) {
          const V term = Score::term(read(a + i), read(b + i), slope);
          return Score::kHasVector ? term * read(vector + i) : term;
        };
        const auto all = [](const T* from) { return load(from); };
        const auto some = [&](const T* from) { return load_first(from, tail); };
        if (packed) {
          for (int64_t i = 0; i < whole; i += kWidth) store(to + i, term(i, all));
          if (tail) store(to + whole, term(whole, some));
        } else {
          S* head_sum = to;
          for (int64_t head = 0; head < columns; head += width, head_sum += kWidth) {
            V sum = tail ? term(head + whole, some) : V{};
            for (int64_t i = head; i < head + whole; i += kWidth) sum += term(i, all);
            store(head_sum, sum);
          }
        }
        to += step;
      }
      with_power_of_two<kWidth>(run, [&]<int kRun>() {
        for (int i = 0, size = kWidth * pitch; i < size; i += kWidth) {
          store(sums + i, sums_of_runs<kRun>(terms + i * kRun));
        }
      });
    }
  }

  // For each row, the sum of its edges' weights times the score's derivative. With an attention
  // vector the sums are then multiplied by it, and their share of its gradient is added up.
  template <class Score>
  void accumulate(const Pairing<T>& pairing, const S* weights, const RowSums& sums,
                  bool fetches = false, S* vector_gradient = nullptr) const {
    int64_t column = first_head * pairing.width;
    const int64_t end = column + heads * pairing.width;
    const Tile tile{pairing, weights, sums, fetches, vector_gradient};
    for (; column + kTile * kWidth <= end; column += kTile * kWidth) {
      accumulate<Score, kTile, false>(tile, column, kWidth);
    }
    for (; column + 2 * kWidth <= end; column += 2 * kWidth) {
      accumulate<Score, 2, false>(tile, column, kWidth);
    }
    for (; column < end; column += kWidth) {
      accumulate<Score, 1, true>(tile, column, std::min<int64_t>(kWidth, end - column));
    }
  }

  struct Tile {
    const Pairing<T>& pairing;
    const S* weights;
    const RowSums& sums;
    bool fetches;
    S* vector_gradient;
  };

  // kCount vectors of columns, which stay in registers along a row.
  template <class Score, int kCount, bool kPartial>
  [[gnu::noinline]] void accumulate(const Tile& tile, int64_t column, int lanes) const {
    const Pairing<T>& pairing = tile.pairing;
    const Cursor<T> own(pairing.own, walk, task), other(pairing.other, walk, task),
        out(tile.sums.out, walk, task);
    const V slope = splat<V>(pairing.slope);
    const bool fetches = tile.fetches && other.far();
    const S* const weights = tile.weights;
    const int step = pitch;
    const auto read = [&](const auto* from) {
      return kPartial ? load_first(from, lanes) : load(from);
    };
    const auto write = [&](auto* to, V value) {
      kPartial ? store_first(to, value, lanes) : store(to, value);
    };

    IntegersLike<V> head_of[kCount];
    for (int64_t i = 0, head = column / pairing.width; i < kCount * kWidth; ++i) {
      head += column + i == (head + 1) * pairing.width;
      head_of[i / kWidth][i % kWidth] = (head - first_head) % kWidth;
    }

    for_each_row(walk, task, [&](int64_t row, int64_t begin, int64_t end) {
      V mine[kCount], sum[kCount] = {};
      MPK_UNROLL
      for (int j = 0; j < kCount; ++j) mine[j] = read(own.row(row) + column + j * kWidth);
      for (int64_t edge = begin; edge < end; ++edge) {
        if (fetches) other.template prefetch<Fetch::far, kCount>(edge, column, kCount * lanes);
        const V by_head = load(weights + edge * step);
        const T* theirs = other.at(0, edge) + column;
        MPK_UNROLL
        for (int j = 0; j < kCount; ++j) {
          sum[j] += shuffle(by_head, head_of[j]) *
                    Score::derivative(mine[j], read(theirs + j * kWidth), slope);
        }
      }
      MPK_UNROLL
      for (int j = 0; j < kCount; ++j) {
        const int64_t i = column + j * kWidth;
        if (Score::kHasVector && begin < end) {
          write(tile.vector_gradient + i, read(tile.vector_gradient + i) + sum[j] * mine[j]);
          sum[j] *= read(pairing.vector + i);
        }
        if (task.piece < 0) {
          write(out.row(row) + i, sum[j]);
        } else {
          write(static_cast<S*>(tile.sums.pieces) + task.piece * tile.sums.out.row_stride + i,
                sum[j]);
        }
      }
    });
  }
};

}  // namespace mpk::inline MPK_TARGET
