// The gradient of max or min of copies: each number of a row goes to the same column of its argmax.
#include "cpu/kernels.h"
#include "cpu/kernels/memory.h"

namespace mpk::inline MPK_TARGET {
namespace {

// One row's gradient and argmax, and its edges' rows of the output.
template <class T, class Out>
struct RowScatter {
  using V = Register<T>;

  MPK_INLINE Out* out_row(int64_t edge) const { return out + index[edge] * stride; }

  // Every edge takes a whole row, in which the columns that it did not win are zero. The last
  // vector may overlap the one before it, so it is read first and written last.
  MPK_INLINE void by_edge(int32_t edge) const {
    Out* to = out_row(edge);
    const auto sum = [&](int64_t i) MPK_LAMBDA {
      const auto positions = read<With<V, int32_t>>(argmax + i);
      const auto wins = convert<ScalarOf<IntegersLike<V>>>(positions == edge);
      return load(to + i) + V(wins & IntegersLike<V>(load(gradient + i)));
    };
    const int64_t last = width - kLanes<T>;
    const V last_sum = sum(last);
    for (int64_t i = 0; i < last; i += kLanes<T>) store(to + i, sum(i));
    store(to + last, last_sum);
  }

  // An output in half precision has at most one term for each element.
  MPK_INLINE void by_column() const {
    int64_t i = 0;
    if constexpr (HalfPrecision<Out>) {
      for (; i < width; ++i) out_row(argmax[i])[i] = gradient[i];
    } else {
      // Widening them one by one would take longer than adding them.
      for (; HalfPrecision<T> && i + kLanes<T> <= width; i += kLanes<T>) {
        const V wide = load(gradient + i);
        MPK_EACH (j, kLanes<T>) out_row(argmax[i + j])[i + j] += wide[j];
      }
      for (; i < width; ++i) out_row(argmax[i])[i] += widen(gradient[i]);
    }
  }

  const T* gradient;
  const int32_t *argmax, *index;
  Out* out;
  int64_t stride, width;
};

// Short rows go by edge, in vectors, and long ones by column, in scalars. The bits are the same.
template <class T, class Out>
void scatter_copies(const ArgmaxScatter& call, Columns columns) {
  constexpr int64_t kShortRow = kLanes<T> < 16 ? 3 * kLanes<T> : 32, kAhead = kEdgesAhead / 2;
  const auto [a, _, out, offsets, argmax, argmax_width, first_row, end_row] = call;
  const int64_t prefetched_end = out.bytes > call.kNearBytes ? offsets[end_row] : 0;
  for (int64_t row = first_row; row < end_row; ++row) {
    const int64_t begin = offsets[row], degree = offsets[row + 1] - begin;
    const RowScatter<T, Out> scatter{
        static_cast<T*>(a.data) + row * a.row_stride + columns.first,
        argmax + row * argmax_width + columns.first,
        out.index + begin,
        static_cast<Out*>(out.data) + row * out.row_stride + columns.first,
        out.edge_stride,
        columns.count};
    const auto prefetch = [&](int64_t edge) MPK_LAMBDA {
      if (begin + edge < prefetched_end) prefetch_lines<0>(scatter.out_row(edge), columns.count);
    };
    if (degree > kShortRow) {
      if (row + 1 < end_row && offsets[row + 2] - offsets[row + 1] <= kShortRow) {
        for (int64_t edge = degree; edge < degree + kAhead; ++edge) prefetch(edge);
      }
      scatter.by_column();
    } else if (columns.count >= kLanes<T>) {
      for (int32_t edge = 0; edge < degree; ++edge) prefetch(edge + kAhead), scatter.by_edge(edge);
    } else if (degree > 0) {
      for (int32_t edge = 0; edge < degree; ++edge) prefetch(edge + kAhead);
      scatter.by_column();
    }
  }
}

}  // namespace

CopyScatterKernel pick_copy_scatter(DType dtype, bool wide_out) {
  return with_type(dtype, [&]<class T>() -> CopyScatterKernel {
    if constexpr (Floating<Wide<T>>) {
      return wide_out ? scatter_copies<T, Wide<T>> : scatter_copies<T, T>;
    } else {
      return nullptr;
    }
  });
}

}  // namespace mpk::inline MPK_TARGET
