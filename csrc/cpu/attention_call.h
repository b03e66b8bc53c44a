// What the attention kernels are given. Like kernels.h, this crosses instruction sets as data.
#pragma once

#include "cpu/task.h"

namespace mpk {

enum class Score { dot, gat, gatv2 };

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
  // the dot product of the result and its gradient.
  void *state{}, *chunk_states{};
  Operand statistics{};

  Operand result{}, gradient{};
  RowSums own_gradient{};  // of q, or of k if by source
  Operand bias_gradient{}, weight_gradient{};
  void* vector_gradients{};  // with an attention vector: a wide row of zeros for each task
};

constexpr int kAttentionTaskSize = 512;
constexpr int kAttentionScratchBytes = 256 << 10;

// A task, with the ids of each edge. Valid ids go on past its end, so that loops need neither a
// tail nor a limit to their prefetches.
struct AttentionTask {
  using Ids = int32_t[kAttentionTaskSize + kSpareNodes];

  int64_t number, chunk;
  int num_edges;
  TaskRows rows;
  Ids nodes, neighbours, edges;
};

struct AttentionKernels {
  using Kernel = void (*)(const AttentionPass&, const AttentionTask&, void* scratch);
  Kernel forward, prepare, backward;
};

}  // namespace mpk
