// One step of an edge program, and the tile of edges that it works on.
//
// A value lives in a buffer, which holds the rows of the tile's edges with no gaps between them.
// So an elementwise step is one flat loop, at any width. Steps may read and write a little past a
// buffer's last row, and so need no masks there.
#pragma once

#include "cpu/kernels.h"

namespace mpk {

// The room after a buffer's last row. A value that all edges and columns share fills just this.
constexpr int kBufferSlack = 256;

// A tensor of the call.
struct ProgramOperand {
  Operand rows;
  int element_size;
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
  const TaskOperand* by_edge;  // the same operands, for this task
  const double* constants;
  const int32_t* edge_ids;  // of the task
  int first, count;         // the tile's edges, among the task's
  const RowPart* parts;
  int num_parts;
};

struct Instruction {
  Loop loop;
  int64_t width;         // of the result's rows
  int64_t out, args[3];  // buffers, as bytes into the scratch memory
  bool varies[3];        // whether an argument differs among edges and columns
  int64_t number;        // of an operand or a constant

  // A change of shape sees a row as runs of `length` numbers. A sum adds `count` runs for each of
  // its own. The others make `count` runs, from the columns `starts` of rows that are `pitch` long.
  int64_t length, count, pitch;
  const int32_t* starts;
};

}  // namespace mpk
