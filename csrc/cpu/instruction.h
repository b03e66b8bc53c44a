// One step of an edge program, and the tile of edges that it works on.
//
// A value lives in a buffer, which holds the rows of the tile's edges with no gaps between them.
// So an elementwise step is one flat loop, at any width. Steps may read and write a little past a
// buffer's last row, and so need no masks there. Arithmetic and sums also take rows where they lie
// in a tensor, and then touch nothing outside them.
#pragma once

#include "cpu/kernels.h"

namespace mpk {

// The room after a buffer's last row. A value that all edges and columns share fills just this.
constexpr int kBufferSlack = 256;

// A tensor of the call.
struct ProgramOperand {
  Operand rows;
  const int32_t* lookup;  // If present, an edge's row is lookup[its id], at the stride of a row.
  int32_t* argmax;        // for the result of max or min
};

// Those of a row's edges that lie in one tile.
struct RowPart {
  int32_t node, count;
  int32_t degree;  // if the result is due after this part, and otherwise -1
  bool is_first;
};

struct EdgeTile {
  char* scratch;
  const ProgramOperand* operands;
  const TaskOperand* by_edge;  // the same for this task, with no `ahead` if not worth prefetching
  const double* constants;
  const int32_t* counting;  // 0, 1, 2, ...
  const int32_t* edge_ids;  // of the task
  int first, count;         // the tile's edges, among the task's
  bool is_last;             // of the task
  const RowPart* parts;
  int num_parts;
};

// Where a step reads or writes a value.
struct Location {
  int64_t at;      // an operand's number, or a buffer's start as bytes into the scratch memory
  int64_t stride;  // of a buffer's rows, in bytes: 0 if they are all equal
  bool is_operand;
  bool repeats;     // whether a row repeats one number, and so its first bytes serve all columns
  bool prefetches;  // whether this is the first step that gathers the operand
};

struct Instruction {
  Loop loop;
  int64_t width;  // of the result's rows
  Location out, args[3];
  int64_t number;  // of a constant, a seed or a reduction's result

  // A change of shape sees a row as runs of `length` numbers. A sum adds `count` runs for each of
  // its own. The others make `count` runs, from the columns `starts` of rows that are `pitch` long.
  int64_t length, count, pitch;
  const int32_t* starts;
};

}  // namespace mpk
