// The stages of attention on one number for each edge and head.
#pragma once

#include "core/softmax.h"
#include "cpu/kernels/blocks.h"

namespace mpk::inline MPK_TARGET {

// The numbers of four heads.
template <class T>
MPK_INLINE Block<T> load_four(const T* from) {
  if constexpr (HalfPrecision<T>) {
    using Words = Vector<uint64_t, sizeof(Packed<T>) / 8>;
    const Register<T> wide = unpack<T>((Packed<T>)Words{read<uint64_t>(from)});
    return __builtin_shufflevector(wide, wide, 0, 1, 2, 3);
  } else {
    return read<Block<T>>(from);
  }
}

template <int N, class B>
MPK_INLINE auto concatenate(const B* blocks) {
  if constexpr (N == 1) {
    return *blocks;
  } else {
    return [&]<int... i>(std::integer_sequence<int, i...>) MPK_LAMBDA {
      return __builtin_shufflevector(concatenate<N / 2>(blocks), concatenate<N / 2>(blocks + N / 2),
                                     i...);
    }(std::make_integer_sequence<int, N * kLanesOf<B>>{});
  }
}

// Calls visit(offset in a buffer, a group's numbers in a block's rows). Heads lie `stride` apart.
template <class T, int N, class Visit>
MPK_INLINE void for_each_group(const T* const (&rows)[N], int64_t heads, int64_t stride,
                               Visit visit) {
  int64_t head = 0;
  if constexpr (N == 4) {
    for (; stride && head + 4 <= heads; head += 4) {
      Block<T> blocks[4];
      MPK_EACH (i, 4) blocks[i] = load_four(rows[i] + head);
      transpose_blocks(blocks);
      MPK_EACH (j, 4 / kGroupHeads) {
        visit(head * N + j * kLanes<T>, concatenate<kGroupHeads>(blocks + j * kGroupHeads));
      }
    }
  }
  for (; head < heads; head += kGroupHeads) {
    Block<T> blocks[kGroupHeads];
    MPK_EACH (j, kGroupHeads) {
      blocks[j] = [&]<int... i>(std::integer_sequence<int, i...>) MPK_LAMBDA {
        return j == 0 || head + j < heads ? Block<T>{widen(rows[i][(head + j) * stride])...}
                                          : Block<T>{};
      }(std::make_integer_sequence<int, N>{});
    }
    visit(head * N, concatenate<kGroupHeads>(blocks));
  }
}

// Calls visit(first slot, its rows of the field, its offset in a buffer) for each block.
// `columns` are the field's, which a caller may have as a constant.
template <class F, class Visit>
MPK_INLINE void for_each_block(const Batch<Wide<F>> batch, const SlotRows<F>& rows, int64_t columns,
                               Visit visit) {
  const Rows<F> field = rows.field;
  for (int64_t slot = batch.begin, i = 0; slot < batch.end;
       slot += batch.kEdges, i += batch.pitch()) {
    field.template prefetch<batch.kEdges>(rows.rows + slot + kEdgesAhead, columns);
    const F* block[batch.kEdges];
    rows.find(slot, block);
    visit(slot, block, i);
  }
}

// Fills a buffer from a field.
template <class T>
[[gnu::noinline, gnu::flatten]] void gather(const Batch<Wide<T>> batch, const SlotRows<T>& rows,
                                            int64_t stride, Wide<T>* buffer) {
  for_each_block(
      batch, rows, rows.field.columns, [&](int64_t, const auto& block, int64_t offset) MPK_LAMBDA {
        for_each_group(block, batch.heads, stride, [&](int64_t i, auto numbers) MPK_LAMBDA {
          store(buffer + offset + i, numbers);
        });
      });
}

// Writes a buffer to a field of the edges.
template <class T>
[[gnu::noinline]] void scatter(const Batch<Wide<T>> batch, const Wide<T>* buffer,
                               const Operand& field) {
  constexpr int kEdges = kBlockEdges<T>;
  const Rows<T> field_rows(field, batch.heads);
  const int32_t* edges = batch.task.edges;
  T* const nowhere = static_cast<T*>(batch.task.discarded);
  for (int64_t slot = batch.begin; slot < batch.end; slot += kEdges, buffer += batch.pitch()) {
    T* rows[kEdges];
    MPK_EACH (i, kEdges) {
      __builtin_prefetch(field_rows[edges[slot + i + kEdgesAhead]], 1);
      rows[i] = edges[slot + i] < 0 ? nowhere : field_rows[edges[slot + i]];
    }
    int64_t head = 0;
    if constexpr (!HalfPrecision<T>) {
      for (; head + kEdges <= batch.heads; head += kEdges) {
        Block<T> blocks[kEdges];
        MPK_EACH (i, kEdges) blocks[i] = read<Block<T>>(buffer + (head + i) * kEdges);
        transpose_blocks(blocks);
        MPK_EACH (i, kEdges) store(rows[i] + head, blocks[i]);
      }
    }
    for (; head < batch.heads; ++head) {
      MPK_EACH (i, kEdges) rows[i][head] = narrow<T>(buffer[head * kEdges + i]);
    }
  }
}

// GAT's scores have one term each, so there are no columns to sum. `slopes` are their derivatives.
template <class T>
[[gnu::noinline, gnu::flatten]] void find_gat_scores(const Batch<Wide<T>> any,
                                                     const Rows<T> own_rows,
                                                     const SlotRows<T>& others, Wide<T> slope,
                                                     Wide<T>* own, Wide<T>* scores,
                                                     Wide<T>* slopes) {
  using V = Register<T>;
  with_usual_heads<T>(any, [&](const auto batch) MPK_LAMBDA {
    for_each_block(batch, others, batch.heads,
                   [&](int64_t slot, const auto& block, int64_t offset) MPK_LAMBDA {
                     if (batch.ends_row(slot)) own_rows.prefetch_later(batch.task, slot);
                     if (slot == 0 || batch.ends_row(slot - batch.kEdges)) {
                       const T* rows[batch.kEdges];
                       MPK_EACH (i, batch.kEdges) rows[i] = own_rows[batch.task.nodes[slot]];
                       for_each_group(rows, batch.heads, 1,
                                      [&](int64_t i, V mine) MPK_LAMBDA { store(own + i, mine); });
                     }
                     const auto is_empty = batch.is_empty(slot);
                     for_each_group(block, batch.heads, 1, [&](int64_t i, V theirs) MPK_LAMBDA {
                       const V mine = load(own + i),
                               derivative = GatScore::derivative(mine, theirs, splat<V>(slope));
                       store(scores + offset + i, is_empty ? splat<V>(LimitsOf<V>::kLowest)
                                                           : derivative * (mine + theirs));
                       store(slopes + offset + i, derivative);
                     });
                   });
  });
}

// Where the n-th backward statistic of a head lies in its node's row. A head's lie together, so
// that a transposition turns the rows of a block into a vector of each.
template <class S>
MPK_INLINE int64_t statistic_at(int n, int64_t head, int64_t heads) {
  constexpr int kEdges = kBlockEdges<S>;
  return (n / kEdges * heads + head) * kEdges + n % kEdges;
}

// Finds the softmax's weights again, and replaces each score by its weight times the row's mean.
template <class S>
[[gnu::noinline, gnu::flatten]] void find_weights(const Batch<S> any, const SlotRows<S>& rows,
                                                  S* scores, S* weights, S* means) {
  constexpr int kEdges = kBlockEdges<S>;
  with_usual_heads<S>(any, [&](const auto batch) MPK_LAMBDA {
    for_each_block(batch, rows, kStatistics * batch.heads,
                   [&](int64_t, const auto& block, int64_t offset) MPK_LAMBDA {
                     for (int64_t head = 0; head < batch.heads; head += kGroupHeads) {
                       const int64_t left = (batch.heads - head) * kEdges;
                       Register<S> found[kStatistics / kEdges][kEdges];
                       MPK_EACH (n, kStatistics / kEdges) {
                         const int64_t column = statistic_at<S>(n * kEdges, head, batch.heads);
                         if (kGroupHeads == 1 || left >= kLanes<S>) {
                           MPK_EACH (i, kEdges) found[n][i] = load(block[i] + column);
                         } else {
                           MPK_EACH (i, kEdges) found[n][i] = load_first(block[i] + column, left);
                         }
                         transpose_blocks(found[n]);
                       }
                       const int64_t i = offset + head * kEdges;
                       store(scores + i, load(scores + i) - found[0][0]);
                       store(weights + i, found[0][1]);
                       store(means + i, found[2 / kEdges][2 % kEdges]);
                     }
                   });
  });
  // An exponential is a long chain of steps, so several run side by side.
  for (int64_t first = 0, size = any.size(); first < size; first += 4 * kLanes<S>) {
    Register<S> powers[4];
    MPK_EACH (j, 4) powers[j] = exp_nonpositive(load(scores + first + j * kLanes<S>));
    MPK_EACH (j, 4) {
      const int64_t i = first + j * kLanes<S>;
      const Register<S> weight = powers[j] * load(weights + i);
      store(weights + i, weight), store(scores + i, weight * load(means + i));
    }
  }
}

// For each row and head, the sum of lhs * rhs over the edges. `sums` is zero between two rows.
template <class T>
[[gnu::noinline, gnu::flatten]] void sum_edges(const Batch<Wide<T>> any, const Wide<T>* lhs,
                                               const Wide<T>* rhs, Wide<T>* sums,
                                               const RowSums& out) {
  with_usual_heads<T>(any, [&](const auto batch) MPK_LAMBDA {
    const int64_t size = batch.pitch();
    for (int64_t slot = batch.begin; slot < batch.end;
         slot += batch.kEdges, lhs += size, rhs += size) {
      for (int64_t i = 0; i < size; i += kLanes<T>) {
        store(sums + i, load(sums + i) + load(lhs + i) * load(rhs + i));
      }
      if (!batch.ends_row(slot)) continue;
      with_output<T>(out, batch.task, batch.task.nodes[slot], [&]<class Out>(Out* row) MPK_LAMBDA {
        for (int64_t head = 0; head < batch.heads; ++head) {
          row[head] = narrow<Out>(sum_of_lanes(read<Block<T>>(sums + head * batch.kEdges)));
        }
      });
      for (int64_t i = 0; i < size; i += kLanes<T>) store(sums + i, Register<T>{});
    }
  });
}

template <class S>
[[gnu::noinline, gnu::flatten]] void drop_out(const Attention& call, const Batch<S> batch,
                                              S* weights) {
  using Ids = With<Register<S>, int>;
  const Dropout dropout{call.seed, call.threshold};
  const S kept_scale = call.kept_scale;
  for (int64_t slot = batch.begin; slot < batch.end; slot += batch.kEdges) {
    const Ids edges = ids_of_group<S>(batch.task.edges + slot);
    for (int first = 0; first < batch.heads; first += kGroupHeads, weights += kLanes<S>) {
      const Ids heads = lane_numbers<Ids>() / batch.kEdges + first;
      const auto keeps = dropout.keeps(reinterpret<unsigned>(edges), reinterpret<unsigned>(heads));
      store(weights, load(weights) * (convert<S>(keeps & 1) * kept_scale));
    }
  }
}

// The softmax within each row of a whole task, or within the chunk of a hub. Saves their states.
template <class S>
[[gnu::noinline, gnu::flatten]] void softmax_rows(const AttentionPass& call, const Batch<S> batch,
                                                  const S* scores, S* weights) {
  using V = Register<S>;
  constexpr int kEdges = kBlockEdges<S>;
  const AttentionTask& task = batch.task;
  const int64_t heads = batch.heads, pitch = batch.pitch();
  for (int64_t row = 0, begin = 0; row < task.num_rows; begin = task.row_ends[row++]) {
    const int64_t first = begin / kEdges * pitch, end = task.row_ends[row] / kEdges * pitch;
    S* saved = task.chunk < 0 ? static_cast<S*>(call.state) + 2 * heads * task.nodes[begin]
                              : static_cast<S*>(call.chunk_states) + 2 * heads * task.chunk;
    for (int64_t head = 0; head < heads; head += kGroupHeads) {
      const auto for_each = [&](auto visit) MPK_LAMBDA {
        for (int64_t i = first + head * kEdges; i < end; i += pitch) visit(i);
      };
      SoftmaxState<V> state;
      for_each([&](int64_t i)
                   MPK_LAMBDA { state.row_max = kLarger(load(scores + i), state.row_max); });
      state.row_max = fold_blocks(state.row_max, kLarger);
      for_each([&](int64_t i) MPK_LAMBDA {
        const V weight = state.weight(load(scores + i));
        store(weights + i, weight);
        state.sum_exp += weight;
      });
      state.sum_exp = fold_blocks(state.sum_exp, kPlus);
      const V inverse_sum = state.normalize(splat<V>(1));
      for_each([&](int64_t i) MPK_LAMBDA { store(weights + i, load(weights + i) * inverse_sum); });
      MPK_EACH (n, kGroupHeads) {
        if (head + n >= heads) break;
        saved[head + n] = state.row_max[n * kEdges];
        saved[heads + head + n] = state.sum_exp[n * kEdges];
      }
    }
  }
}

}  // namespace mpk::inline MPK_TARGET
