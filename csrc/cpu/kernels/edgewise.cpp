// Generalised SDDMM: stores each edge's message.
#include "cpu/kernels/pick.h"
#include "cpu/kernels/scalars.h"
#include "cpu/kernels/sums.h"

namespace mpk::inline MPK_TARGET {
namespace {

template <class Message>
void edgewise(const Pass& pass) {
  using T = typename Message::Stored;
  const Message message(pass);
  const Cursor<T> out(pass.out, pass.tile.out.first);
  const Cursor<Wide<T>> scratch(pass.out);
  const bool streams = Message::kDense && out.stream_alignment >= kCacheLine;
  // A reduction in two stages takes one vector at a time.
  const bool to_scratch = !Message::kDense && Message::kVectors == 1 && pass.to_scratch;
  const bool scatters = out.gathers && out.stream_alignment < kCacheLine;

  for (int64_t edge = 0, count = pass.num_edges; edge < count; ++edge) {
    Register<T> vectors[Message::kVectors];
    message.prefetch(edge);
    message.compute(message.a.at(0, edge), message.b.at(0, edge), vectors);
    if (to_scratch) {
      store(scratch.at(0, edge), vectors[0]);
      continue;
    }
    if (scatters) out.template prefetch_line<true>(edge);
    message.write(out.at(0, edge), vectors, streams);
  }
  if (streams) finish_streaming();
}

// One dot product for each edge. If `Dots` holds an operand, it goes row by row.
template <class T, class Dots>
void edgewise_dot(const Pass& pass) {
  Dots dot(pass);
  Cursor<T> out(pass.out);
  out.edge_stride = sizeof(T);  // as it was, but now the compiler knows
  const bool to_scratch = HalfPrecision<T> && pass.to_scratch;

  // The lanes of K edges are summed together, each in the order that it would be alone.
  const auto take = [&]<int K>(int64_t node, int64_t first) MPK_LAMBDA {
    const T *a[K], *b[K];
    MPK_EACH (i, K) {
      dot.prefetch(first + i);
      out.template prefetch_line<true>(first + i);
      a[i] = dot.a.at(node, first + i),
      b[i] = Dots::kHolds ? dot.b.row(node) : dot.b.at(node, first + i);
    }
    Register<T> sums[K];
    dot.find_terms(a, b, sums);
    const auto totals = sums_of_lanes(sums);
    MPK_EACH (i, K) {
      if (to_scratch) {
        reinterpret_cast<Wide<T>*>(out.data)[first + i] = totals[i];
      } else {
        *out.at(0, first + i) = narrow<T>(totals[i]);
      }
    }
  };
  const auto run = [&](int64_t node, int64_t edge, int64_t end) MPK_LAMBDA {
    if constexpr (Dots::kHolds && !HalfPrecision<T>) {
      for (; edge + 4 <= end; edge += 4) take.template operator()<4>(node, edge);
    }
    for (; edge < end; ++edge) take.template operator()<1>(node, edge);
  };
  if constexpr (Dots::kHolds) {
    for (const Row row : EachRow(pass.rows)) {
      if (row.begin == row.end) continue;
      dot.enter(row, pass.later_operand);
      run(row.node, row.begin, row.end);
    }
  } else {
    run(0, 0, pass.num_edges);
  }
}

// Dense operands need no tile, since nothing stays in registers from one edge to the next.
template <class T, class Op>
void edgewise_dense(const Pass& pass) {
  constexpr bool kCopies = std::is_same_v<Op, Copy>;
  using Raw = ScalarOf<Packed<T>>;
  const Cursor<T> a(pass.a), b(pass.b);
  const Cursor<Raw> out(pass.out);
  const int64_t width = pass.tile.out.count, last = width - kLanes<T>;
  // Rows that follow each other may share a line.
  const bool streams = out.stream_alignment >= (out.gathers ? kCacheLine : int{sizeof(Packed<T>)});

  for (int64_t edge = 0, count = pass.num_edges; edge < count; ++edge) {
    if (a.far) a.template prefetch<Fetch::far>(edge, {0, width});
    if (!kCopies && b.far) b.template prefetch<Fetch::far>(edge, {0, width});
    const T *a_row = a.at(0, edge), *b_row = b.at(0, edge);
    const auto message = [&](int64_t i) MPK_LAMBDA {
      if constexpr (kCopies) {
        return read<Packed<T>>(a_row + i);
      } else {
        return pack<T>(Op::apply(load(a_row + i), load(b_row + i)));
      }
    };
    Raw* to = out.at(0, edge);
    if (streams) {
      for (int64_t i = 0; i <= last; i += kLanes<T>) stream(to + i, message(i));
    } else {
      for (int64_t i = 0; i < last; i += kLanes<T>) store(to + i, message(i));
      store(to + last, message(last));
    }
  }
  if (streams) finish_streaming();
}

struct Edgewise {
  template <class Message>
  static KernelChoice choose(const KernelRequest&) {
    return {edgewise<Message>, Message::kVectors, false};
  }
};

template <class T, class Op>
KernelChoice pick_elementwise(const KernelRequest& request) {
  if (request.width == 1) return {edgewise_scalars<T, Op>, 1, true};
  if (request.a == Access::dense && request.b == Access::dense && request.width >= kLanes<T> &&
      request.reducer == Reducer::none) {
    return {edgewise_dense<T, Op>, static_cast<int>(request.max_spans), false};
  }
  if constexpr (kHot<T, Op>) {
    if (const auto dense = pick_dense<Edgewise, T, 0>(request); dense.kernel) return dense;
    if (const auto weighted = pick_weighted<Edgewise, T>(request); weighted.kernel) return weighted;
  }
  return pick_general<Edgewise, T, Op, true>(request);
}

// Dot products of dense rows.
template <class T>
KernelChoice pick_dot(const KernelRequest& request) {
  if (request.a != Access::dense || request.b != Access::dense) return {};
  const bool within = request.summing == Summing::within_vectors;
  if constexpr (kHotType<T>) {
    if (request.in_groups && !within) return Edgewise::choose<DotsAcrossGroups<T>>(request);
    if (request.in_groups && request.b_width >= 4 * request.width) {
      return Edgewise::choose<DotsOfGroups<T>>(request);
    }
    if (within && request.num_depth <= 8) {
      return with_dense_size<Wide<T>, 8>(request.num_depth, request, [&]<int N>() {
        if (request.width > 1) {
          return Edgewise::choose<SumsWithinVectors<T, Dot<T, Dense, N>>>(request);
        }
        return request.b_by_row ? KernelChoice{edgewise_dot<T, Dot<T, Held, N>>, 1, true}
                                : KernelChoice{edgewise_dot<T, Dot<T, Dense, N>>, 1, false};
      });
    }
    if (within && request.width == 1 && request.b_by_row)
      return {edgewise_dot<T, WideDot<T>>, 1, true};
  }
  if (!within) return {};
  return Edgewise::choose<SumsWithinVectors<T, LongDot<T>>>(request);
}

// Any message that sums its terms.
template <class T, class Op>
KernelChoice pick_summed(const KernelRequest& request) {
  constexpr bool kMul = std::is_same_v<Op, Mul>;
  if constexpr (kMul) {
    if (const KernelChoice dot = pick_dot<T>(request); dot.kernel) return dot;
  }
  // Beyond `dot`, only gradients sum, and no gradient is a sum of sums or of differences.
  constexpr bool kInGradients = Floating<Wide<T>> && !OneOf<Op, Add, Sub>;
  const bool within = request.summing == Summing::within_vectors;
  if constexpr (kInGradients) {
    if (!within) return Edgewise::choose<SumsAcrossVectors<T, Op>>(request);
  }
  if constexpr (kInGradients || kMul) {
    if (within) return Edgewise::choose<SumsWithinVectors<T, AnySum<T, Op>>>(request);
  }
  return {};
}

}  // namespace

KernelChoice pick_edgewise(const KernelRequest& request) {
  return with_type(request.dtype, [&]<class T>() {
    KernelChoice choice{};
    with_operator<T>(request.op, [&]<class Op>() {
      choice = request.summing == Summing::none ? pick_elementwise<T, Op>(request)
                                                : pick_summed<T, Op>(request);
    });
    return choice;
  });
}

}  // namespace mpk::inline MPK_TARGET
