// The two stages of attention that read whole rows: one sums each head's columns, as an SDDMM
// does, and the other sums each row's edges, as an SpMM does.
#pragma once

#include "cpu/kernels/blocks.h"

namespace mpk::inline MPK_TARGET {

// The two rows that an edge pairs: that of the row's own node, and that of its neighbour.
template <class T>
struct Pairing {
  Rows<T> own;
  SlotRows<T> others;
  int64_t width;  // of a head
  const T* vector = nullptr;
  Wide<T> slope = 0, scale = 1;
};

struct NoOtherWork {
  MPK_INLINE auto operator()() const {
    return [](int64_t) MPK_LAMBDA {};
  }
};

constexpr int kNarrow = 0, kAnyDepth = -1;

// A head's columns, as kDepth vectors. The last ends with the head, and overlaps the one before it
// if the width is odd. If several heads fill a vector exactly, with kRun lanes each, they are taken
// as one. kHeads is the number of heads, or 0 if that is known only at run time.
template <class T, int kDepth, int kRun = kLanes<T>, int kHeads = 0>
struct Head {
  using V = Register<T>;
  static constexpr int kEdges = kBlockEdges<T>, kPacked = kLanes<T> / kRun;
  static constexpr bool kOne = kDepth == kNarrow || kDepth == 1;

  // A narrow head's vector goes on into the next heads. Masks are slow, so only a row's end has
  // one.
  MPK_INLINE bool is_whole(int64_t column) const {
    return kDepth != kNarrow || column + kLanes<T> <= columns;
  }

  template <class F>
  MPK_INLINE V read(const F* row, int64_t column) const {
    return is_whole(column) ? load(row + column) : load_first(row + column, width);
  }

  template <class F>
  MPK_INLINE void write(F* row, int64_t column, V value) const {
    is_whole(column) ? store(row + column, value) : store_first(row + column, value, width);
  }

  // The last vector, without the lanes that another has too.
  MPK_INLINE V without_overlap(V value) const {
    return kDepth == 1 ? value : V(IntegersLike<V>(value) & is_new);
  }

  // Calls visit(column, whether it is the last) for each vector. The last goes first.
  template <class Visit>
  MPK_INLINE void for_each(int64_t first, Visit visit) const {
    const int64_t last = kOne ? first : first + width - kLanes<T>;
    visit(last, true);
    if constexpr (kDepth == kAnyDepth) {
      do visit(first, false);
      while ((first += kLanes<T>) < last);
    } else {
      MPK_EACH (j, kDepth - 1) visit(first + j * kLanes<T>, false);
    }
  }

  // Calls visit(number) for each head, or for each kCount of them.
  template <int kCount = kPacked, class Visit>
  MPK_INLINE void for_heads(Visit visit) const {
    if constexpr (kHeads > 0) {
      MPK_EACH (n, kHeads / kCount) visit(n);
    } else {
      for (int64_t n = 0; n * width * (kCount / kPacked) < columns; ++n) visit(n);
    }
  }

  // For each column, its head's number in a buffer at one edge of a block.
  MPK_INLINE V spread(const Wide<T>* numbers, int edge) const {
    if constexpr (kPacked == 1) return splat<V>(numbers[edge]);
    return shuffle(load(numbers), lane_numbers<V>() / kRun * kEdges + edge);
  }

  // For each head of a group and each edge of a block, the sum of term(edge, column). For each
  // head, along() may give other work to do with its columns while they are in registers.
  template <class Term, class Along = NoOtherWork>
  MPK_INLINE V sum_group(int64_t group, Term term, Along along = {}) const {
    return join_runs<kRun, kEdges>([&](int n) MPK_LAMBDA {
      const int64_t first = (group * (kRun / kEdges) + n) * width;
      if (n > 0 && first >= columns) return V{};
      V sums[kEdges] = {};
      const auto other_work = along();
      for_each(first, [&](int64_t column, bool is_last) MPK_LAMBDA {
        MPK_EACH (i, kEdges)
          sums[i] = is_last ? without_overlap(term(i, column)) : sums[i] + term(i, column);
        other_work(column);
      });
      return join_runs<kEdges>([&](int i) MPK_LAMBDA { return sums[i]; });
    });
  }

