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
[[gnu::noinline]] void gather_scalars(const Pass& pass, const TaskOperand& operand, void* buffer) {
  const Cursor<B> from(operand);
  const int64_t edges = pass.num_edges;
  B* const to = static_cast<B*>(buffer);
  if (from.row_stride) {
    for (Row row : EachRow(pass.rows)) {
      do store(to + row.begin, splat<Register<B>>(*from.row(row.node)));
      while ((row.begin += kLanes<B>) < row.end);
    }
  } else if (!from.gathers && from.edge_stride == sizeof(B)) {
    std::memcpy(to, from.data, edges * sizeof(B));
  } else if (from.edge_stride == sizeof(B)) {
#pragma GCC unroll 4
    for (int64_t edge = 0; edge < edges; ++edge) to[edge] = from.row(0)[from.index[edge]];
  } else {
    for (int64_t edge = 0; edge < edges; ++edge) to[edge] = *from.at(0, edge);
  }
  store(to + edges, Register<B>{});
}

template <class B>
[[gnu::noinline]] void scatter_scalars(const Pass& pass, const void* buffer) {
  Cursor<B> to(pass.out);
  to.edge_stride = sizeof(B);  // as it was, but now the compiler knows
  const int64_t edges = pass.num_edges;
  if (!to.gathers) return void(std::memcpy(to.data, buffer, edges * sizeof(B)));
  for (int64_t edge = 0; edge < edges; ++edge) {
    to.template prefetch_line<true>(edge);
    *to.at(0, edge) = static_cast<const B*>(buffer)[edge];
  }
}

template <class T, class Op>
void edgewise_scalars(const Pass& pass) {
  constexpr bool kCopies = std::is_same_v<Op, Copy>;
  const bool to_scratch = pass.to_scratch;
  auto* const scratch = reinterpret_cast<Wide<T>*>(pass.out.data);
  if (kCopies && !HalfPrecision<T> && to_scratch) {
    return gather_scalars<Bits<T>>(pass, pass.a, scratch);
  }
  PerEdge<T> a, b;
  gather_scalars<Bits<T>>(pass, pass.a, a.numbers);
  if (!kCopies) gather_scalars<Bits<T>>(pass, pass.b, b.numbers);
  const int64_t edges = kCopies && !to_scratch ? 0 : pass.num_edges;  // A copy is done.
  for (int64_t i = 0; i < edges; i += kLanes<T>) {
    const Register<T> messages =
        Op::apply(load(a.numbers + i), load((kCopies ? a : b).numbers + i));
    to_scratch ? store(scratch + i, messages) : store(a.numbers + i, messages);
  }
  if (!to_scratch) scatter_scalars<Bits<T>>(pass, a.numbers);
}

}  // namespace mpk::inline MPK_TARGET
