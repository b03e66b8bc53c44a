#include "cpu/argmax_scatter.h"

#include <stdexcept>

#include "cpu/kernels/memory.h"
#include "cpu/schedule.h"

namespace mpk {

namespace {

using Terms = std::span<const ArgmaxScatterPlan::Term>;

// An operand within one row of the CSR.
template <class T>
struct InRow {
  InRow(const Operand& operand, const int64_t* offsets, int64_t row)
      : data(static_cast<T*>(operand.data) + row * operand.row_stride),
        index(operand.index + offsets[row]),
        stride(operand.edge_stride) {}

  T* at(int64_t k) const { return data + index[k] * stride; }

  T* data;
  const int32_t* index;
  int64_t stride;
};

// In a short row, each edge is the argmax somewhere in nearly every cache line of its output row,
// so all of those are worth prefetching.
template <class Out>
void prefetch_row(const ArgmaxScatter& part, Terms terms, int64_t row) {
  constexpr int64_t kShortRow = 32, kLine = kCacheLine / sizeof(Out);
  const int64_t degree = part.offsets[row + 1] - part.offsets[row];
  if (degree > kShortRow) return;
  const InRow<Out> out(part.out, part.offsets, row);
  const int64_t first = terms.front().out, last = terms.back().out;
  for (int64_t k = 0; k < degree; ++k) {
    for (int64_t i = first; i < last; i += kLine) __builtin_prefetch(out.at(k) + i, 0, 2);
    __builtin_prefetch(out.at(k) + last, 0, 2);
  }
}

// An output in half precision has at most one term for each element.
template <class T, class Out, class Op>
void scatter_argmax(const ArgmaxScatter& part, Terms terms) {
  constexpr int64_t kRowsAhead = 4;
  for (int64_t row = part.first_row; row < part.end_row; ++row) {
    if (part.out.bytes > part.kNearBytes && row + kRowsAhead < part.end_row) {
      prefetch_row<Out>(part, terms, row + kRowsAhead);
    }
    if (part.offsets[row] == part.offsets[row + 1]) continue;
    const InRow<T> a(part.a, part.offsets, row), b(part.b, part.offsets, row);
    const InRow<Out> out(part.out, part.offsets, row);
    const int32_t* argmax = part.argmax + row * part.argmax_width;
    for (const ArgmaxScatterPlan::Term& term : terms) {
      const int64_t k = argmax[term.argmax];
      const Wide<T> value = Op::apply(widen(a.at(k)[term.a]), widen(b.at(k)[term.b]));
      if constexpr (HalfPrecision<Out>) {
        out.at(k)[term.out] = narrow<Out>(value);
      } else {
        out.at(k)[term.out] += value;
      }
    }
  }
}

}  // namespace

ArgmaxScatterPlan::ArgmaxScatterPlan(const InstructionSet& isa, DType dtype, bool wide_out,
                                     const char* op, const Shapes& shapes,
                                     const Shape& argmax_shape) {
  const auto offsets = [&](const Shape& shape) {
    std::vector<int32_t> all;
    const auto summed = offsets_in(shape, shapes, true);
    for (const int64_t kept : offsets_in(shape, shapes, false)) {
      for (const int64_t offset : summed) all.push_back(static_cast<int32_t>(kept + offset));
    }
    return all;
  };
  const auto a = offsets(shapes.a), b = offsets(shapes.b);
  const auto out = offsets(shapes.out), argmax = offsets(argmax_shape);
  for (size_t i = 0; i < a.size(); ++i) terms_.push_back({a[i], b[i], out[i], argmax[i]});
  out_width_ = out.back() + 1;
  argmax_width_ = argmax.back() + 1;

  const int op_number = operator_number(op, Operators{});
  const bool is_dense = out_width_ == std::ssize(out) && a == out && argmax == out;
  if (is_dense && op_number == kOperatorNumber<Copy>)
    copy_kernel_ = isa.pick_copy_scatter(dtype, wide_out);

  with_type(dtype, [&]<class T>() {
    if constexpr (Floating<Wide<T>>) {
      with_operator<T>(op_number, [&]<class Op>() {
        kernel_ = wide_out ? scatter_argmax<T, Wide<T>, Op> : scatter_argmax<T, T, Op>;
      });
    }
  });
  if (!kernel_) throw std::invalid_argument("only floats have gradients");
}

void ArgmaxScatterPlan::run(const EdgeOrder& order, const Operand& a, const Operand& b,
                            const Operand& out, const int32_t* argmax, bool rows_collide,
                            int threads) const {
  threads = threads_for(order.num_rows * std::ssize(terms_), threads);
  const bool copies = copy_kernel_ && !a.edge_stride;
  // Either way one thread owns each output element, and adds to it in the order of the rows.
  constexpr int64_t kLine = 16;
  const int64_t lines = (out_width_ + kLine - 1) / kLine, depth = std::ssize(terms_) / out_width_;
  // Threads that share the cache lines of a cached output would only pass them back and forth.
  const bool divisible = out_width_ % kLine == 0 || out.bytes > kCachedBytes;
  const int64_t parts = rows_collide ? std::min<int64_t>(threads, divisible ? lines : 1) : threads;
  parallel_for(parts, threads, [&](int64_t i) {
    ArgmaxScatter part{a, b, out, order.offsets, argmax, argmax_width_, 0, order.num_rows};
    Columns columns{0, out_width_};
    if (rows_collide) {
      columns.first = lines * i / parts * kLine;
      columns.count = std::min(lines * (i + 1) / parts * kLine, out_width_) - columns.first;
    } else {
      part.first_row = order.num_rows * i / parts;
      part.end_row = order.num_rows * (i + 1) / parts;
    }
    const Terms terms = Terms(terms_).subspan(columns.first * depth, columns.count * depth);
    const int64_t end_row = part.end_row, rows_at_once = 1 + (1 << 20) / std::ssize(terms_);
    for (; part.first_row < end_row; part.first_row = part.end_row) {
      part.end_row = std::min(part.first_row + rows_at_once, end_row);
      copies ? copy_kernel_(part, columns) : kernel_(part, terms);
      check_interrupt();
    }
  });
}

}  // namespace mpk