  int64_t columns, width = kLanes<T>;  // of the row, and of the head
  IntegersLike<V> is_new = kDepth == kNarrow ? lane_numbers<V>() < int(width)
                                             : lane_numbers<V>() >= int(-width & (kLanes<T> - 1));
};

template <int kHeads, int kWidth>
MPK_INLINE auto usual_head() {
  constexpr int kAll = kLanes<float>, kRun = kWidth < kAll ? kWidth : kAll, kDepth = kWidth / kRun;
  return Head<float, kDepth, kRun, kHeads>{kHeads * kWidth, kDepth * kAll};
}

// Calls visit(a Head). Only the shortest loops are worth unrolling, and the usual shapes' whole
// rows.
template <class T, class Visit>
MPK_INLINE void with_head(int64_t width, int64_t columns, Visit visit) {
  constexpr int kAll = kLanes<T>;
  if constexpr (std::is_same_v<T, float> && kAll >= 8) {
    if (width == 8 && columns == 4 * 8) return visit(usual_head<4, 8>());
    if (width == 8 && columns == 8 * 8) return visit(usual_head<8, 8>());
    if (width == 16 && columns == 4 * 16) return visit(usual_head<4, 16>());
    if (width == 16 && columns == 8 * 16) return visit(usual_head<8, 16>());
  }
  if constexpr (kAll >= 8 && sizeof(Wide<T>) == 4) {
    if (width == kAll / 2 && columns % kAll == 0) return visit(Head<T, 1, kAll / 2>{columns});
  }
  if constexpr (kAll >= 16) {
    if (width == kAll / 4 && columns % kAll == 0) return visit(Head<T, 1, kAll / 4>{columns});
  }
  if (width < kAll) return visit(Head<T, kNarrow>{columns, width});
  if (width == kAll) return visit(Head<T, 1>{columns});
  if constexpr (std::is_same_v<T, float>) {
    if (width <= 2 * kAll) return visit(Head<T, 2>{columns, width});
    if (width <= 3 * kAll) return visit(Head<T, 3>{columns, width});
    if (width <= 4 * kAll) return visit(Head<T, 4>{columns, width});
  }
  visit(Head<T, kAnyDepth>{columns, width});
}

// Calls visit(a Head, first slot, own row, neighbours' rows) for each block.
template <class T, class Visit>
MPK_INLINE void for_each_block(const Batch<Wide<T>> batch, const Pairing<T>& pairing,
                               bool prefetches, Visit visit) {
  const Rows<T> own = pairing.own, other_rows = pairing.others.field;
  with_head<T>(pairing.width, own.columns, [&](const auto head) MPK_LAMBDA {
    for (int64_t slot = batch.begin; slot < batch.end; slot += batch.kEdges) {
      if (prefetches) {
        other_rows.template prefetch<batch.kEdges>(pairing.others.rows + slot + batch.ahead,
                                                   head.columns);
        if (batch.ends_row(slot) && own.data) own.prefetch_later(batch.task, slot);
      }
      const T* others[batch.kEdges];
      pairing.others.find(slot, others);
      visit(head, slot, own[batch.task.nodes[slot]], others);
    }
  });
}

// Fills a buffer with each edge's score for each head, and with `absent` in the empty slots.
//
// Every pass gets a score from this one function, and so gets the same bits. If they differed, a
// large score could come out far above the row max that the forward pass saved.
template <class Score, class T>
[[gnu::noinline, gnu::flatten]] void find_scores(const Batch<Wide<T>> batch,
                                                 const Pairing<T>& pairing, Wide<T> absent,
                                                 Wide<T>* scores) {
  using V = Register<T>;
  const T* const vector = pairing.vector;
  const V slope = splat<V>(pairing.slope), scale = splat<V>(pairing.scale);
  for_each_block(
      batch, pairing, true, [&](auto head, int64_t slot, const T* own, auto& others) MPK_LAMBDA {
        const auto term = [&](int i, int64_t column) MPK_LAMBDA {
          const V term = Score::term(head.read(own, column), head.read(others[i], column), slope);
          return Score::kHasVector ? term * head.read(vector, column) : term;
        };
        const auto is_empty = batch.is_empty(slot);
        head.template for_heads<kGroupHeads>([&](int64_t group) MPK_LAMBDA {
          const V sums = head.sum_group(group, term);
          store(scores, is_empty ? splat<V>(absent) : sums * scale);
          scores += kLanes<T>;
        });
      });
}

// For each row, the sum of its edges' weights times the score's derivative. For a dot product
// that is the neighbour's row itself, so this also sums the values.
//
// A row may go on in the next batch, so its sums are kept in memory. There each vector of a head
// has a place of its own, and all are zero between two rows.
template <class Score, class T>
struct WeightedSums {
  using S = Wide<T>;
  using V = Register<T>;
  static constexpr int kEdges = kBlockEdges<T>;

