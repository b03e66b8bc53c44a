// What the three passes of attention have in common: a few lanes hold one head of a row, gather
// that head from the other end of each edge, and score it.
#pragma once

#include "core/softmax.h"
#include "cuda/dropout.cuh"
#include "cuda/shares.cuh"

namespace mpk::inline MPK_TARGET {

#ifdef __CUDA_ARCH__
// Two instructions for fifteen. The error grows only as the weight vanishes beside the peak's.
template <>
MPK_INLINE float exp_nonpositive(float x) {
  float result;
  asm("ex2.approx.ftz.f32 %0, %1;" : "=f"(result) : "f"(x * static_cast<float>(1 / kLn2)));
  return result;
}
#endif

// Every pass must find a score's very bits, or under a large bias it could exceed the saved peak.
// The compiler may contract plain operators differently in each kernel, but leaves these alone.
MPK_INLINE float pinned_add(float x, float y) { return __fadd_rn(x, y); }
MPK_INLINE double pinned_add(double x, double y) { return __dadd_rn(x, y); }
MPK_INLINE float pinned_fma(float x, float y, float z) { return __fmaf_rn(x, y, z); }
MPK_INLINE double pinned_fma(double x, double y, double z) { return __fma_rn(x, y, z); }

struct NodeField {
  void* data;
  alignas(8) unsigned row_bytes;  // narrow, so that one instruction finds a row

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

// A column of the work is one slice of one head.
struct AttentionCall : Work {
  const int* neighbours;
  int64 heads, key_width, value_width;
  // Queries count as keys here: the scores treat both alike.
  NodeField own_keys, other_keys, other_values, out;
  EdgeField bias, weight;
  void* vector;
  void* state;  // [destinations, 2, heads]: the peak, and the inverse of the total
  void *piece_keys, *piece_values, *piece_states;  // unfinished sums for each slot: see `Piece`
  Draws draws;
  double scale, slope;

  template <class S>
  MPK_INLINE S& saved(int64 row, int which, int head) const {
    return static_cast<S*>(state)[(2 * row + which) * heads + head];
  }
};

// With kTied the other end's keys are its values too, as in GATv2's layer, and are loaded once.
template <class ScoreType, class KeyShare, class ValueShare, bool kTied>
struct Head {
  using Score = ScoreType;
  using Key = KeyShare;
  using Value = ValueShare;
  using T = typename Key::Stored;
  using S = Wide<T>;

  static constexpr int kLanes = Key::kLanes > Value::kLanes ? Key::kLanes : Value::kLanes;
  static constexpr int kSlices = Key::kSlices > Value::kSlices ? Key::kSlices : Value::kSlices;
  // A turn takes as many edges as keep about 128 bytes a lane in flight.
  static constexpr int kEdgeBytes = (Key::kSize + Value::kSize) * sizeof(T);
  static constexpr int kEdges = kEdgesInFlight >> ((kEdgeBytes > 32) + (kEdgeBytes > 64));

  struct Edge {
    bool real;  // or it fills up a turn, and must count for nothing
    unsigned position;
    int node;
    Key key;
    Value value;
    S score, dropout, weight;
  };

  MPK_INLINE explicit Head(const AttentionCall& call)
      : call(call),
        lane(call),
        piece(Piece::of_item(call, lane.item)),
        row(piece.row < 0 ? 0 : piece.row),
        index(static_cast<unsigned>(lane.column) / kSlices),
        slice(static_cast<unsigned>(lane.column) % kSlices),
        leads(piece.row >= 0 && lane.writes && slice == 0),
        key(read<Key>(call.own_keys, row)),
        vector(Score::kHasVector ? read<Key>({call.vector, 0}, 0) : Key{}),
        slope(call.slope),
        dropout(call.draws.dropout()) {}

  template <class Share>
  MPK_INLINE Share read(const NodeField& field, int node) const {
    return Share::read(field.at<T>(node, start<Share>() + Share::column(0, 0)), slice);
  }

  // As many as the longest piece in the warp needs, for which the others would wait in any case.
  MPK_INLINE int count_turns() const {
    const int own = (piece.end - piece.begin + lane.edge_lanes - 1) >> call.edge_bits;
    const auto larger = [](int x, int y) { return x > y ? x : y; };
    return (Lane::fold(own, lane.group_size(), 32, kWholeWarp, larger) + kEdges - 1) / kEdges;
  }

