// What the attention kernels are given. Like kernels.h, this crosses instruction sets as data.
#pragma once

#include "cpu/dispatch.h"
#include "cpu/head_layout.h"
#include "cpu/spans.h"
#include "cpu/task.h"

namespace mpk {

// A number for each edge and head. Heads that share theirs have a stride of 0.
struct HeadField {
  Operand rows;
  int64_t head_stride;
};

// Scratch memory for the packed rows of one end's nodes, after a row of zeros for the id -1.
struct PackedNodes {
  void* data;
  int64_t count;
};

// The inputs, with one edge order. An operand that is absent has no data.
struct Attention {
  EdgeOrder order;
  const int32_t *neighbours, *edge_ids;
  bool by_source;
  // The backward passes share the packed destinations. A pass by destination packs all the sources
  // first, if it is given room for them. Any other node is packed when a row needs it.
  PackedNodes sources, destinations;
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
  DType dtype;
  Score score;
  HeadLayout layout;
  RowSums values{};  // forward the result, and backward the gradient of v
  // In the wide type, two rows of `heads` numbers for each destination: its softmax's row max and
  // sum of exponentials.
  void *state{}, *chunk_states{};

  Operand result{}, gradient{};
  RowSums own_gradient{};  // of q, or of k if by source
  Operand bias_gradient{}, weight_gradient{};
  void* vector_gradients{};  // with an attention vector: a wide row for each task
};

constexpr int kAttentionTaskSize = 512;
constexpr int kSpareSlots = 2 * kEdgesAhead;
// A row counts as an edge towards a task's size, so rows of one edge make the most blocks.
constexpr int kMaxBlocks = kAttentionTaskSize / 2;
constexpr int kMaxSlots = kMaxBlocks * kBlockEdges + kSpareSlots;

// The rows of a task that have edges, each padded to whole blocks.
struct AttentionTask {
  int64_t number, chunk;
  int num_rows, num_slots;
  // The spare rows and slots are there for the prefetches. An empty slot has ids of -1.
  int32_t nodes[kMaxBlocks + kRowsAhead], row_starts[kMaxBlocks + 1];
  int32_t neighbours[kMaxSlots], edges[kMaxSlots];
  // Where the neighbours are packed, and which of those rows each slot reads.
  void* packed;
  const int32_t* packed_ids;

  // The thread's scratch memory. These are as long as packed rows, and the sums start as zeros.
  void *own, *vector;
  void *score_sums, *value_sums, *vector_sums;
  // These have a number for each block, group, edge and head. Their gradients replace them.
  void *biases, *weights;
};

struct AttentionKernels {
  using Packer = void (*)(const AttentionPass&, int64_t first_node, int64_t end_node);
  // Takes one group of heads through one row of the task, whose own packed row it is given.
  using GroupKernel = void (*)(const AttentionPass&, const AttentionTask&, int row, int64_t group,
                               const void* own);

  Packer pack_sources, pack_destinations;
  void (*run_task)(const AttentionPass&, const AttentionTask&, GroupKernel);
  GroupKernel forward, backward;
};

}  // namespace mpk
