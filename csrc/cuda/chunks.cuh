// Load balancing: rows are split into chunks of bounded length, each for one group of lanes.
//
// A hub is a row of more than kChunkEdges edges, and a cut is an edge position that is a multiple
// of kChunkEdges. Hubs are split at the cuts. No schedule is prepared: there is one work item for
// each row and one for each cut, which finds by binary search whether it lies inside a hub.
#pragma once

#include "cuda/lanes.cuh"

namespace mpk::inline MPK_TARGET {

constexpr int kChunkEdges = 256;

// A whole row, or a part of a hub. Cut c lies before edge (c + 1) * kChunkEdges. A hub's chunks
// write partial results to scratch slots: the first to slot 2c of the cut that ends it, and each
// later one to slot 2c + 1 of the cut that starts it.
struct Chunk {
  int64 row = -1;  // negative if this work item has nothing to do
  int64 begin = 0, end = 0;
  int64 slot = -1, first_slot = -1, last_slot = -1;  // this chunk's, and its hub's range

  MPK_INLINE int64 row_to_read() const { return row < 0 ? 0 : row; }
  MPK_INLINE bool whole() const { return slot < 0; }
  MPK_INLINE int cuts() const { return (last_slot - first_slot + 1) / 2; }  // of its hub

  // Cuts come first, so that the longest chunks start early.
  static MPK_INLINE Chunk of_item(const Work& work, int64 item) {
    const int64 cuts = work.num_cuts;
    if (item < cuts) return after_cut(work, item);
    return item - cuts < work.num_rows ? first_of_row(work, item - cuts) : Chunk{};
  }

  static MPK_INLINE Chunk first_of_row(const Work& work, int64 row) {
    const int64 begin = work.offsets[row], end = work.offsets[row + 1];
    if (end - begin <= kChunkEdges) return {row, begin, end};
    const int64 first_cut = begin / kChunkEdges, last_cut = (end - 1) / kChunkEdges - 1;
    const int64 slot = 2 * first_cut;
    return {row, begin, (first_cut + 1) * kChunkEdges, slot, slot, 2 * last_cut + 1};
  }

  static MPK_INLINE Chunk after_cut(const Work& work, int64 cut) {
    const int64 position = (cut + 1) * kChunkEdges;
    int64 row = 0, after = work.num_rows;
    while (after - row > 1) {
      const int64 middle = (row + after) / 2;
      (work.offsets[middle] <= position ? row : after) = middle;
    }
    Chunk chunk = first_of_row(work, row);
    if (chunk.whole() || chunk.begin == position) return {};
    const int64 row_end = work.offsets[row + 1];
    chunk.begin = position;
    chunk.end = position + kChunkEdges < row_end ? position + kChunkEdges : row_end;
    chunk.slot = 2 * cut + 1;
    return chunk;
  }
};

// A merge kernel has a warp for each cut. The warps of one hub divide its columns among them, and
// call merge(hub, column).
template <class Merge>
MPK_INLINE void for_each_hub_column(const Work& work, int64 width, Merge merge) {
  const int64 cut = (static_cast<int64>(blockIdx.x) * blockDim.x + threadIdx.x) / 32;
  if (cut >= work.num_cuts) return;
  const Chunk hub = Chunk::after_cut(work, cut);
  if (hub.whole()) return;
  const int64 first = (cut - hub.first_slot / 2) * 32 + threadIdx.x % 32;
  for (int64 column = first; column < width; column += hub.cuts() * 32) merge(hub, column);
}

// Visits the slots of a hub's chunks in the order of their edges.
template <class Visit>
MPK_INLINE void for_each_slot(const Chunk& hub, Visit visit) {
  visit(hub.first_slot);
  // Only a counted loop unrolls without branches, so that the loads of several slots overlap.
  MPK_UNROLL_BY(8)
  for (int i = 0, cuts = hub.cuts(); i < cuts; ++i) visit(hub.first_slot + 1 + 2 * i);
}

}  // namespace mpk::inline MPK_TARGET
