// What a pass of an edge program is made of. _backends/cuda/printing.py writes the rest.
//
// Neighbouring lanes compute neighbouring columns of an edge's values, so their loads coalesce.
// A value that other lanes need, such as a sum, is first staged in shared memory.
#pragma once

#include "core/elementwise.h"
#include "cuda/aggregate.cuh"

namespace mpk::inline MPK_TARGET {

constexpr int kProgramThreads = 128;  // in a block
constexpr int kEdgesInRun = 16;       // for each edge lane, if there is no CSR
constexpr int kMostSlots = 64;        // A lane's columns. Rows with more take several tiles.
constexpr int kMostSlotsInRegisters = 8;

struct Edge {
  int64 row, position;  // in the CSR
  int id;
};

// One lane's part in visiting a chunk's edges. kLanes lanes work on each, and stage kStaged
// numbers.
template <class S, int kLanes, int kStaged>
struct Visitor {
  MPK_INLINE explicit Visitor(const Work& work) : work(work), lane(work) {
    __shared__ S buffers[kProgramThreads / kLanes][kStaged | 1];  // odd, to spread over the banks
    staged = buffers[threadIdx.x / kLanes];
    if (work.offsets) {
      // Each edge lane takes a contiguous range, so that lanes merge in edge order.
      chunk = Chunk::of_item(work, lane.item);
      const int64 per_lane = (chunk.end - chunk.begin + lane.edge_lanes - 1) >> work.edge_bits;
      begin = chunk.begin + lane.edge * per_lane;
      end = begin + per_lane < chunk.end ? begin + per_lane : chunk.end;
    } else {
      const int64 length = kEdgesInRun * lane.edge_lanes, first = lane.item * length;
      begin = first + lane.edge, step = lane.edge_lanes;
      end = first + length < work.num_edges ? first + length : work.num_edges;
    }
  }

  template <class Visit>
  MPK_INLINE void for_each_edge(Visit visit) const {
    MPK_UNROLL_BY(1)
    for (int64 k = begin; k < end; k += step) {
      visit(Edge{chunk.row, k, work.edge_id(k)});
      if constexpr (kStaged > 0) __syncwarp(Lane::mask(kLanes));
    }
  }

  static constexpr MPK_INLINE int slots(unsigned width) {
    return width < kMostSlots * kLanes ? (width + kLanes - 1) / kLanes : kMostSlots;
  }

  // Calls visit(slot, column) for this lane's slots, whose columns may lie past the row's end.
  template <unsigned kWidth, class Visit>
  MPK_INLINE void for_each_slot(Visit visit) const {
    const unsigned first = lane.column / kLanes * (kMostSlots * kLanes) + threadIdx.x % kLanes;
    if constexpr (slots(kWidth) <= kMostSlotsInRegisters) {
      MPK_UNROLL
      for (int slot = 0; slot < slots(kWidth); ++slot) visit(slot, first + slot * kLanes);
    } else {
      MPK_UNROLL_BY(2)
      for (int slot = 0; slot < slots(kWidth); ++slot) visit(slot, first + slot * kLanes);
    }
  }

  template <unsigned kWidth, class Visit>
  MPK_INLINE void for_each_column(Visit visit) const {
    for_each_slot<kWidth>([&](int slot, unsigned column) {
      if (column < kWidth) visit(slot, column);
    });
  }

  // The sum of term(depth) for depth = first, first + kStep, ... A lone term keeps its sign of
  // zero.
  template <unsigned kDepth, int kStep = 1, class Term>
  static MPK_INLINE S sum(Term term, unsigned first = 0) {
    S total = kDepth == 1 ? -0.0 : 0.0;
    MPK_UNROLL_BY(4)
    for (unsigned depth = first; depth < kDepth; depth += kStep) total += term(depth);
    return total;
  }

