// Moves attention's fields between the caller's tensors and the layout of HeadLayout. All that
// depends on the stored type is here, so the loops over the edges know only the wide one.
#pragma once

#include "core/softmax.h"
#include "cpu/kernels/head_row.h"

namespace mpk::inline MPK_TARGET {

template <class T>
MPK_INLINE T* row_of(const Operand& field, int64_t id) {
  return static_cast<T*>(field.data) + id * (field.edge_stride + field.row_stride);
}

template <class S, int kHeads>
struct Packing {
  // Calls visit<the stored type>().
  template <class Visit>
  MPK_INLINE void with_stored(Visit visit) const {
    if constexpr (std::is_same_v<S, float>) {
      if (call.dtype == DType::float16) return visit.template operator()<Float16>();
      if (call.dtype == DType::bfloat16) return visit.template operator()<BFloat16>();
    }
    visit.template operator()<S>();
  }

  template <class T>
  MPK_INLINE void pack(const Operand& field, int64_t node, int64_t width, S* to, int64_t pitch,
                       S scale = 1) const {
    pack_row<T, kHeads>(row_of<T>(field, node), layout.heads, width, to, pitch, scale);
  }

  [[gnu::noinline]] void pack_source(int64_t node, S* row) const {
    const PackedRow& at = layout.source;
    with_stored([&]<class T>() MPK_LAMBDA {
      if (at.values) pack<T>(call.k, node, layout.score_width, row, at.group_size);
      pack<T>(call.v, node, layout.value_width, row + at.values, at.group_size);
    });
  }

  // The query takes the scale, so that no pass rounds a score in a way of its own.
  [[gnu::noinline]] void pack_destination(int64_t node, S* row) const {
    const PackedRow& at = layout.destination;
    with_stored([&]<class T>() MPK_LAMBDA {
      pack<T>(call.q, node, layout.score_width, row, at.group_size, call.scale);
      if (!call.gradient.data) return;
      pack<T>(call.gradient, node, layout.value_width, row + at.values, at.group_size);
      if (!call.state) return;
      const HeadRow<T, kHeads> result{row_of<T>(call.result, node), layout.heads,
                                      layout.value_width};
      const S* saved = static_cast<S*>(call.state) + 2 * layout.heads * node;
      for (int64_t head = 0; head < layout.heads; head += kHeads, row += at.group_size) {
        const int count = heads_from(head);
        const SoftmaxState<Register<S>> state{load_first(saved + head, count),
                                              load_first(saved + layout.heads + head, count)};
        const Register<S> statistics[kStatistics] = {state.origin(),
                                                     state.normalize(splat<Register<S>>(1)),
                                                     result.dot(head, row + at.values)};
        MPK_EACH (n, kStatistics) {
          std::memcpy(row + at.statistics + n * kHeads, &statistics[n], kHeads * sizeof(S));
        }
      }
    });
  }

  // GAT's score is GATv2's with a vector of ones.
  [[gnu::noinline]] void pack_vector(S* packed) const {
    if (!call.vector) {
      for (int64_t i = 0; i < layout.groups * layout.score_size; ++i) packed[i] = 1;
      return;
    }
    with_stored([&]<class T>() MPK_LAMBDA {
      pack<T>({const_cast<void*>(call.vector), nullptr, 0, 0, 0}, 0, layout.score_width, packed,
              layout.score_size);
    });
  }

  // To the node's row of the output, or to a wide row for a hub's chunk.
  MPK_INLINE void unpack_sums(S* sums, const RowSums& to, int64_t width, int64_t node,
                              int64_t chunk) const {
    if (!to.out.data) return;
    if (chunk >= 0) return unpack_wide(sums, to.chunks, width, chunk);
    with_stored([&]<class T>() MPK_LAMBDA {
      unpack_row<T, kHeads>(row_of<T>(to.out, node), layout.heads, width, sums);
    });
  }

  void unpack_wide(S* sums, void* rows, int64_t width, int64_t row) const {
    unpack_row<S, kHeads>(static_cast<S*>(rows) + row * layout.heads * width, layout.heads, width,
                          sums);
  }