  // With kProducts, also fills a buffer with the dot products of the rows that it reads anyway.
  template <bool kProducts = false>
  [[gnu::noinline, gnu::flatten]] void add(const Batch<S> batch, const S* buffer, bool prefetches,
                                           S* products = nullptr) const {
    const int64_t pitch = batch.pitch();
    const V slope = splat<V>(pairing.slope);
    S* const first_sum = sums;
    for_each_block(
        batch, pairing, prefetches,
        [&](auto head, int64_t slot, const T* own, auto& others) MPK_LAMBDA {
          const S* weights = std::exchange(buffer, buffer + pitch);
          S* sum = first_sum;
          const auto next_head = [&]() MPK_LAMBDA {
            V weight[kEdges];
            MPK_EACH (i, kEdges) weight[i] = head.spread(weights, i);
            weights += head.kPacked * kEdges;
            return [&, weight](int64_t column, bool = false) MPK_LAMBDA {
              const V mine = Score::kHasVector ? head.read(own, column) : V{};
              const auto term = [&](int i) MPK_LAMBDA {
                return weight[i] * Score::derivative(mine, head.read(others[i], column), slope);
              };
              V total = term(0);
              MPK_EACH (i, kEdges - 1) total += term(i + 1);
              store(sum, load(sum) + total);
              sum += kLanes<T>;
            };
          };
          if constexpr (kProducts) {
            const auto term = [&](int i, int64_t column) MPK_LAMBDA {
              return head.read(own, column) * head.read(others[i], column);
            };
            const auto is_empty = batch.is_empty(slot);
            head.template for_heads<kGroupHeads>([&](int64_t group) MPK_LAMBDA {
              const V dots = head.sum_group(group, term, next_head);
              store(products, is_empty ? V{} : dots);
              products += kLanes<T>;
            });
          } else {
            head.for_heads([&](int64_t n)
                               MPK_LAMBDA { head.for_each(n * head.width, next_head()); });
          }
          if (batch.ends_row(slot)) finish_row(head, batch.task, slot);
        });
  }

  // With an attention vector, the sums give their part of its gradient and are multiplied by it.
  template <class AnyHead>
  [[gnu::noinline, gnu::flatten]] void finish_row(const AnyHead head, const AttentionTask& task,
                                                  int64_t slot) const {
    const int64_t node = task.nodes[slot];
    out_rows.prefetch_later(task, slot);
    const S scale = pairing.scale;
    const T *own = pairing.own[node], *vector = pairing.vector;
    with_output<T>(out, task, node, [&](auto* row) MPK_LAMBDA {
      S* sum = sums;
      const auto finish = [&](int64_t column, bool is_last) MPK_LAMBDA {
        V total = load(sum) * scale;
        store(sum, V{});
        sum += kLanes<T>;
        if constexpr (Score::kHasVector) {
          const V part = total * head.read(own, column);
          head.write(
              vector_gradient, column,
              head.read(vector_gradient, column) + (is_last ? head.without_overlap(part) : part));
          total *= head.read(vector, column);
        }
        head.write(row, column, total);
      };
      head.for_heads([&](int64_t n) MPK_LAMBDA { head.for_each(n * head.width, finish); });
    });
  }

  const Pairing<T>& pairing;
  const RowSums& out;
  S* sums;
  S* vector_gradient = nullptr;
  const Rows<T> out_rows{out.out, pairing.own.columns};
};

}  // namespace mpk::inline MPK_TARGET
