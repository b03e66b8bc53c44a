// Vectors whose lanes are heads: lane i belongs to head i % kHeads of a group.
#pragma once

#include "cpu/attention_call.h"
#include "cpu/kernels/memory.h"

namespace mpk::inline MPK_TARGET {

// Lane i takes lane source(i) of the two vectors, laid end to end.
template <class V, class Source>
MPK_INLINE V permute(V a, V b, Source) {
  return [&]<int... i>(std::integer_sequence<int, i...>) MPK_LAMBDA {
    return __builtin_shufflevector(a, b, Source{}(i)...);
  }(std::make_integer_sequence<int, kLanesOf<V>>{});
}

// Swaps the lanes of `a` whose numbers have this bit with those of `b` that lack it.
template <int kBit, class V>
MPK_INLINE void exchange(V& a, V& b) {
  constexpr int kAll = kLanesOf<V>;
  const V low = permute(a, b, [](int i) { return i & kBit ? kAll + i - kBit : i; });
  b = permute(a, b, [](int i) { return i & kBit ? kAll + i : i + kBit; });
  a = low;
}

// N numbers from memory, again and again.
template <int N, class S>
MPK_INLINE Register<S> load_repeated(const S* from) {
  using V = Register<S>;
  if constexpr (N >= kLanes<S>) {
    return load(from);
  } else if constexpr (N == 1) {
    return splat<V>(*from);
  } else if constexpr (N * sizeof(S) == 8) {
    return V(splat<Register<int64_t>>(read<int64_t>(from)));
  } else {  // GCC would take a portable form of these through the stack.
    [[maybe_unused]] const auto part = read<Vector<float, N * sizeof(S) / 4>>(from);
#if defined(__AVX512F__)
    if constexpr (sizeof part == 32) return V(_mm512_broadcast_f32x8(part));
    if constexpr (sizeof part == 16) return V(_mm512_broadcast_f32x4(part));
#elif defined(__AVX2__)
    return V(_mm256_broadcast_ps(reinterpret_cast<const __m128*>(from)));
#endif
  }
}

template <class S, int kHeads>
struct HeadLanes {
  using V = Register<S>;
  static constexpr int kAll = kLanes<S>, kColumns = kAll / kHeads;  // of a vector

  // A number for each edge of a block and each head, in that order, fills this many vectors. In a
  // vector with room to spare, the numbers repeat.
  static constexpr int kEdges = kColumns < kBlockEdges ? kColumns : kBlockEdges;  // in a vector
  static constexpr int kVectors = kBlockEdges / kEdges;
  using Numbers = V[kVectors];

  // From a vector of columns for each head to vectors of heads, in the order of their columns.
  static MPK_INLINE void interleave(V (&vectors)[kHeads]) {
    MPK_UNROLL
    for (V& vector : vectors) {
      vector = permute(vector, vector, [](int i) { return i % kHeads * kColumns + i / kHeads; });
    }
    transpose(vectors);
  }

  static MPK_INLINE void deinterleave(V (&vectors)[kHeads]) {
    transpose(vectors);
    MPK_UNROLL
    for (V& vector : vectors) {
      vector = permute(vector, vector, [](int i) { return i % kColumns * kHeads + i / kColumns; });
    }
  }

  // Sums each edge's vector over its columns. Every edge gets the same tree of additions.
  static MPK_INLINE void sum_columns(V (&edges)[kBlockEdges], Numbers& sums) {
    const auto join = [&]<int kBit>(V a, V b) MPK_LAMBDA { return exchange<kBit>(a, b), a + b; };
    if constexpr (kEdges > 1) {
      MPK_EACH (j, 2) edges[j] = join.template operator()<kHeads>(edges[2 * j], edges[2 * j + 1]);
    }
    if constexpr (kEdges > 2) edges[0] = join.template operator()<2 * kHeads>(edges[0], edges[1]);
    MPK_EACH (j, kVectors) sums[j] = fold_lanes(edges[j], kBlockEdges * kHeads, kPlus);
  }

  // Combines the edges of one vector of numbers. Each of them receives the result.
  template <class Combine>
  static MPK_INLINE V fold_edges(V numbers, Combine combine) {
    MPK_UNROLL
    for (int distance = kHeads; distance < kEdges * kHeads; distance *= 2) {
      numbers = combine(numbers, shuffle(numbers, lane_numbers<V>() ^ distance));
    }
    return numbers;
  }

  // One edge's numbers, for each column.
  static MPK_INLINE V spread(const Numbers& numbers, int edge) {
    return shuffle(numbers[edge / kEdges], lane_numbers<V>() % kHeads + edge % kEdges * kHeads);
  }

  // Vector j of the numbers that lie at an offset in each edge's row.
  static MPK_INLINE V gather(const S* const (&rows)[kBlockEdges], int64_t offset, int j) {
    const auto of = [&](int edge) MPK_LAMBDA {
      return load_repeated<kHeads>(rows[j * kEdges + edge] + offset);
    };
    const auto pair = [&](int edge) MPK_LAMBDA {
      return permute(of(edge), of(edge + 1), [](int i) { return i & kHeads ? kAll + i : i; });
    };
    if constexpr (kEdges < 4) return kEdges == 1 ? of(0) : pair(0);
    return permute(pair(0), pair(2), [](int i) { return i & 2 * kHeads ? kAll + i : i; });
  }

  // For vector j of a block's numbers, the id of each lane's edge.
  static MPK_INLINE With<V, int> ids(const int32_t* block, int j) {
    if constexpr (kEdges == 1) return splat<With<V, int>>(block[j]);
    const auto lanes = lane_numbers<With<V, int>>();
    return shuffle(read<With<V, int>>(block + j * kEdges), lanes / kHeads % kEdges);
  }

  // Transposes each square of kHeads lanes.
  template <int kBit = kHeads / 2>
  static MPK_INLINE void transpose(V (&vectors)[kHeads]) {
    if constexpr (kBit > 0) {
      MPK_EACH (i, kHeads) {
        if (!(i & kBit)) exchange<kBit>(vectors[i], vectors[i | kBit]);
      }
      transpose<kBit / 2>(vectors);
    }
  }
};

}  // namespace mpk::inline MPK_TARGET
