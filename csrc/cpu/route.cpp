#include "cpu/route.h"

#include <span>
#include <stdexcept>

#include "cpu/tasks.h"

namespace mpk {

// One thread's share: some terms of some rows.
struct RoutePlan::Part {
  Operand a, b, out;
  const int64_t* offsets;
  const int32_t* winners;
  int64_t winners_width, first_row, end_row;
  std::span<const Term> terms;
};

namespace {

template <class T, class Out, class Op>
void route(const RoutePlan::Part& part) {
  const Rows<T> a(part.a), b(part.b);
  const Rows<Out> out(part.out);
  const auto terms = part.terms;
  for (int64_t row = part.first_row; row < part.end_row; ++row) {
    if (part.offsets[row] == part.offsets[row + 1]) continue;
    const int32_t* winners = part.winners + row * part.winners_width;
    for (const RoutePlan::Term& term : terms) {
      const int64_t k = winners[term.winner];
      Out& total = out.at(row, k)[term.out];
      const auto value = Op::apply(widen(a.at(row, k)[term.a]), widen(b.at(row, k)[term.b]));
      total = narrow<Out>(widen(total) + value);
    }
  }
}

}  // namespace

RoutePlan::RoutePlan(DType dtype, bool wide_out, const char* op, const Shapes& shapes,
                     const Shape& winners) {
  const auto offsets = [&](const Shape& shape) {
    std::vector<int32_t> all;
    const auto summed = offsets_in(shape, shapes, true);
    for (const int64_t kept : offsets_in(shape, shapes, false)) {
      for (const int64_t offset : summed) all.push_back(static_cast<int32_t>(kept + offset));
    }
    return all;
  };
  const auto a = offsets(shapes.a), b = offsets(shapes.b);
  const auto out = offsets(shapes.out), winner = offsets(winners);
  for (size_t i = 0; i < a.size(); ++i) terms_.push_back({a[i], b[i], out[i], winner[i]});
  out_width_ = out.back() + 1;
  winners_width_ = winner.back() + 1;

  with_type(dtype, [&]<class T>() {
    if constexpr (Floating<Wide<T>>) {
      with_operator<T>(
          op, [&]<class Op>() { kernel_ = wide_out ? route<T, Wide<T>, Op> : route<T, T, Op>; });
    }
  });
  if (!kernel_) throw std::invalid_argument("only floats have gradients");
}

void RoutePlan::run(const Walk& walk, const Operand& a, const Operand& b, const Operand& out,
                    const int32_t* winners, bool rows_collide, int threads) const {
  threads = threads_for(walk.num_rows * std::ssize(terms_), threads);
  const Part whole{a, b, out, walk.offsets, winners, winners_width_, 0, walk.num_rows, terms_};
  // Either way one thread owns each output element, and adds to it in the order of the rows.
  constexpr int64_t kLine = 16;
  const int64_t lines = (out_width_ + kLine - 1) / kLine, depth = std::ssize(terms_) / out_width_;
  const int64_t parts = rows_collide ? std::min<int64_t>(threads, lines) : threads;
  parallel_for(parts, threads, [&](int64_t i) {
    Part part = whole;
    if (rows_collide) {
      const int64_t first = lines * i / parts * kLine;
      const int64_t end = std::min(lines * (i + 1) / parts * kLine, out_width_);
      part.terms = whole.terms.subspan(first * depth, (end - first) * depth);
    } else {
      part.first_row = walk.num_rows * i / parts;
      part.end_row = walk.num_rows * (i + 1) / parts;
    }
    kernel_(part);
  });
}

}  // namespace mpk
