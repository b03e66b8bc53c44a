// Computes one lane's part of each edge's message. The edgewise kernel (SDDMM) stores it and the
// aggregate kernel (SpMM) reduces it, so every message function fuses with every reducer.
#pragma once

#include "core/operators.h"
#include "cuda/chunks.cuh"
#include "cuda/memory.cuh"

namespace mpk::inline MPK_TARGET {

// How an operand is read along the innermost dimension, which a pack spans. A `held` one is dense,
// belongs to the CSR row's own node and stays in registers. A `scalar` one has one number a row.
enum class Access { dense, held, broadcast, scalar, absent };

// Whether a message sums over some dimensions, as `dot` does, and if so over the innermost too.
enum class Summing { none, across_packs, within_packs };

template <Access kAccess, int N, class T>
MPK_INLINE Pack<Wide<T>, N> read(const T* row, unsigned offset) {
  if constexpr (kAccess == Access::dense || kAccess == Access::held) {
    return load<N>(row + offset);
  } else {
    Pack<Wide<T>, N> values = {};
    if constexpr (kAccess != Access::absent) {
      const Wide<T> value = from_memory(row[kAccess == Access::scalar ? 0 : offset]);
      MPK_UNROLL
      for (int j = 0; j < N; ++j) values[j] = value;
    }
    return values;
  }
}

// The positions of the edges that one lane takes.
struct EdgeRange {
  unsigned first, step;
  int count;

  MPK_INLINE unsigned operator[](int i) const { return first + i * step; }
};

// A lane loads kPacks packs of kPack elements for each edge. They lie along the depth if the
// message has a sum, and otherwise along the columns. kLanes lanes share a sum, and with kLoops
// they load several times. Unless kArgmax is absent, a term is zero where its edge is not the
// argmax.
template <class T, class Op, Access kA, Access kB, Access kArgmax, Summing kSumming, int kPack,
          int kPacks, int kLanes, bool kLoops>
struct Message {
  using Stored = T;
  static constexpr bool kSums = kSumming != Summing::none;
  static constexpr int kDepthLanes = kLanes;
  // A lane's values are kRuns runs of kRun neighbouring results.
  static constexpr int kRun = kSumming == Summing::within_packs ? 1 : kPack;
  static constexpr int kRuns = kSums ? 1 : kPacks, kValues = kRuns * kRun;
  using Values = Wide<T>[kValues];

  // Calls receive(done, values) with this lane's values of kEdgesInFlight edges, from range[done]
  // on. Those past the range's end mean nothing. Sums are partial until summed over their lanes.
  template <class Receive>
  static MPK_INLINE void for_each_batch(const Call& call, const Lane& lane, int64 row,
                                        EdgeRange range, Receive receive) {
    const Packs usual(call, lane, lane.depth);
    Operand own[kPacks];
    MPK_UNROLL
    for (int p = 0; p < kPacks; ++p) {
      if constexpr (kA == Access::held) own[p] = read<kA, kPack>(call.a.own<T>(row), usual.at[p].a);
      if constexpr (kB == Access::held) own[p] = read<kB, kPack>(call.b.own<T>(row), usual.at[p].b);
    }
    // A warp that shuffles stays together, so that its mask is a constant.
    const int end = kLanes > 1 ? lane.most_in_warp(range.count) : range.count;
    MPK_UNROLL_BY(1)
    for (int done = 0; done < end; done += kEdgesInFlight) {
      Edge edges[kEdgesInFlight];
      Values values[kEdgesInFlight] = {};
      MPK_UNROLL
      for (int i = 0; i < kEdgesInFlight; ++i) {
        // Past the end, reading edge 0 costs less than a branch between loads.
        edges[i] = find(call, row, done + i < range.count ? range[done + i] : 0);
      }
      const auto add_terms = [&](const Packs& packs) {
        Terms terms[kEdgesInFlight][kPacks];
        MPK_UNROLL
        for (int i = 0; i < kEdgesInFlight; ++i) gather(terms[i], edges[i], packs, own);
        MPK_UNROLL
        for (int i = 0; i < kEdgesInFlight; ++i) add(values[i], terms[i], edges[i], packs);
      };
      if constexpr (kLoops) {
        MPK_UNROLL_BY(1)
        for (unsigned depth = lane.depth; depth < call.layout.depth; depth += kLanes * kPacks) {
          add_terms(Packs(call, lane, depth));
        }
      } else {
        add_terms(usual);
      }
      receive(done, values);
    }
  }

