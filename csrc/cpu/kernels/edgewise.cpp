// Stores each edge's message.
#include "cpu/kernels/pick.h"
#include "cpu/kernels/scalars.h"

namespace mpk::inline MPK_TARGET {
namespace {

template <class Message>
[[gnu::flatten]] void edgewise(const Contraction& call, const Tile& tile, const Task& task) {
  using T = typename Message::Stored;

  Sender<Message> sender(call, tile, task);
  Cursor<T> out(call.out, call.order, task);
  if constexpr (Message::kOneOutput) out = out.with_unit_stride();
  const bool streams = should_stream<T>(call.out), scatters = call.out.index && !streams;

  for_each_row(call.order, task, [&](Row row, int64_t begin, int64_t end) {
    sender.send(row, begin, end, [&](int64_t edge, const auto& message, bool) {
      if (scatters) out.template prefetch_line<true>(edge);
      store_tile(sender, out.at(0, edge), streams, [&](int j) { return message[j]; });
    });
  });
  if (streams) finish_streaming();
}

// Dense operands need no tile, since nothing stays in registers from one edge to the next.
template <class T, class Op>
[[gnu::flatten]] void edgewise_dense(const Contraction& call, const Tile&, const Task& task) {
  constexpr bool kCopies = std::is_same_v<Op, Copy>;
  using Raw = ScalarOf<Packed<T>>;
  const Cursor<T> a(call.a, call.order, task), b(call.b, call.order, task);
  const Cursor<Raw> out(call.out, call.order, task);
  const int64_t width = call.width, last = width - kLanes<T>;
  // Rows that follow each other may share a line.
  const bool streams = should_stream<T>(call.out, call.out.index ? kCacheLine : sizeof(Packed<T>));

  for_each_row(call.order, task, [&](int64_t row, int64_t begin, int64_t end) {
    for (int64_t edge = begin; edge < end; ++edge) {
      if (a.far()) a.template prefetch<Fetch::far>(edge, 0, width);
      if (b.far() && !kCopies) b.template prefetch<Fetch::far>(edge, 0, width);
      const T *a_row = a.at(row, edge), *b_row = b.at(row, edge);
      const auto message = [&](int64_t i) {
        return kCopies ? read<Packed<T>>(a_row + i)
                       : pack<T>(Op::apply(load(a_row + i), load(b_row + i)));
      };
      Raw* to = out.at(0, edge);
      if (streams) {
        for (int64_t i = 0; i <= last; i += kLanes<T>) stream(to + i, message(i));
      } else {
        for (int64_t i = 0; i < last; i += kLanes<T>) store(to + i, message(i));
        store(to + last, message(last));
      }
    }
  });
  if (streams) finish_streaming();
}

template <class T, class Op>
void edgewise_scalars(const Contraction& call, const Tile&, const Task& task) {
  PerEdge<T> messages;
  send_scalars<T, Op>(call, task, messages);
  scatter_scalars(reinterpret_cast<Bits<T>*>(messages.numbers), call.out, call.order, task);
}

struct Edgewise {
  static constexpr bool kLinear = true;
  static constexpr int kMaxVectors = 8;
  static constexpr bool kHasState = false;

  template <class T, class Op>
  static constexpr TileKernel kScalars = edgewise_scalars<T, Op>;

  template <class T, class Op>
  static constexpr TileKernel kDense = edgewise_dense<T, Op>;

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
