// The loops of the interpreter of edge programs: one for each operation, found by its name.

#include "core/elementwise.h"
#include "cpu/kernels/tile_arithmetic.h"
#include "cpu/kernels/tile_rows.h"

namespace mpk::inline MPK_TARGET {
namespace {

template <class S, class Functor>
void map(const Instruction& step, const EdgeTile& tile) {
  using V = Register<S>;
  constexpr int kVectors = 4, kStep = kVectors * kLanes<S>;
  const S *a = buffer<S>(tile, step.args[0]), *b = buffer<S>(tile, step.args[1]),
          *c = buffer<S>(tile, step.args[2]);
  const int64_t a_step = kStep * !step.args[0].repeats, b_step = kStep * !step.args[1].repeats,
                c_step = kStep * !step.args[2].repeats;
  S* out = buffer<S>(tile, step.out);
  for (S* end = out + tile.count * step.width; out < end; out += kStep) {
    V results[kVectors];
    MPK_EACH (v, kVectors) {
      const int i = v * kLanes<S>;
      results[v] = apply_to<Functor>(load(a + i), load(b + i), load(c + i));
    }
    MPK_EACH (v, kVectors) store(out + v * kLanes<S>, results[v]);
    a += a_step, b += b_step, c += c_step;
  }
}

template <class S>
void fill_constant(const Instruction& step, const EdgeTile& tile) {
  S* out = buffer<S>(tile, step.out);
  for (unsigned i = 0; i < kBufferSlack / sizeof(S); ++i) out[i] = tile.constants[step.number];
}

// Notes each number's edge in its place first, so that the costly loop is flat.
template <class S>
void draw_uniform(const Instruction& step, const EdgeTile& tile) {
  using V = Register<S>;
  using Bits = With<V, unsigned>;
  const auto seed = read<unsigned long long>(tile.operands[step.number].rows.data);
  const unsigned width = step.width, advance = kLanes<S> % width;
  S *out = buffer<S>(tile, step.out), *end = out;
  for (int k = tile.first; k < tile.first + tile.count; ++k, end += width) {
    const V edge = reinterpret<S>(splat<IntegersLike<V>>(tile.edge_ids[k]));
    for (unsigned i = 0; i < width; i += kLanes<S>) store(end + i, edge);
  }
  for (Bits column = convert<unsigned>(lane_numbers<V>()) % width; out < end; out += kLanes<S>) {
    store(out, uniform<S>(seed, convert<unsigned>(read<IntegersLike<V>>(out)), column));
    column += advance;
    column = column >= width ? column - width : column;
  }
}

struct NamedLoop {
  const char* name;
  Loop loop;
};

// These also have a loop that takes rows, which is called by their name after "rows_".
using Arithmetic = List<Add, Sub, Mul, Div, SigmoidBackward, ReluBackward, AddAdd, AddSub, AddMul,
                        SubAdd, SubSub, SubMul, MulAdd, MulSub, MulMul>;

template <class T, class... Functor, class... Cheap>
Loop find_loop(const char* name, List<Functor...>, List<Cheap...>) {
  using S = Wide<T>;
  static constexpr NamedLoop kLoops[] = {{"operand", load_rows<T>},
                                         {"is_argmax", load_is_argmax<S>},
                                         {"constant", fill_constant<S>},
                                         {"uniform", draw_uniform<S>},
                                         {"take", rearrange<S, false>},
                                         {"repeat", rearrange<S, true>},
                                         {"sum_runs", sum_runs<S>},
                                         {"sum_columns", sum_columns<S>},
                                         {"sum_row", sum_whole_rows<S, false>},
                                         {"sum_row_product", sum_whole_rows<S, true>},
                                         {"store", store_rows<T>},
                                         {"sum", reduce_rows<T, Sum>},
                                         {"sum_product", reduce_rows<S, Sum, true>},
                                         {"mean", reduce_rows<T, Sum>},
                                         {"max", reduce_rows<T, Max>},
                                         {"min", reduce_rows<T, Min>},
                                         {"shared", sum_task<S, false>},
                                         {"shared_product", sum_task<S, true>},
                                         {Functor::kName, map<S, Functor>}...,
                                         {Cheap::kName, map<S, Cheap>}...};
  static constexpr NamedLoop kRowLoops[] = {{Cheap::kName, map_rows<S, Cheap>}...};
  const auto find = [](const auto& loops, const char* wanted) -> Loop {
    for (const NamedLoop& each : loops) {
      if (__builtin_strcmp(wanted, each.name) == 0) return each.loop;
    }
    return nullptr;
  };
  return __builtin_strncmp(name, "rows_", 5) == 0 ? find(kRowLoops, name + 5) : find(kLoops, name);
}

}  // namespace

Loop pick_loop(const char* name, DType dtype) {
  return with_type(dtype, [&]<class T>() -> Loop {
    if constexpr (Floating<Wide<T>>) return find_loop<T>(name, Functors{}, Arithmetic{});
    return nullptr;
  });
}

}  // namespace mpk::inline MPK_TARGET