  // The state of the group that starts with this head, for a node or for a hub's chunk.
  MPK_INLINE void save(SoftmaxState<Register<S>> state, int64_t node, int64_t chunk,
                       int64_t head) const {
    S* to = head + (chunk < 0 ? static_cast<S*>(call.state) + 2 * layout.heads * node
                              : static_cast<S*>(call.chunk_states) + 2 * layout.heads * chunk);
    for (const Register<S> numbers : {state.row_max, state.sum_exp}) {
      if (heads_from(head) == kHeads) {
        std::memcpy(to, &numbers, kHeads * sizeof(S));
      } else {
        store_first(to, numbers, heads_from(head));
      }
      to += layout.heads;
    }
  }

  // Fills a task's buffer from a field of the edges, with zeros in the empty slots and heads.
  [[gnu::noinline]] void gather(const AttentionTask& task, const HeadField field, S* buffer) const {
    with_stored([&]<class T>() MPK_LAMBDA {
      for_each_group<T>(task, field.rows, buffer,
                        [&](S* to, const T* row, int64_t head, int count) {
                          if (std::is_same_v<T, S> && count == kHeads && field.head_stride) {
                            std::memcpy(to, row + head, kHeads * sizeof(T));
                          } else {
                            MPK_EACH (i, kHeads)
                              to[i] = i < count ? widen(row[(head + i) * field.head_stride]) : 0;
                          }
                        });
    });
  }

  [[gnu::noinline]] void scatter(const AttentionTask& task, S* buffer, const Operand& field) const {
    with_stored([&]<class T>() MPK_LAMBDA {
      for_each_group<T>(task, field, buffer, [&](const S* from, T* row, int64_t head, int count) {
        if (std::is_same_v<T, S> && count == kHeads) {
          std::memcpy(static_cast<void*>(row + head), from, kHeads * sizeof(T));
        } else {
          for (int i = 0; i < count; ++i) row[head + i] = narrow<T>(from[i]);
        }
      });
    });
  }

  // Calls visit(numbers in the buffer, the edge's row, first head, how many heads it has there).
  template <class T, class Visit>
  MPK_INLINE void for_each_group(const AttentionTask& task, const Operand field, S* buffer,
                                 Visit visit) const {
    const int64_t heads = layout.heads, pitch = layout.block_size, block = layout.groups * pitch;
    for (int slot = 0, end = task.num_slots; slot < end; slot += kBlockEdges, buffer += block) {
      MPK_EACH (i, kBlockEdges) {
        prefetch_lines<0>(row_of<T>(field, task.edges[slot + i + kEdgesAhead]), heads);
        const int32_t edge = task.edges[slot + i];
        S* numbers = buffer + i * kHeads;
        for (int64_t head = 0; head < heads; head += kHeads, numbers += pitch) {
          visit(numbers, row_of<T>(field, edge), head, edge < 0 ? 0 : heads_from(head));
        }
      }
    }
  }

  // Prefetches a node's rows of a query or key and of a value, or of tensors with their shapes.
  MPK_INLINE void prefetch(int64_t node, const Operand& keys, const Operand& values) const {
    with_stored([&]<class T>() MPK_LAMBDA {
      if (keys.data) prefetch_lines<0>(row_of<T>(keys, node), layout.heads * layout.score_width);
      if (values.data)
        prefetch_lines<0>(row_of<T>(values, node), layout.heads * layout.value_width);
    });
  }

  MPK_INLINE S* source(int64_t node) const {
    return static_cast<S*>(call.sources.data) + (node + 1) * layout.source.size;
  }

  MPK_INLINE S* destination(int64_t node) const {
    return static_cast<S*>(call.destinations.data) + (node + 1) * layout.destination.size;
  }

  // How many heads the group that starts with this one has.
  MPK_INLINE int heads_from(int64_t head) const {
    return layout.heads - head < kHeads ? layout.heads - head : kHeads;
  }

  const AttentionPass& call;
  const HeadLayout& layout = call.layout;
};

}  // namespace mpk::inline MPK_TARGET
