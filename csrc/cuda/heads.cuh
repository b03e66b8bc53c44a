// What the three passes of attention have in common: a few lanes hold one head of a row, gather
// that head from the other end of each edge, and score it.
#pragma once

#include "core/softmax.h"
#include "cuda/dropout.cuh"
#include "cuda/fragments.cuh"

namespace mpk::inline MPK_TARGET {

#ifdef __CUDA_ARCH__
// Two instructions instead of fifteen. The error is larger only for weights too small to matter.
template <>
MPK_INLINE float exp_nonpositive(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * static_cast<float>(1 / kLn2)));
  return result;
}
#endif

// Every pass must compute a score bit for bit alike, or with a large bias it could exceed the saved
// row max. The compiler may fuse plain operators differently in each kernel, but not intrinsics.
MPK_INLINE float strict_add(float x, float y) { return __fadd_rn(x, y); }
MPK_INLINE double strict_add(double x, double y) { return __dadd_rn(x, y); }
MPK_INLINE float strict_fma(float x, float y, float z) { return __fmaf_rn(x, y, z); }
MPK_INLINE double strict_fma(double x, double y, double z) { return __fma_rn(x, y, z); }

struct NodeField {
  void* data;
  alignas(8) unsigned row_bytes;  // 32 bits, so that a row's address takes one instruction

  template <class T>
  MPK_INLINE T* at(unsigned node, int64 column) const {
    char* first = reinterpret_cast<char*>(static_cast<T*>(data) + column);
    return reinterpret_cast<T*>(first + 1ull * node * row_bytes);
  }
};

struct EdgeField {
  const void* data;  // null if absent
  int64 stride, head_stride;

  template <class T>
  MPK_INLINE Wide<T> at(int edge, int head) const {
    return from_memory(static_cast<const T*>(data)[edge * stride + head * head_stride]);
  }
};

// Here a column of `Work` is one slice of one head. "Own" fields belong to the CSR row's node, and
// "other" fields to its neighbours.
struct AttentionCall : Work {
  const int* neighbours;
  int64 heads, key_width, value_width;
  // Queries count as keys here: the scores treat both alike.
  NodeField own_keys, other_keys, other_values, out;
  EdgeField bias, weight;
  void* vector;
  void* state;  // [destinations, 2, heads]: the row max, and 1 / the sum of exponentials
  void *chunk_keys, *chunk_values, *chunk_states;  // partial results: see `Chunk`
  DropoutParams dropout;
  double scale, slope;

  template <class S>
  MPK_INLINE S& saved(int64 row, int which, int head) const {
    return static_cast<S*>(state)[(2 * row + which) * heads + head];
  }
};

// One lane's view of one head of one chunk.
// With kTied the other end's keys are its values too, as in GATv2's layer, and are loaded once.
template <class ScoreType, class KeyFragment, class ValueFragment, bool kTied>
struct Head {
  using Score = ScoreType;
  using Key = KeyFragment;
  using Value = ValueFragment;
  using T = typename Key::Stored;
  using S = Wide<T>;

  static constexpr int kLanes = Key::kLanes > Value::kLanes ? Key::kLanes : Value::kLanes;
  static constexpr int kSlices = Key::kSlices > Value::kSlices ? Key::kSlices : Value::kSlices;
  // Each iteration loads enough edges to keep about 128 bytes in flight for each lane.
  static constexpr int kEdgeBytes = (Key::kSize + Value::kSize) * sizeof(T);
  static constexpr int kEdges = kEdgesInFlight >> ((kEdgeBytes > 32) + (kEdgeBytes > 64));

  struct Edge {
    bool valid;  // false for padding past the chunk's end, which must not affect any result
    unsigned position;
    int node;
    Key key;
    Value value;
    S score, dropout, weight;
  };

  MPK_INLINE explicit Head(const AttentionCall& call)
      : call(call),
        lane(call),
        chunk(Chunk::of_item(call, lane.item)),
        row(chunk.row_to_read()),
        index(static_cast<unsigned>(lane.column) / kSlices),
        slice(static_cast<unsigned>(lane.column) % kSlices),
        is_leader(chunk.row >= 0 && lane.writes && slice == 0),
        key(read<Key>(call.own_keys, row)),
        vector(Score::kHasVector ? read<Key>({call.vector, 0}, 0) : Key{}),
        slope(call.slope),
        dropout(call.dropout.mask()) {}

  template <class Fragment>
  MPK_INLINE Fragment read(const NodeField& field, int node) const {
    return Fragment::read(field.at<T>(node, start<Fragment>() + Fragment::column(0, 0)), slice);
  }

  // What the warp's longest chunk needs. The other lanes would have to wait for it anyway.
  MPK_INLINE int count_iterations() const {
    const int own = (chunk.end - chunk.begin + lane.edge_lanes - 1) >> call.edge_bits;
    return (lane.most_in_warp(own) + kEdges - 1) / kEdges;
  }