  // Leaves each column's sum of term(column, depth) in `staged`, from `offset` on.
  template <unsigned kWidth, unsigned kDepth, int kDepthLanes, class Term>
  MPK_INLINE void stage(int offset, Term term) const {
    const unsigned own = threadIdx.x % kLanes, first = own % kDepthLanes;
    MPK_UNROLL_BY(1)
    for (unsigned column = own / kDepthLanes; column < kWidth; column += kLanes / kDepthLanes) {
      const S part = sum<kDepth, kDepthLanes>([&](unsigned d) { return term(column, d); }, first);
      const S total = Lane::fold(part, 1, kDepthLanes, Lane::mask(kDepthLanes), Plus{});
      if (first == 0) staged[offset + column] = total;
    }
    __syncwarp(Lane::mask(kLanes));
  }

  const Work& work;
  Lane lane;
  Chunk chunk;
  int64 begin, end;
  int step = 1;
  S* staged;
};

// The three kinds of output. Each takes a lane's values edge by edge, and is finished at the end.

template <class Visitor, class T, unsigned kWidth>
struct Stored {
  MPK_INLINE Stored(const Visitor&, const ProgramOutput& out) : rows(static_cast<T*>(out.data)) {}

  MPK_INLINE void take(const Edge& edge, int, unsigned column, Wide<T> value) {
    rows[static_cast<int64>(edge.id) * kWidth + column] = to_memory<T>(value);
  }

  MPK_INLINE void finish() {}

  T* rows;
};

// A hub's chunks go to scratch, as those of `aggregate` do, and `merge_chunks` finishes them.
template <class Visitor, class T, unsigned kWidth, template <class> class Reduce>
struct Reduced {
  using State = Reduce<Wide<T>>;

  MPK_INLINE Reduced(const Visitor& visitor, const ProgramOutput& out)
      : visitor(visitor), out(out) {
    const bool is_empty = visitor.chunk.begin == visitor.chunk.end;
    visitor.template for_each_slot<kWidth>([&](int slot, unsigned) {
      states[slot] = is_empty ? State::empty() : State::start(visitor.begin);
    });
  }

  MPK_INLINE void take(const Edge& edge, int slot, unsigned, Wide<T> value) {
    states[slot].take(value, edge.position);
  }

  MPK_INLINE void finish() {
    const Chunk& chunk = visitor.chunk;
    if (chunk.row < 0) return;
    const int64 degree = chunk.end - chunk.begin;
    for_each_result([&](unsigned column, const State& state) {
      if (chunk.whole()) {
        const int64 i = chunk.row * kWidth + column;
        static_cast<T*>(out.data)[i] = to_memory<T>(result_of(state, degree));
        if constexpr (State::kHasArgmax) {
          out.argmax[i] = degree ? visitor.work.edge_id(state.argmax) : -1;
        }
      } else {
        const int64 i = chunk.slot * kWidth + column;
        static_cast<Wide<T>*>(out.chunk_values)[i] = state.value;
        if constexpr (State::kHasArgmax) out.chunk_argmax[i] = state.argmax;
      }
    });
  }

  // Merges the edge lanes. The first of them calls write(column, state).
  template <class Write>
  MPK_INLINE void for_each_result(Write write) {
    visitor.template for_each_slot<kWidth>([&](int slot, unsigned column) {
      merge_edge_lanes(visitor.lane, states[slot]);
      if (visitor.lane.edge == 0 && column < kWidth) write(column, states[slot]);
    });
  }

  const Visitor& visitor;
  const ProgramOutput& out;
  State states[Visitor::slots(kWidth)];
};

// A sum over all edges. Each work item writes a row, even if it has no edge, and torch sums those.
template <class Visitor, class S, unsigned kWidth>
struct Shared : Reduced<Visitor, S, kWidth, Sum> {
  using Reduced<Visitor, S, kWidth, Sum>::Reduced;

  MPK_INLINE void finish() {
    S* row = static_cast<S*>(this->out.data) + this->visitor.lane.item * kWidth;
    this->for_each_result([&](unsigned column, Sum<S> state) { row[column] = state.value; });
  }
};

}  // namespace mpk::inline MPK_TARGET