  // Only issues loads, so that a pass can add its own before `score` waits for them.
  MPK_INLINE void gather(int turn, Edge (&edges)[kEdges]) const {
    MPK_UNROLL
    for (int i = 0; i < kEdges; ++i) {
      Edge& edge = edges[i];
      edge.real = is_real(turn, i);
      edge.position = position(turn, i);
      edge.node = call.neighbours[edge.position];
      edge.key = read<Key>(call.other_keys, edge.node);
      if constexpr (kTied) {
        edge.value = edge.key;
      } else {
        edge.value = read<Value>(call.other_values, edge.node);
      }
    }
  }

  // Fills in the rest of each edge.
  MPK_INLINE void score(int turn, Edge (&edges)[kEdges]) const {
    S biases[kEdges], weights[kEdges];
    look_up(call.bias, 0, edges, biases);
    look_up(call.weight, 1, edges, weights);
    const int kept = call.draws.seed ? draw(turn) : ~0;
    MPK_UNROLL
    for (int i = 0; i < kEdges; ++i) {
      edges[i].score = pinned_add(sum_terms(edges[i].key) * static_cast<S>(call.scale), biases[i]);
      edges[i].dropout = kept >> i & 1 ? static_cast<S>(call.draws.kept_scale) : 0;
      edges[i].weight = weights[i];
    }
  }

  // Hands each pack of a whole row's sums to finish(column, pack), and leaves a hub's in `pieces`.
  template <class Share, class Finish>
  MPK_INLINE void write(Sums<Share>& sums, void* pieces, Finish finish) const {
    sums.merge_edge_lanes(lane);
    if (piece.row < 0) return;
    sums.for_each_pack(lane, slice, [&](int column, const S* pack) {
      if (piece.whole()) return finish(start<Share>() + column, pack);
      S* slot = static_cast<S*>(pieces) + piece.slot * call.heads * Share::kWidth;
      store<Share::kPack>(slot + start<Share>() + column, [&](int j) { return pack[j]; });
    });
  }

  MPK_INLINE void write_on_edges(const Edge* edges, const S* numbers, void* out) const {
    if (!out || !leads) return;
    MPK_UNROLL
    for (int i = 0; i < kEdges; ++i) {
      const int64 place = call.edge_ids[edges[i].position] * call.heads + index;
      if (edges[i].real) static_cast<T*>(out)[place] = to_memory<T>(numbers[i]);
    }
  }

  const AttentionCall& call;
  const Lane lane;
  const Piece piece;
  const int row;  // a group without a piece goes through the motions on row 0
  const int index, slice;
  const bool leads;  // whether this lane writes what there is one of for an edge and a head
  const Key key, vector;
  const S slope;
  const Dropout dropout;

 private:
  template <class Share>
  MPK_INLINE int64 start() const {
    return static_cast<int64>(index) * Share::kWidth;
  }

  MPK_INLINE int offset(int turn, int i) const {
    return (turn * kEdges + i) * lane.edge_lanes + lane.edge;
  }

  MPK_INLINE bool is_real(int turn, int i) const {
    return offset(turn, i) < static_cast<int>(piece.end - piece.begin);
  }

  // Past the end, reading edge 0 costs less than a branch between loads.
  MPK_INLINE unsigned position(int turn, int i) const {
    return is_real(turn, i) ? static_cast<int>(piece.begin) + offset(turn, i) : 0;
  }

  MPK_INLINE void look_up(const EdgeField& field, S absent, const Edge* edges, S* found) const {
    MPK_UNROLL
    for (int i = 0; i < kEdges; ++i) found[i] = absent;
    if (!field.data) return;
    MPK_UNROLL
    for (int i = 0; i < kEdges; ++i)
      found[i] = field.at<T>(call.edge_ids[edges[i].position], index);
  }

  // Bit i says whether the turn's i-th edge is kept. A draw is dear, so a head's lanes share them.
  MPK_INLINE int draw(int turn) const {
    constexpr int kDrawers = kLanes < kEdges ? kLanes : kEdges;
    int kept = 0;
    MPK_UNROLL
    for (int first = 0; first < kEdges; first += kDrawers) {
      const int i = first + threadIdx.x % kDrawers;
      kept |= dropout.keeps<unsigned>(call.edge_ids[position(turn, i)], index) << i;
    }
    return sum_lanes<kDrawers>(kept);
  }

  MPK_INLINE S sum_terms(const Key& other) const {
    if constexpr (Score::kHasVector) {
      const auto step = [&](S total, S x, S y, S factor) {
        return pinned_fma(Score::term(x, y, slope), factor, total);
      };
      return Key::sum(step, key, other, vector);
    } else {
      const auto step = [&](S total, S x, S y) {
        return pinned_add(total, Score::term(x, y, slope));
      };
      return Key::sum(step, key, other);
    }
  }
};

}  // namespace mpk::inline MPK_TARGET
