#include "cpu/layout.h"

#include <algorithm>
#include <functional>
#include <numeric>

namespace mpk {
namespace {

using Offsets = std::vector<int64_t>;

int64_t size_from_right(const Shape& shape, size_t n) {
  return n < shape.size() ? shape[shape.size() - 1 - n] : 1;
}

Summing summing_of(const Shapes& shapes, bool may_sum_across) {
  if (volume(shapes.terms) == volume(shapes.out)) return Summing::none;
  // Adding up a vector's lanes is not worth it for two or three of them.
  const int64_t width = volume(shapes.out), depth = volume(shapes.terms) / width;
  if (may_sum_across && depth <= 3 && width > 1) return Summing::across_vectors;
  size_t last = 0;
  while (size_from_right(shapes.terms, last) == 1) ++last;
  return size_from_right(shapes.out, last) == 1 ? Summing::within_vectors : Summing::across_vectors;
}

Window window_over(const int64_t* offsets, int count) {
  const auto [low, high] = std::minmax_element(offsets, offsets + count);
  Window window{
      *low, static_cast<int32_t>(std::min<int64_t>(*high - *low + 1, INT32_MAX)), true, {}};
  for (int lane = 0; lane < count; ++lane) {
    window.lanes[lane] = static_cast<int32_t>(offsets[lane] - *low);
    window.in_order &= window.lanes[lane] == lane;
  }
  return window;
}

// Makes each span as long as both of its windows still fit a vector.
std::vector<Span> cut_into_spans(const Offsets& a, const Offsets& b, int lanes) {
  std::vector<Span> spans;
  for (int64_t start = 0, size = std::ssize(a); start < size; start += spans.back().count) {
    Span span;
    int count = static_cast<int>(std::min<int64_t>(lanes, size - start));
    do {
      span = {start, count, window_over(&a[start], count), window_over(&b[start], count)};
      --count;
    } while (span.a.extent > lanes || span.b.extent > lanes);
    spans.push_back(span);
  }
  return spans;
}

Access access_of(const std::vector<Span>& spans, Window Span::* operand, int lanes) {
  bool dense = true, scalar = true, by_vector = true;
  for (int64_t j = 0; j < std::ssize(spans); ++j) {
    const Window& window = spans[j].*operand;
    dense &= window.in_order && window.first == j * lanes && spans[j].start == j * lanes;
    scalar &= window.extent == 1 && window.first == 0;
    by_vector &= window.extent == 1 && spans[j].count == lanes;
  }
  if (scalar) return Access::scalar;
  return dense ? Access::dense : by_vector ? Access::by_vector : Access::shuffled;
}

// Widens each window to a vector, or to all the `room` that its row has.
void widen_windows(std::vector<Span>& spans, Window Span::* operand, int64_t room, int lanes) {
  for (Span& span : spans) {
    Window& window = span.*operand;
    window.extent = std::min<int64_t>(room, lanes);
    const int64_t excess = std::max<int64_t>(window.first + window.extent - room, 0);
    window.first -= excess;
    window.in_order &= excess == 0;
    for (int lane = 0; lane < span.count; ++lane) window.lanes[lane] += excess;
  }
}

}  // namespace

int64_t volume(const Shape& shape) {
  return std::accumulate(shape.begin(), shape.end(), int64_t{1}, std::multiplies{});
}

Offsets offsets_in(const Shape& shape, const Shapes& shapes, bool summed) {
  Offsets offsets{0};
  int64_t stride = 1;
  for (size_t n = 0; n < shapes.terms.size(); stride *= size_from_right(shape, n++)) {
    if ((size_from_right(shapes.out, n) == 1) != summed) continue;
    const int64_t step = size_from_right(shape, n) == 1 ? 0 : stride, inner = std::ssize(offsets);
    offsets.resize(inner * size_from_right(shapes.terms, n));
    for (int64_t i = inner; i < std::ssize(offsets); ++i) offsets[i] = offsets[i - inner] + step;
  }
  return offsets;
}

Layout::Layout(const Shapes& shapes, int lanes, bool may_sum_across)
    : summing(summing_of(shapes, may_sum_across)),
      width(volume(shapes.out)),
      a_width(volume(shapes.a)),
      b_width(volume(shapes.b)) {
  const bool within = summing == Summing::within_vectors;
  std::vector<Span>& spans = within ? depth : columns;
  spans = cut_into_spans(offsets_in(shapes.a, shapes, within), offsets_in(shapes.b, shapes, within),
                         lanes);
  a_access = access_of(spans, &Span::a, lanes);
  b_access = access_of(spans, &Span::b, lanes);
  const int64_t terms = volume(shapes.terms);
  in_groups = a_width == terms && b_width == terms && terms % lanes == 0 && spans.size() == 1 &&
              (spans[0].count < lanes || width > 1) && lanes % spans[0].count == 0;
  if (within) columns = cut_into_spans(Offsets(width), Offsets(width), lanes);

  const Offsets a = offsets_in(shapes.a, shapes, !within),
                b = offsets_in(shapes.b, shapes, !within);
  for (size_t i = 0; i < a.size(); ++i) shifts.push_back({a[i], b[i]});
  widen_windows(spans, &Span::a, a_width - a.back(), lanes);
  widen_windows(spans, &Span::b, b_width - b.back(), lanes);
}

}  // namespace mpk
