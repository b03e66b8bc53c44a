// Transposes one node's row of a tensor, of shape [heads, width], to vectors of heads and back.
#pragma once

#include "cpu/kernels/head_lanes.h"

namespace mpk::inline MPK_TARGET {

// A tile is a vector of columns for each of a group's heads.
template <class T, int kHeads>
struct HeadRow {
  using S = Wide<T>;
  using V = Register<T>;
  using Tile = V[kHeads];
  using Lanes = HeadLanes<S, kHeads>;
  static constexpr int kAll = kLanes<T>;

  // Calls visit(column, how many columns the tile has) for a group's tiles. A short one goes first.
  template <class Visit>
  MPK_INLINE void for_each_tile(int64_t head, Visit visit) const {
    const int64_t whole = head + kHeads <= heads ? width & -kAll : 0;
    for (int64_t column = (width - 1) & -kAll; column >= whole; column -= kAll) {
      visit(column, int(width - column < kAll ? width - column : kAll));
    }
    for (int64_t column = 0; column < whole; column += kAll) visit(column, Whole{});
  }

  // Beyond the heads and the width there are zeros.
  MPK_INLINE void read(int64_t head, int64_t column, auto count, Tile& tile) const {
    const T* from = row + head * width + column;
    MPK_EACH (i, kHeads) {
      const int64_t room = row + heads * width - from;
      tile[i] = kIsWhole<decltype(count)> || room >= kAll ? keep_first(count, load(from))
                : room > 0                                ? load_first(from, count)
                                                          : V{};
      from += width;
    }
  }

  // A short tile writes into the next head, which is written later. Masks would be slower.
  MPK_INLINE void write(int64_t head, int64_t column, auto count, const Tile& tile) const {
    T* to = row + head * width + column;
    MPK_EACH (i, kHeads) {
      const int64_t room = row + heads * width - to;
      if (kIsWhole<decltype(count)> || room >= kAll) {
        store(to, tile[i]);
      } else if (room > 0) {
        store_first(to, tile[i], count);
      }
      to += width;
    }
  }

  MPK_INLINE void pack(int64_t head, S* packed, S scale = 1) const {
    for_each_tile(head, [&](int64_t column, auto count) MPK_LAMBDA {
      Tile tile;
      read(head, column, count, tile);
      Lanes::interleave(tile);
      MPK_EACH (i, kHeads) {
        if (i * Lanes::kColumns < count)
          store(packed + column * kHeads + i * kAll, tile[i] * scale);
      }
    });
  }

  // Leaves zeros behind.
  MPK_INLINE void unpack(int64_t head, S* sums) const {
    for_each_tile(head, [&](int64_t column, auto count) MPK_LAMBDA {
      Tile tile = {};
      MPK_EACH (i, kHeads) {
        S* const sum = sums + column * kHeads + i * kAll;
        if (i * Lanes::kColumns < count) tile[i] = load(sum), store(sum, V{});
      }
      Lanes::deinterleave(tile);
      write(head, column, count, tile);
    });
  }

  // For each head of a group, the dot product with a packed row. It rounds as a block's scores do,
  // so an edge that has all the weight gives its score a gradient of exactly 0.
  MPK_INLINE V dot(int64_t head, const S* packed) const {
    V sum = {};
    for (int64_t column = 0; column < width; column += kAll, packed += kHeads * kAll) {
      const int count = width - column < kAll ? width - column : kAll;
      Tile tile;
      read(head, column, count, tile);
      Lanes::interleave(tile);
      MPK_EACH (i, kHeads) {
        if (i * Lanes::kColumns < count) sum = strict_fma(load(packed + i * kAll), tile[i], sum);
      }
    }
    V edges[kBlockEdges] = {sum, sum, sum, sum};
    typename Lanes::Numbers sums;
    Lanes::sum_columns(edges, sums);
    return sums[0];
  }

  using Whole = std::integral_constant<int, kAll>;
  template <class Count>
  static constexpr bool kIsWhole = std::is_same_v<Count, Whole>;

  T* row;
  int64_t heads, width;
};

// Groups lie `pitch` apart in the packed row.
template <class T, int kHeads>
[[gnu::noinline]] void pack_row(T* row, int64_t heads, int64_t width, Wide<T>* packed,
                                int64_t pitch, Wide<T> scale = 1) {
  for (int64_t head = 0; head < heads; head += kHeads, packed += pitch) {
    HeadRow<T, kHeads>{row, heads, width}.pack(head, packed, scale);
  }
}

template <class T, int kHeads>
[[gnu::noinline]] void unpack_row(T* row, int64_t heads, int64_t width, Wide<T>* sums) {
  const int64_t pitch = (width * kHeads + kLanes<T> - 1) & -kLanes<T>;
  for (int64_t head = 0; head < heads; head += kHeads, sums += pitch) {
    HeadRow<T, kHeads>{row, heads, width}.unpack(head, sums);
  }
}

}  // namespace mpk::inline MPK_TARGET
