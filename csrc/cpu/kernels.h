// The interface between the code that plans and schedules, which is built once, and the vector
// loops in kernels/, which are built for each instruction set. Only plain data crosses it.
#pragma once

#include "cpu/attention_call.h"
#include "cpu/dispatch.h"
#include "cpu/layout.h"
#include "cpu/operand.h"
#include "cpu/tasks.h"

namespace mpk {

constexpr int kMaxTaskSize = 2048;

// A range of an operand's row, in elements.
struct Columns {
  int64_t first, count;
};

// The columns that one pass over a task computes, with their running values in registers.
struct Tile {
  const Span* columns;
  Columns a, b, out;
};

// One edgewise or aggregate call.
struct Contraction {
  EdgeOrder order;
  Operand a, b, out;
  int32_t* argmax;  // for max and min, optional: the chosen edges' positions in `order`, or -1

  bool mean, min;
  int64_t width;
  const Span* depth;
  const Shift* shifts;
  int64_t num_depth, num_shifts;
  void* chunk_values;  // a row of unfinished results for each chunk of a hub
  int32_t* chunk_argmax;
};

using TileKernel = void (*)(const Contraction&, const Tile&, const Task&);

struct KernelRequest {
  DType dtype;
  const char* op;
  Reducer reducer;
  Summing summing;
  Access a, b;
  bool b_by_row, finds_argmax, in_groups;
  int64_t width, b_width, columns_left, num_depth;
  int tail;  // how many lanes the last span fills
};

struct KernelChoice {
  TileKernel kernel;  // null if there is none
  int num_columns;
};

// One softmax call, on columns [first, first + count) of the scores.
struct Softmax {
  EdgeOrder order;
  Operand values, gradient, out;  // Backward has a gradient, and the forward output as values.
  int64_t first;
  int count;
  void* chunk_states;  // two rows of kSoftmaxColumns for each chunk of a hub
  bool merged;         // whether the chunks' states have been merged, so that they can finish
};

constexpr int kSoftmaxColumns = 64;
constexpr int kSoftmaxTaskScores = 32768;
constexpr int kSoftmaxBufferSize = kSoftmaxTaskScores + kMaxLanes;

// Takes scratch memory of three buffers.
using SoftmaxKernel = void (*)(const Softmax&, const Task&, void* scratch);

#define MPK_DECLARE_KERNELS                          \
  KernelChoice pick_edgewise(const KernelRequest&);  \
  KernelChoice pick_aggregate(const KernelRequest&); \
  SoftmaxKernel pick_softmax(DType, bool backward);  \
  AttentionKernels pick_attention(DType, Score);

struct InstructionSet {
  const char* name;
  int vector_bytes;
  KernelChoice (*pick_edgewise)(const KernelRequest&);
  KernelChoice (*pick_aggregate)(const KernelRequest&);
  SoftmaxKernel (*pick_softmax)(DType, bool backward);
  AttentionKernels (*pick_attention)(DType, Score);
};

// Those that this processor runs, best first.
const std::vector<InstructionSet>& instruction_sets();

}  // namespace mpk
