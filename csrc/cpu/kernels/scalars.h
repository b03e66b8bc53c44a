// Rows of one element, such as degrees or a single head's scores. Here a vector's lanes are edges.
#pragma once

#include "cpu/kernels/cursor.h"

namespace mpk::inline MPK_TARGET {

// Loads dominate, one for each lane, so a wider vector would only leave more edges over.
constexpr int kEdgeLanes = 4;

template <class T, class Op>
struct ScalarSender {
  using V = Vector<Wide<T>, kEdgeLanes>;

  MPK_INLINE ScalarSender(const Contraction& call, const Task& task)
      : a(call.a, call.walk, task), b(call.b, call.walk, task) {}

  MPK_INLINE Wide<T> one(int64_t row, int64_t edge) const {
    return Op::apply(widen(*a.at(row, edge)), widen(*b.at(row, edge)));
  }

  // The messages of edges `step` apart.
  MPK_INLINE V several(int64_t row, int64_t edge, int64_t step) const {
    const auto gather = [&](const Cursor<T>& cursor) {
      const auto lane = [&](int i) { return widen(*cursor.at(row, edge + i * step)); };
      return V{lane(0), lane(1), lane(2), lane(3)};
    };
    return Op::apply(gather(a), gather(b));
  }

  Cursor<T> a, b;
};

}  // namespace mpk::inline MPK_TARGET
