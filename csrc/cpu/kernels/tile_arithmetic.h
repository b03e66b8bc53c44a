// The cheap steps of an edge program. Loading and storing is most of their work, so they take their
// rows where they lie, and two of them may share a loop.
#pragma once

#include "cpu/kernels/tile_locations.h"

namespace mpk::inline MPK_TARGET {

template <class Functor, class V>
constexpr int kArity = requires(V x) { Functor::apply(x); }      ? 1
                       : requires(V x) { Functor::apply(x, x); } ? 2
                                                                 : 3;

// Leaves out the arguments that the functor does not take.
template <class Functor, class V>
MPK_INLINE V apply_to(V a, [[maybe_unused]] V b, [[maybe_unused]] V c) {
  if constexpr (kArity<Functor, V> == 1) {
    return Functor::apply(a);
  } else if constexpr (kArity<Functor, V> == 2) {
    return Functor::apply(a, b);
  } else {
    return Functor::apply(a, b, c);
  }
}

// Rounds twice, as two steps would. With a fused multiply-add, a * a - b * b could be negative for
// equal a and b.
template <class First, class Second>
struct Chain {
  template <class V>
  static MPK_INLINE V apply(V a, V b, V c) {
    V rounded = First::apply(a, b);
#ifdef __x86_64__
    asm("" : "+v"(rounded));
#else
    asm("" : "+w"(rounded));
#endif
    return Second::apply(rounded, c);
  }
};

#define MPK_CHAIN(First, Second, name)          \
  struct First##Second : Chain<First, Second> { \
    static constexpr char kName[] = name;       \
  }

MPK_CHAIN(Add, Add, "add_add");
MPK_CHAIN(Add, Sub, "add_sub");
MPK_CHAIN(Add, Mul, "add_mul");
MPK_CHAIN(Sub, Add, "sub_add");
MPK_CHAIN(Sub, Sub, "sub_sub");
MPK_CHAIN(Sub, Mul, "sub_mul");
MPK_CHAIN(Mul, Add, "mul_add");
MPK_CHAIN(Mul, Sub, "mul_sub");
MPK_CHAIN(Mul, Mul, "mul_mul");

// It computes each column once, so its result may be an argument too, in a buffer or a tensor.
template <class S, class Functor>
void map_rows(const Instruction& step, const EdgeTile& tile) {
  using V = Register<S>;
  using Short = Vector<S, 16 / sizeof(S)>;
  constexpr int kCount = kArity<Functor, V>;
  const RowsOf<S> out(tile, step.out);
  const RowsOf<S> args[] = {
      {tile, step.args[0]}, {tile, step.args[1]}, {tile, step.args[kCount - 1]}};
  bool is_flat = out.is_flat(step.width);
  MPK_EACH (j, kCount) is_flat &= args[j].is_flat(step.args[j].repeats ? 0 : step.width);
  const Extent extent(step, tile, is_flat);

  // Some parts of each row. The first `done` columns keep what they have.
  const auto map = [&]<int kParts, class Part = V>(int64_t column, int done = 0) MPK_LAMBDA {
    constexpr int kStep = sizeof(Part) / sizeof(S);
    int64_t first[3];
    MPK_EACH (j, 3) first[j] = step.args[j < kCount ? j : 1].repeats ? 0 : column;
    for (int k = 0; k < extent.count; ++k) {
      MPK_EACH (j, kCount)
        args[j].template prefetch<kLinesOf<S, kParts>>(k, column, kParts * kStep);
      const S *a = args[0].row(k) + first[0], *b = args[1].row(k) + first[1],
              *c = args[2].row(k) + first[2];
      S* to = out.row(k) + column;
      Part results[kParts];
      MPK_EACH (v, kParts) {
        const int i = v * kStep;
        results[v] = apply_to<Functor>(read<Part>(a + i), read<Part>(b + i), read<Part>(c + i));
      }
      if constexpr (kStep > 1) {
        if (done) results[0] = keep_first(done, read<Part>(to), results[0]);
      }
      MPK_EACH (v, kParts) std::memcpy(to + v * kStep, &results[v], sizeof(Part));
    }
  };
  const int64_t width = extent.width;
  int64_t column = each_block<S>(width, map);
  if (column == width) return;
  if (column > 0) return map.template operator()<1>(width - kLanes<S>, column + kLanes<S> - width);
  for (; column + kLanesOf<Short> <= width; column += kLanesOf<Short>)
    map.template operator()<1, Short>(column);
  for (; column < width; ++column) map.template operator()<1, S>(column);
}

}  // namespace mpk::inline MPK_TARGET