  // Only issues loads, so that a pass can add its own before `score` waits for them.
  MPK_INLINE void gather(int iteration, Edge (&edges)[kEdges]) const {
    MPK_UNROLL
    for (int i = 0; i < kEdges; ++i) {
      Edge& edge = edges[i];
      edge.valid = is_valid(iteration, i);
      edge.position = position(iteration, i);
      edge.node = call.neighbours[edge.position];
      edge.key = read<Key>(call.other_keys, edge.node);
      if constexpr (kTied) {
        edge.value = edge.key;
      } else {
        edge.value = read<Value>(call.other_values, edge.node);
      }
    }
  }

  // Computes each edge's score and dropout factor, and loads its weight.
  MPK_INLINE void score(int iteration, Edge (&edges)[kEdges]) const {
    S biases[kEdges], weights[kEdges];
    look_up(call.bias, 0, edges, biases);
    look_up(call.weight, 1, edges, weights);
    const int kept = call.dropout.seed ? draw(iteration) : ~0;
    MPK_UNROLL
    for (int i = 0; i < kEdges; ++i) {
      edges[i].score = strict_add(sum_terms(edges[i].key) * static_cast<S>(call.scale), biases[i]);
      edges[i].dropout = kept >> i & 1 ? static_cast<S>(call.dropout.kept_scale) : 0;
      edges[i].weight = weights[i];
    }
  }

  // Passes each pack of a whole row's sums to finish(column, pack). A hub's go to `scratch`.
  template <class Fragment, class Finish>
  MPK_INLINE void write(Accumulator<Fragment>& sums, void* scratch, Finish finish) const {
    sums.merge_edge_lanes(lane);
    if (chunk.row < 0) return;
    sums.for_each_pack(lane, slice, [&](int column, const S* pack) {
      if (chunk.whole()) return finish(start<Fragment>() + column, pack);
      S* slot = static_cast<S*>(scratch) + chunk.slot * call.heads * Fragment::kWidth;
      store<Fragment::kPack>(slot + start<Fragment>() + column, [&](int j) { return pack[j]; });
    });
  }

  MPK_INLINE void write_on_edges(const Edge* edges, const S* numbers, void* out) const {
    if (!out || !is_leader) return;
    MPK_UNROLL
    for (int i = 0; i < kEdges; ++i) {
      const int64 place = call.edge_ids[edges[i].position] * call.heads + index;
      if (edges[i].valid) static_cast<T*>(out)[place] = to_memory<T>(numbers[i]);
    }
  }

  const AttentionCall& call;
  const Lane lane;
  const Chunk chunk;
  const int row;  // a group without a chunk reads row 0 and writes nothing
  const int index, slice;
  const bool is_leader;  // whether this lane writes the head's scalars, such as its row max
  const Key key, vector;
  const S slope;
  const Dropout dropout;

 private:
  template <class Fragment>
  MPK_INLINE int64 start() const {
    return static_cast<int64>(index) * Fragment::kWidth;
  }

  MPK_INLINE int offset(int iteration, int i) const {
    return (iteration * kEdges + i) * lane.edge_lanes + lane.edge;
  }

  MPK_INLINE bool is_valid(int iteration, int i) const {
    return offset(iteration, i) < static_cast<int>(chunk.end - chunk.begin);
  }

  // Past the end, reading edge 0 costs less than a branch between loads.
  MPK_INLINE unsigned position(int iteration, int i) const {
    return is_valid(iteration, i) ? static_cast<int>(chunk.begin) + offset(iteration, i) : 0;
  }

  MPK_INLINE void look_up(const EdgeField& field, S absent, const Edge* edges, S* found) const {
    MPK_UNROLL
    for (int i = 0; i < kEdges; ++i) found[i] = absent;
    if (!field.data) return;
    MPK_UNROLL
    for (int i = 0; i < kEdges; ++i)
      found[i] = field.at<T>(call.edge_ids[edges[i].position], index);
  }

  // Bit i says whether the iteration's i-th edge is kept. Random numbers are expensive, so a head's
  // lanes each draw some and exchange the bits.
  MPK_INLINE int draw(int iteration) const {
    constexpr int kDrawers = kLanes < kEdges ? kLanes : kEdges;
    int kept = 0;
    MPK_UNROLL
    for (int first = 0; first < kEdges; first += kDrawers) {
      const int i = first + threadIdx.x % kDrawers;
      kept |= dropout.keeps<unsigned>(call.edge_ids[position(iteration, i)], index) << i;
    }
    return sum_lanes<kDrawers>(kept);
  }

  MPK_INLINE S sum_terms(const Key& other) const {
    if constexpr (Score::kHasVector) {
      const auto step = [&](S sum, S x, S y, S factor) {
        return strict_fma(Score::term(x, y, slope), factor, sum);
      };
      return Key::reduce(step, key, other, vector);
    } else {
      const auto step = [&](S sum, S x, S y) { return strict_add(sum, Score::term(x, y, slope)); };
      return Key::reduce(step, key, other);
    }
  }
};

}  // namespace mpk::inline MPK_TARGET
