// What the attention kernels are given. Like kernels.h, this crosses instruction sets as data.
#pragma once

#include "cpu/spans.h"
#include "cpu/task.h"

namespace mpk {

// With `none` there is no softmax, and only a backward pass: it finds the dot products of `v` and
// `gradient`, which are the gradients of the edges' weights, and may sum under those weights too.
enum class Score { dot, gat, gatv2, none };

// A number for each edge and head. Heads that share theirs have a stride of 0.
struct HeadField {
  Operand rows;
  int64_t head_stride;
};

// The inputs, as one edge order indexes them. An operand that is absent has no data.
struct Attention {
  EdgeOrder order;
  const int32_t* edge_ids;
  bool by_source;
  int64_t heads, score_width, value_width;
  Operand q, k, v;
  const void* vector;
  HeadField bias, weight;
  double scale, slope, kept_scale;
  uint64_t seed;
  uint32_t threshold;  // see Dropout; 0 for none
};

// A sum for each row. The chunks of hubs leave theirs in a wide type, to be merged.
struct RowSums {
  Operand out;
  void* chunks;
};

// One pass over the edges.
struct AttentionPass : Attention {
  Score score{};
  RowSums values{};  // forward the result, and backward the gradient of v
  // In the wide type, rows of `heads` numbers for each destination: its softmax's row max and sum
  // of exponentials. `prepare` turns them into the backward statistics: the row max, 1 / sum, and
  // the mean, which is the dot product of the result and its gradient.
  void *state{}, *chunk_states{};
  Operand statistics{};

  Operand result{}, gradient{};
  RowSums own_gradient{};  // of q, or of k if by source
  Operand bias_gradient{}, weight_gradient{};
  // If there is room for them: wide numbers for each edge and head, which the pass by source leaves
  // for the one by destination.
  Operand score_gradients{};
  void* vector_gradients{};  // with an attention vector: a wide row of zeros for each task
};

constexpr int kStatistics = 4;  // for each head, of which the last is padding
constexpr int kAttentionTaskSize = 512;
constexpr int kBlockBytes = 16;  // see kernels/blocks.h
constexpr int kSpareSlots = 2 * kEdgesAhead;
// A row counts as an edge towards a task's size, so at worst half as many blocks have one edge
// each.
constexpr int kMaxBlocks = kAttentionTaskSize / 2;
constexpr int kMaxSlots = kMaxBlocks * kBlockBytes / sizeof(float) + kSpareSlots + kMaxLanes;

// The rows of a task that have edges, each padded to whole blocks of slots.
struct AttentionTask {
  int64_t number, chunk;
  int num_rows, num_slots;
  int32_t row_ends[kMaxBlocks];
  // An empty slot has a node, and -1 for the rest. The spare slots are there for the prefetches.
  int32_t nodes[kMaxSlots], neighbours[kMaxSlots], edges[kMaxSlots];
  int32_t later_nodes[kMaxSlots];  // in a row's last block, a node whose data to prefetch

  // The thread's scratch memory.
  const void* zeros;  // as long as any row
  void* discarded;    // what the empty slots write
  void* sums[2];      // of one row, with each head rounded up to whole vectors
  void* buffers[6];   // for each block and head, and four more vectors
};

struct AttentionKernels {
  using Kernel = void (*)(const AttentionPass&, const AttentionTask&);
  Kernel forward;
  void (*prepare)(const AttentionPass&, int64_t first_node, int64_t end_node);
  Kernel backward;
};

}  // namespace mpk
