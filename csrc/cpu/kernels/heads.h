// The stages of attention, each over all the edges of a task and a group of heads.
//
// Between stages a buffer in cache holds a number for each edge and head. Edges lie a power of
// two apart in it, so a vector holds several, and no stage wastes lanes on few or narrow heads.
#pragma once

#include "cpu/kernels/attention_task.h"
#include "cpu/kernels/runs.h"

namespace mpk::inline MPK_TARGET {

// The two rows that an edge pairs: that of the row's own node, and that of its neighbour.
template <class T>
struct Pairing {
  const Operand &own, &other;
  int64_t width;  // of a head
  const T* vector = nullptr;
  Wide<T> slope = 0, scale = 1;
};

template <class T>
struct HeadGroup {
  using S = Wide<T>;
  using V = Register<T>;
  static constexpr int kWidth = kLanes<T>, kTile = 4;

  const AttentionTask& task;
  S* terms;  // room for kWidth^2 + 1 vectors
  int edges;
  int64_t first_head;
  int heads, pitch;

  // Calls visit(offset) for each vector of a buffer.
  template <class Visit>
  MPK_INLINE void for_each(Visit visit) const {
    for (int i = 0, size = edges * pitch; i < size; i += kWidth) visit(i);
  }

  // Fills buffers from a field of numbers stored as F: each from the next `all_heads` columns.
  template <class F, int kBuffers = 1>
  [[gnu::noinline, gnu::flatten]] void gather(const HeadField& field, const int32_t* ids,
                                              S* const (&buffers)[kBuffers],
                                              int64_t all_heads = 0) const {
    const HeadGroup group = *this;
    const int64_t stride = field.head_stride;
    const Rows<F> from(field.rows, first_head * stride, ids);
    S* to[kBuffers];
    std::memcpy(to, buffers, sizeof to);
    const auto copy_all = [&](auto copy) {
      for (int edge = 0; edge < group.edges; ++edge) {
        __builtin_prefetch(from[edge + kEdgesAhead]);
        if (kBuffers > 1) __builtin_prefetch(from[edge + kEdgesAhead] + kBuffers * all_heads - 1);
        const F* row = from[edge];
        MPK_EACH (i, kBuffers) copy(row + i * all_heads, to[i], edge);
      }
    };
    if (kBuffers == 1 && !stride) {
      return copy_all([&](const F* from, S* buffer, int edge) {
        store(buffer + edge * group.pitch, splat<V>(widen(*from)));
      });
    }
    if (!std::is_same_v<F, S> || heads != pitch) {
      return copy_all([&](const F* from, S* buffer, int edge) {
        store(buffer + edge * group.pitch, load_first(from, group.heads));
      });
    }
    with_power_of_two<kWidth>(pitch, [&]<int kPitch>() {
      copy_all([](const void* from, S* buffer, int edge) {
        std::memcpy(buffer + edge * kPitch, from, kPitch * sizeof(F));
      });
    });
  }

  void scatter(const S* buffer, const Operand& field) const {
    const Rows<T> to(field, first_head, task.edges);
    for (int edge = 0; edge < edges; ++edge) {
      __builtin_prefetch(to[edge + kEdgesAhead], 1);
      store_first(to[edge], load(buffer + edge * pitch), heads);
    }
  }

  // For each edge and head, the sum of the score's terms.
  template <class Score>
  [[gnu::noinline]] void score(const Pairing<T>& pairing, S* sums) const {
    const int64_t width = pairing.width, columns = heads * width;
    const bool packed = width <= kWidth && std::has_single_bit(uint64_t(width));
    if constexpr (kWidth >= 4) {
      if (packed && width >= 4) {
        if (columns == kWidth) return score<Score, 1, 1>(pairing, width, 1, sums);
        if (columns == 2 * kWidth) return score<Score, 2, 1>(pairing, width, 2, sums);
        if (columns == 4 * kWidth) return score<Score, 4, 1>(pairing, width, 4, sums);
      }
      if (width == 2 * kWidth && heads == 4) return score<Score, 4, 2>(pairing, kWidth, 4, sums);
    }
    if (packed) return score<Score, 0, 1, true>(pairing, width, (columns - 1) / kWidth + 1, sums);
    score<Score, 0, 0>(pairing, kWidth, heads, sums);
  }

