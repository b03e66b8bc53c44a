// What the attention kernels are given. Like kernels.h, this crosses instruction sets as data.
#pragma once

#include "cpu/tasks.h"

namespace mpk {

enum class Score { dot, gat, gatv2 };

// A number for each edge and head. Heads that share theirs have a stride of 0.
struct HeadField {
  Operand rows;
  int64_t head_stride;
};

// The inputs, as one walk finds them. An operand that is absent has no data.
struct Attention {
  Walk walk;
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

// A sum for each row of the walk. The pieces of hubs leave theirs in a wide type, to be merged.
struct RowSums {
  Operand out;
  void* pieces;
};

// One pass over the edges.
struct AttentionPass : Attention {
  RowSums values{};  // forward the result, and backward the gradient of v
  // In the wide type, rows of `heads` numbers for each destination: the peak and the total of its
  // softmax. `prepare` turns them into notes: the peak, 1 / total, and gradient . result.
  void *state{}, *piece_states{};
  Operand notes{};

  Operand result{}, gradient{};
  RowSums own_gradient{};  // of q, or of k if by source
  Operand bias_gradient{}, weight_gradient{};
  void* vector_gradients{};  // a row of zeros for each task, in the wide type
};

constexpr int kAttentionTaskSize = 512;
constexpr int kAttentionScratchBytes = 256 << 10;

struct AttentionKernels {
  using Kernel = void (*)(const AttentionPass&, const Task&, int64_t task_number, void* scratch);
  Kernel forward, prepare, backward;
};

}  // namespace mpk
