// Stores each edge's message.
#include "cpu/kernels/pick.h"
#include "cpu/kernels/scalars.h"

namespace mpk::inline MPK_TARGET {
namespace {

template <class Message>
[[gnu::flatten]] void edgewise(const Contraction& call, const Tile& tile, const Task& task) {
  using T = typename Message::Stored;

  Sender<Message> sender(call, tile, task);
  const Cursor<T> out(call.out, call.walk, task);
  const bool streams = should_stream<T>(call.out), scatters = call.out.index && !streams;

  for_each_row(call.walk, task, [&](int64_t row, int64_t begin, int64_t end) {
    sender.send(row, begin, end, [&](int64_t edge, const auto& message) {
      if (scatters) out.claim(edge);
      store_tile(sender, out.at(0, edge), streams, [&](int j) { return message[j]; });
    });
  });
  if (streams) finish_streaming();
}

template <class T, class Op>
[[gnu::flatten]] void edgewise_scalars(const Contraction& call, const Tile&, const Task& task) {
  const ScalarSender<T, Op> sender(call, task);
  const Cursor<T> out(call.out, call.walk, task);

  for_each_row(call.walk, task, [&](int64_t row, int64_t edge, int64_t end) {
    for (; edge + kEdgeLanes <= end; edge += kEdgeLanes) {
      const auto messages = sender.several(row, edge, 1);
      MPK_UNROLL
      for (int i = 0; i < kEdgeLanes; ++i) *out.at(0, edge + i) = narrow<T>(messages[i]);
    }
    for (; edge < end; ++edge) *out.at(0, edge) = narrow<T>(sender.one(row, edge));
  });
}

struct Edgewise {
  static constexpr bool kLinear = true;
  static constexpr int kMaxVectors = 8;

  template <class T, class Op>
  static constexpr TileKernel kScalars = edgewise_scalars<T, Op>;

  template <class Message>
  static TileKernel kernel(const KernelRequest&) {
    return edgewise<Message>;
  }
};

}  // namespace

KernelChoice pick_edgewise(const KernelRequest& request) {
  return with_type(request.dtype, [&]<class T>() { return pick_kernel<Edgewise, T>(request); });
}

}  // namespace mpk::inline MPK_TARGET
