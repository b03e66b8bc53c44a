// One thread's unit of work, and how a kernel finds its rows and operands within it.
// The set-up is compiled once, so that each of the many kernels holds little but its loop.
#pragma once

#include "cpu/operand.h"

namespace mpk {

constexpr int kMaxTaskSize = 2048;
constexpr int kCacheLine = 64;

// How far ahead kernels prefetch a gathered row. Narrow rows in main memory get twice as far.
constexpr int kEdgesAhead = 32;

// Some whole rows, or one chunk of a hub: a row that is too long for one task.
struct Task {
  int64_t first_row, end_row;
  int64_t begin, end;  // the edges, as positions in the edge order
  int64_t chunk;       // counted over all hubs, or -1 for whole rows
};

// Row i belongs to node first_node + nodes[i], and ends before edge ends[i] - first_edge.
struct TaskRows {
  const int32_t* nodes;
  const int64_t* ends;
  int64_t count, first_node, first_edge;
};

// The result points into `task`.
TaskRows rows_of(const EdgeOrder& order, const Task& task);

// An operand whose edges count from the task's first. It always has an index, which may just be
// 0, 1, 2, ..., so that the inner loops need not ask.
struct TaskOperand {
  char* data;
  const int32_t *index, *ahead;     // `ahead` is the index, moved on by the prefetch distance
  int64_t edge_stride, row_stride;  // in bytes
  bool gathers;                     // whether the index is a real one
  bool far;  // whether edges find their rows in main memory, and not in a cache
  // An output that is too large to cache is worth streaming to, in units up to this many bytes.
  int stream_alignment;
};

TaskOperand operand_of(const Operand& operand, int element_size, const EdgeOrder& order,
                       const Task& task);

// Writes the node of each edge's row, and then kSpareNodes valid ones, for the prefetches.
constexpr int kSpareNodes = 2 * kEdgesAhead;
void list_nodes(const TaskRows& rows, int32_t* nodes);

// An operand that is found by row, as one that is found by edge through such a list.
TaskOperand operand_by_edge(const Operand& operand, int element_size, const int32_t* nodes);

// A range of an operand's row, in elements.
struct Columns {
  int64_t first, count;
};

// The bytes to prefetch for a later row, in a tensor that is indexed by the row's own node. The
// processor cannot guess reordered rows, and loses track of the others among the gathers.
struct RowPrefetch {
  const char* first;
  int64_t stride, bytes;
};

// Nothing, if the operand is found by edge.
RowPrefetch row_prefetch(const Operand& operand, int element_size, Columns columns);

}  // namespace mpk
