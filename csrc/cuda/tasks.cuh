// Who does what: rows are cut into pieces of bounded length, and each piece gets a group of lanes.
//
// Nothing is prepared. There is one item of work for each row, and one for each multiple of
// kPieceEdges among the edges, which looks up whether it falls within a hub.
#pragma once

#include "cuda/call.cuh"

namespace mpk::inline MPK_TARGET {

constexpr int kPieceEdges = 256;

// Loads for this many edges are issued before any is used, to hide their latency.
constexpr int kEdgesInFlight = 4;

// A thread's place in its group, which is a power of two of a warp's lanes: edges x columns x
// depth.
struct Lane {
  MPK_INLINE explicit Lane(const Work& work)
      : depth_lanes(1 << work.depth_bits),
        edge_lanes(1 << work.edge_bits),
        lanes_per_edge(depth_lanes << work.column_bits) {
    int64 rest = static_cast<int64>(blockIdx.x) * blockDim.x + threadIdx.x;
    const auto take = [&](int64 bits) {
      const int digit = rest & ((1 << bits) - 1);
      rest >>= bits;
      return digit;
    };
    depth = take(work.depth_bits);
    column = take(work.column_bits);
    edge = take(work.edge_bits);
    item = work.tiles == 1 ? rest : rest / work.tiles;
    column += (rest - item * work.tiles) << work.column_bits;
    // Spare lanes repeat the last column, since their group's shuffles wait for them.
    spare = column >= work.columns;
    writes = depth == 0 && !spare;
    if (spare) column = work.columns - 1;
  }

  // Combines values along the depth. All the lanes that work on this edge must call it.
  template <class S, class Combine>
  MPK_INLINE S fold_depth(S value, Combine combine) const {
    return fold(value, 1, depth_lanes, mask(lanes_per_edge), combine);
  }

  // Combines values across edge lanes. The whole group must call it.
  template <class S, class Combine>
  MPK_INLINE S fold_edges(S value, Combine combine) const {
    return fold(value, lanes_per_edge, group_size(), mask(group_size()), combine);
  }

  MPK_INLINE int group_size() const { return lanes_per_edge * edge_lanes; }

  // The aligned run of `count` lanes that holds this one.
  static MPK_INLINE unsigned mask(int count) {
    return ~0u >> (32 - count) << (threadIdx.x % 32 & -count);
  }

  template <class S, class Combine>
  static MPK_INLINE S fold(S value, int nearest, int end, unsigned mask, Combine combine) {
    for (int distance = nearest; distance < end; distance *= 2) {
      value = combine(value, __shfl_xor_sync(mask, value, distance));
    }
    return value;
  }

  int depth_lanes, edge_lanes, lanes_per_edge;
  int depth, edge;
  int64 item, column;
  bool spare, writes;
};

struct Plus {
  template <class S>
  MPK_INLINE S operator()(S x, S y) const {
    return x + y;
  }
};

MPK_INLINE int64 count_cuts(const Work& work) { return (work.num_edges - 1) / kPieceEdges; }

// A whole row, or a part of a hub. Cut c lies before edge (c + 1) * kPieceEdges. Of a hub's pieces,
// the first has the slot 2c of the cut that ends it, and each other the slot 2c + 1 of the cut that
// starts it.
struct Piece {
  int64 row = -1;  // none: this item has nothing to do
  int64 begin = 0, end = 0;
  int64 slot = -1, first_slot = -1, last_slot = -1;  // of this piece, and of its hub's

  MPK_INLINE bool whole() const { return slot < 0; }
  MPK_INLINE int cuts() const { return (last_slot - first_slot + 1) / 2; }  // of its hub

  // Cuts come first, so that the longest pieces start early.
  static MPK_INLINE Piece of_item(const Work& work, int64 item) {
    const int64 cuts = count_cuts(work);
    if (item < cuts) return after_cut(work, item);
    return item - cuts < work.num_rows ? first_of_row(work, item - cuts) : Piece{};
  }

  static MPK_INLINE Piece first_of_row(const Work& work, int64 row) {
    const int64 begin = work.offsets[row], end = work.offsets[row + 1];
    if (end - begin <= kPieceEdges) return {row, begin, end};
    const int64 first_cut = begin / kPieceEdges, last_cut = (end - 1) / kPieceEdges - 1;
    const int64 slot = 2 * first_cut;
    return {row, begin, (first_cut + 1) * kPieceEdges, slot, slot, 2 * last_cut + 1};
  }

  static MPK_INLINE Piece after_cut(const Work& work, int64 cut) {
    const int64 position = (cut + 1) * kPieceEdges;
    int64 row = 0, after = work.num_rows;
    while (after - row > 1) {
      const int64 middle = (row + after) / 2;
      (work.offsets[middle] <= position ? row : after) = middle;
    }
    Piece piece = first_of_row(work, row);
    if (piece.whole() || piece.begin == position) return {};
    const int64 row_end = work.offsets[row + 1];
    piece.begin = position;
    piece.end = position + kPieceEdges < row_end ? position + kPieceEdges : row_end;
    piece.slot = 2 * cut + 1;
    return piece;
  }
};

// The second pass gives a warp to each cut. Those of a hub's cuts share out its columns, and call
// merge(hub, column).
template <class Merge>
MPK_INLINE void for_each_hub_column(const Work& work, int64 width, Merge merge) {
  const int64 cut = (static_cast<int64>(blockIdx.x) * blockDim.x + threadIdx.x) / 32;
  if (cut >= count_cuts(work)) return;
  const Piece hub = Piece::after_cut(work, cut);
  if (hub.whole()) return;
  const int64 first = (cut - hub.first_slot / 2) * 32 + threadIdx.x % 32;
  for (int64 column = first; column < width; column += hub.cuts() * 32) merge(hub, column);
}

// Visits the slots of a hub's pieces in the order of their edges.
template <class Visit>
MPK_INLINE void for_each_slot(const Piece& hub, Visit visit) {
  visit(hub.first_slot);
  // Only a counted loop unrolls without branches, so that the loads of several slots overlap.
  MPK_UNROLL_BY(8)
  for (int i = 0, cuts = hub.cuts(); i < cuts; ++i) visit(hub.first_slot + 1 + 2 * i);
}

}  // namespace mpk::inline MPK_TARGET
