// Stores each edge's message.
#include "cpu/kernels/pick.h"

namespace mpk::inline MPK_TARGET {
namespace {

template <class Message>
void edgewise(const Contraction& call, const Tile& tile, const Task& task) {
  using T = typename Message::Stored;

  const Message message(call, tile);
  const Rows<T> a(call.a), b(call.b), out(call.out);
  const int64_t last_edge = call.walk.num_edges - 1;

  for (int64_t row = task.first_row, k = task.begin; row < task.end_row; ++row) {
    const int64_t end = row + 1 < task.end_row ? call.walk.offsets[row + 1] : task.end;
    for (; k < end; ++k) {
      const int64_t ahead = ahead_of(k, last_edge);
      prefetch_edge(message, a, b, ahead);
      if (out.index) __builtin_prefetch(out.at(0, ahead) + message.start(0), 1);

      const T *a_row = a.at(row, k), *b_row = b.at(row, k);
      T* out_row = out.at(row, k);
      MPK_UNROLL
      for (int j = 0; j < Message::kVectors; ++j) {
        store_first(out_row + message.start(j), message(a_row, b_row, j), message.count(j));
      }
    }
  }
}

struct Edgewise {
  static constexpr bool kLinear = true;
  static constexpr int kMaxVectors = 8;

  template <class Message>
  static TileKernel kernel() {
    return edgewise<Message>;
  }
};

}  // namespace

KernelChoice pick_edgewise(const KernelRequest& request) {
  return with_type(request.dtype, [&]<class T>() { return pick_kernel<Edgewise, T>(request); });
}

}  // namespace mpk::inline MPK_TARGET