  // An edge gives `count` vectors of terms, in which each head has a run of lanes. Narrow heads
  // share a vector, and a wide one adds up its kDepth vectors first. After kWidth edges, whole
  // vectors of runs are summed at once. A kCount or kDepth of 0 is known only at run time.
  template <class Score, int kCount, int kDepth, bool kPartial = false>
  [[gnu::noinline, gnu::flatten]] void score(const Pairing<T>& pairing, int run, int count,
                                             S* sums) const {
    const HeadGroup group = *this;
    const int64_t width = pairing.width, first = first_head * width, columns = heads * width;
    const Rows<T> own(pairing.own, first, task.nodes), other(pairing.other, first, task.neighbours);
    const T* const vector = Score::kHasVector ? pairing.vector + first : nullptr;
    const V slope = splat<V>(pairing.slope);
    const int tail = kPartial ? columns - (count - 1) * kWidth : width % kWidth;

    const auto terms_of = [&](int edge, int j) {
      if (j == 0) other.template prefetch<kCount * kDepth>(edge, columns);
      const T *a = own[edge], *b = other[edge];
      const auto term = [&](int64_t i, bool partial = false) {
        const auto read = [&](const T* from) {
          return partial ? load_first(from, tail) : load(from);
        };
        const V term = Score::term(read(a + i), read(b + i), slope);
        return Score::kHasVector ? term * read(vector + i) : term;
      };
      if constexpr (kDepth == 1) {
        return term(j * kWidth, kPartial && j == count - 1 && tail < kWidth);
      } else if constexpr (kDepth == 2) {
        return term(2 * j * kWidth) + term((2 * j + 1) * kWidth);
      } else {
        const int64_t last = (j + 1) * width - tail;
        V sum = tail ? term(last, true) : V{};
        for (int64_t i = j * width; i < last; i += kWidth) sum += term(i);
        return sum;
      }
    };

    for (int start = 0; start < group.edges; start += kWidth) {
      S* to = group.terms;
      if constexpr (kCount > 0) {  // Four vectors are joined in registers, which saves stores.
        for (int edge = start; edge < start + kWidth; edge += 4 / kCount, to += kWidth) {
          store(to, join_runs<4>([&](int i) { return terms_of(edge + i / kCount, i % kCount); }));
        }
      } else {
        for (int edge = start; edge < start + kWidth; ++edge, to += run * group.pitch) {
          for (int j = 0; j < count; ++j) store(to + j * kWidth, terms_of(edge, j));
        }
      }
      sum_runs<kCount ? 4 : 1>(group.terms, run, group.pitch, sums + start * group.pitch);
    }
  }

  // For each row, the sum of its edges' weights times the score's derivative. With an attention
  // vector the sums are then multiplied by it, and their part of its gradient is added up.
  template <class Score>
  [[gnu::noinline]] void accumulate(const Pairing<T>& pairing, const S* weights,
                                    const RowSums& sums, bool fetches = false,
                                    S* vector_gradient = nullptr) const {
    int64_t column = first_head * pairing.width;
    const int64_t end = column + heads * pairing.width;
    const Tile tile{pairing, weights, sums, fetches, vector_gradient};
    for (; column + kTile * kWidth <= end; column += kTile * kWidth) {
      accumulate<Score, kTile, false>(tile, column, kWidth);
    }
    for (; column + 2 * kWidth <= end; column += 2 * kWidth) {
      accumulate<Score, 2, false>(tile, column, kWidth);
    }
    for (; column + kWidth <= end; column += kWidth) {
      accumulate<Score, 1, false>(tile, column, kWidth);
    }
    if (column < end) accumulate<Score, 1, true>(tile, column, end - column);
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
  [[gnu::noinline, gnu::flatten]] void accumulate(const Tile& tile, int64_t column,
                                                  int lanes) const {
    const Pairing<T>& pairing = tile.pairing;
    const Rows<T> own(pairing.own, column, task.nodes),
        other(pairing.other, column, task.neighbours);
    const V slope = splat<V>(pairing.slope);
    const S scale = pairing.scale;
    const bool fetches = tile.fetches;
    const S* const weights = tile.weights;
    const int step = pitch;
    const auto read = [&](const auto* from) {
      return kPartial ? load_first(from, lanes) : load(from);
    };
    const auto write = [&](auto* to, V value) {
      kPartial ? store_first(to, value, lanes) : store(to, value);
    };

    int64_t head = column / pairing.width - first_head,
            left = pairing.width - column % pairing.width;
    ScalarOf<IntegersLike<V>> head_numbers[kCount * kWidth];
    for (auto& number : head_numbers) {
      number = head & (kWidth - 1);
      if (--left == 0) ++head, left = pairing.width;
    }
    IntegersLike<V> head_of[kCount];
    MPK_EACH (j, kCount) head_of[j] = load(head_numbers + j * kWidth);

    const RowPrefetch later_sums =
        row_prefetch(tile.sums.out, sizeof(T), {column, kPartial ? lanes : kCount * kWidth});
    const SumWriter<T> out(tile.sums, task, column);
    for (const Row row : EachRow(task.rows)) {
      prefetch_later(later_sums, row);
      V mine[kCount] = {}, sum[kCount] = {};
      constexpr bool kUsesOwn = !std::is_same_v<Score, DotScore>;
      if constexpr (kUsesOwn) {
        MPK_EACH (j, kCount) mine[j] = read(own.row(row.node) + j * kWidth);
      }
      for (int64_t edge = row.begin; edge < row.end; ++edge) {
        if (fetches) other.template prefetch<kCount>(edge, lanes);
        const V by_head = load(weights + edge * step);
        const T* theirs = other[edge];
        MPK_EACH (j, kCount) {
          sum[j] += shuffle(by_head, head_of[j]) *
                    Score::derivative(mine[j], read(theirs + j * kWidth), slope);
        }
      }
      MPK_EACH (j, kCount) sum[j] *= scale;
      if (kUsesOwn && tile.vector_gradient && row.begin < row.end) {
        MPK_EACH (j, kCount) {
          const int64_t i = column + j * kWidth;
          write(tile.vector_gradient + i, read(tile.vector_gradient + i) + sum[j] * mine[j]);
          sum[j] *= read(pairing.vector + i);
        }
      }
      kPartial ? out.write_first(row.node, sum[0], lanes) : out.write(row.node, sum);
    }
  }
};

}  // namespace mpk::inline MPK_TARGET
