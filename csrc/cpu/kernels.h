// The interface between the code that plans and schedules, which is built once, and the vector
// loops in kernels/, which are built for each instruction set. Only plain data crosses it.
#pragma once

#include "cpu/attention_call.h"
#include "cpu/dispatch.h"
#include "cpu/spans.h"
#include "cpu/task.h"

namespace mpk {

// The vectors of a row that one pass computes, with their running values in registers.
//
// Vectors are stored whole where the output row has room, since the next vector or the next tile
// overwrites the excess. Only a tile's last vector may lack that room.
struct Tile {
  const Span* spans;
  Columns a, b, out;
  int last_lanes;  // how many lanes of the last vector to store
};

// What an edgewise or aggregate kernel does in one call: one tile, for the edges of one task.
struct Pass {
  TaskRows rows;
  int64_t num_edges;
  Tile tile;
  TaskOperand a, b, out;
  RowPrefetch later_operand, later_out;
  // For max and min, optional: positions within each row, or -1. Rows lie `argmax_stride` apart.
  int32_t* argmax;
  int64_t argmax_stride;
  int64_t first_position;  // in its row, of the first edge of a hub's chunk
  // Whether `out` is scratch memory for unfinished results, which are kept in the wide type.
  bool to_scratch;

  int op;  // see kOperatorNumber
  bool mean, min;
  const Span* depth;
  const Shift* shifts;
  int64_t num_depth, num_shifts;
};

using TileKernel = void (*)(const Pass&);

struct KernelRequest {
  DType dtype;
  int op;
  Reducer reducer;
  Summing summing;
  Access a, b;
  bool b_by_row, finds_argmax, in_groups;
  int64_t width, b_width, num_depth;
  int64_t max_spans;  // that the tile may take
  int tail;           // how many lanes the last span fills
};

struct KernelChoice {
  TileKernel kernel;  // null if there is none
  int num_spans;
  bool has_row_loop;  // If not, the kernel must find every operand by edge.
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
constexpr int kSoftmaxBufferSize = kSoftmaxTaskScores + 4 * kMaxLanes;

// Takes scratch memory of three buffers.
using SoftmaxKernel = void (*)(const Softmax&, const Task&, void* scratch);

// One thread's rows of a scatter to the argmax: see argmax_scatter.h.
struct ArgmaxScatter {
  static constexpr int64_t kNearBytes = 1 << 20;  // An output this small needs no prefetches.

  Operand a, b, out;
  const int64_t* offsets;
  const int32_t* argmax;
  int64_t argmax_width, first_row, end_row;
};

// Scatters some columns of `a`, which is found by row and has the shape of `out`.
using CopyScatterKernel = void (*)(const ArgmaxScatter&, Columns);

// One step of an edge program: see instruction.h.
using Loop = void (*)(const struct Instruction&, const struct EdgeTile&);

struct InstructionSet {
  const char* name;
  int vector_bytes;
  KernelChoice (*pick_edgewise)(const KernelRequest&);
  // A kernel that computes messages and reduces them in registers, if there is one for the request.
  KernelChoice (*pick_aggregate)(const KernelRequest&);
  // A kernel that reduces the messages that an edgewise kernel has left in scratch memory.
  TileKernel (*pick_reduce)(const KernelRequest&);
  CopyScatterKernel (*pick_copy_scatter)(DType, bool wide_out);
  SoftmaxKernel (*pick_softmax)(DType, bool backward);
  AttentionKernels (*pick_attention)(DType, Score, int group_heads);
  Loop (*pick_loop)(const char* name, DType);  // null if there is none
};

}  // namespace mpk
