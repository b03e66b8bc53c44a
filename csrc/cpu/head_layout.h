// The attention kernels read the nodes' fields from packed rows, in which a vector's lanes are a
// group of heads. So any width is a plain loop over whole vectors, with no sum across heads, and
// one number for each head is a vector too.
#pragma once

#include <cstdint>

namespace mpk {

// With `none` there is no softmax, and only a pass by source: it finds the dot products of `v` and
// the gradient, which are the gradients of the edges' weights, and may sum under those weights too.
enum class Score { dot, gat, gatv2, none };

// The kernels take a row's edges in blocks of this many, of which the last may have empty slots.
constexpr int kBlockEdges = 4;

// The backward statistics of a destination's head: the row max, 1 / the sum of exponentials, and
// the mean, which is the dot product of the result and its gradient.
constexpr int kStatistics = 3;

struct HeadShape {
  int64_t heads, score_width, value_width;
};

// Where the parts of a packed row lie, in wide numbers. A source's group has its keys and its
// values. A destination's has its queries, the result's gradient as values, and its statistics.
struct PackedRow {
  int64_t values, statistics;  // from the start of a group
  int64_t group_size, size;    // in whole cache lines
  int ahead;                   // how many edges ahead such rows are prefetched
};

struct HeadLayout : HeadShape {
  int64_t group_heads, groups;     // The last group is padded with zeros,
  int64_t score_size, value_size;  // and so are a group's columns, to whole vectors.
  int64_t block_size;              // of a group's numbers for a block's edges, in whole vectors
  PackedRow source, destination;
};

// Where the `keys_are_values`, they are packed once.
HeadLayout lay_out_heads(HeadShape shape, Score score, bool keys_are_values, int vector_bytes,
                         int wide_bytes);

}  // namespace mpk
