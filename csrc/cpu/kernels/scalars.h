// Rows of one element, such as degrees or a single head's scores. A task's operands are gathered
// into buffers first, so that a vector's lanes are edges, whichever rows those belong to.
#pragma once

#include "cpu/kernels/cursor.h"

namespace mpk::inline MPK_TARGET {

// A number for each of a task's edges. Whole vectors are read and written past the last.
template <class T>
struct alignas(kCacheLine) PerEdge {
  T numbers[kMaxTaskSize + 2 * kMaxLanes];
};

// What T is moved as, so that one loop serves all types of a size.
template <class T>
using Bits = std::conditional_t<sizeof(T) == 2, uint16_t,
                                std::conditional_t<sizeof(T) == 4, int, long long>>;

template <class B>
[[gnu::noinline, gnu::flatten]] void gather_scalars(const Operand& operand, const EdgeOrder& order,
                                                    const Task& task, B* to) {
  const Cursor<B> from(operand, order, task);
  const int64_t edges = task.end - task.begin;
  if (from.by_row()) {
    for_each_row(order, task, [&](int64_t row, int64_t begin, int64_t end) {
      do store(to + begin, splat<Register<B>>(*from.row(row)));
      while ((begin += kLanes<B>) < end);
    });
  } else if (!operand.index && operand.edge_stride == 1) {
    std::memcpy(to, from.row(0), edges * sizeof(B));
  } else if (operand.edge_stride == 1) {
    const int32_t* index = operand.index + task.begin;
    const B* data = from.row(0);
#pragma GCC unroll 4
    for (int64_t edge = 0; edge < edges; ++edge) to[edge] = data[index[edge]];
  } else {
    for (int64_t edge = 0; edge < edges; ++edge) to[edge] = *from.at(0, edge);
  }
  store(to + edges, Register<B>{});
}

template <class B>
[[gnu::noinline]] void scatter_scalars(const B* from, const Operand& operand,
                                       const EdgeOrder& order, const Task& task) {
  const auto to = Cursor<B>(operand, order, task).with_unit_stride();
  const int64_t edges = task.end - task.begin;
  if (!operand.index) return void(std::memcpy(to.row(0), from, edges * sizeof(B)));
  for (int64_t edge = 0; edge < edges; ++edge) {
    to.template prefetch_line<true>(edge);
    *to.at(0, edge) = from[edge];
  }
}

// The message of each of a task's edges, stored as S.
template <class T, class Op, class S>
[[gnu::noinline, gnu::flatten]] void send_scalars(const Contraction& call, const Task& task,
                                                  PerEdge<S>& messages) {
  const auto gather = [&](const Operand& operand, auto& to) {
    gather_scalars(operand, call.order, task, reinterpret_cast<Bits<T>*>(to.numbers));
  };
  if constexpr (std::is_same_v<Op, Copy> && std::is_same_v<T, S>) return gather(call.a, messages);
  PerEdge<T> a, b;
  gather(call.a, a);
  if constexpr (!std::is_same_v<Op, Copy>) gather(call.b, b);
  const T* rhs = std::is_same_v<Op, Copy> ? a.numbers : b.numbers;
  for (int64_t edge = 0, edges = task.end - task.begin; edge < edges; edge += kLanes<T>) {
    store(messages.numbers + edge, Op::apply(load(a.numbers + edge), load(rhs + edge)));
  }
}

}  // namespace mpk::inline MPK_TARGET