  // Calls write(its place in the output's row, its place in the values) for each of a lane's runs.
  template <class Write>
  static MPK_INLINE void for_each_run(const Call& call, const Lane& lane, Write write) {
    MPK_UNROLL
    for (int p = 0; p < kRuns; ++p) {
      const unsigned first = column(call, lane, p) * kRun;
      if (p == 0 || first < call.layout.width) write(first, p * kRun);
    }
  }

 private:
  using Operand = Pack<Wide<T>, kPack>;

  // Neighbouring lanes have neighbouring packs, so each load of a warp coalesces.
  static MPK_INLINE unsigned column(const Call& call, const Lane& lane, int p) {
    return lane.column + p * call.columns;
  }

  // Where a lane's packs lie in a row. One that is past the end reads a valid place instead.
  struct Packs {
    MPK_INLINE Packs(const Call& call, const Lane& lane, unsigned depth) {
      const Layout& layout = call.layout;
      MPK_UNROLL
      for (int p = 0; p < kPacks; ++p) {
        const unsigned i = kSums ? depth + p * kLanes : column(call, lane, p);
        counts[p] = kSums ? i < layout.depth : i * kPack < layout.width;
        at[p] = kSums ? layout.summed.locate(counts[p] ? i : 0, layout.kept.locate(lane.column))
                      : layout.kept.locate(counts[p] ? i : 0);
      }
    }

    Offsets at[kPacks];
    bool counts[kPacks];
  };

  struct Edge {
    const T *a, *b;
    const int* argmax;
    int id;
  };

  static MPK_INLINE Edge find(const Call& call, int64 row, unsigned k) {
    constexpr bool kMasked = kArgmax != Access::absent;
    return {call.a.at<T>(row, k), call.b.at<T>(row, k),
            kMasked ? call.argmax.at<int>(row, k) : nullptr, kMasked ? call.edge_id(k) : 0};
  }

  struct Terms {
    Operand a, b;
    Pack<int, kPack> argmax;
  };

  // Only issues loads, so that those of all the edges are under way before the first is used.
  static MPK_INLINE void gather(Terms* terms, const Edge& edge, const Packs& packs,
                                const Operand* own) {
    MPK_UNROLL
    for (int p = 0; p < kPacks; ++p) {
      const Offsets at = packs.at[p];
      terms[p] = {kA == Access::held ? own[p] : read<kA, kPack>(edge.a, at.a),
                  kB == Access::held ? own[p] : read<kB, kPack>(edge.b, at.b),
                  read<kArgmax, kPack>(edge.argmax, at.argmax)};
    }
  }

  static MPK_INLINE void add(Values& values, const Terms* terms, const Edge& edge,
                             const Packs& packs) {
    MPK_UNROLL
    for (int p = 0; p < kPacks; ++p) {
      MPK_UNROLL
      for (int j = 0; j < kPack; ++j) {
        const bool is_lost = kArgmax != Access::absent && terms[p].argmax[j] != edge.id;
        const Wide<T> term = is_lost ? 0 : Op::apply(terms[p].a[j], terms[p].b[j]);
        if constexpr (!kSums) {
          values[p * kPack + j] = term;
        } else if (packs.counts[p]) {
          values[j % kRun] += term;
        }
      }
    }
  }
};

}  // namespace mpk::inline MPK_TARGET
