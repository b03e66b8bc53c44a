// A batch's adjacency matrix is block-diagonal, and each block's edges are stored together. A
// thread that owns a block can therefore take its edges as they are stored, and add at both ends.
#pragma once

#include <cstdint>
#include <optional>
#include <vector>

namespace mpk {

struct DiagonalBlocks {
  // A block's first edge, source and destination. The last corner holds the graph's sizes.
  struct Corner {
    int64_t edge, nodes[2];
  };
  std::vector<Corner> corners;
};

// Nothing, if a block would be too large to share the work among threads. The graph alone decides.
std::optional<DiagonalBlocks> find_diagonal_blocks(const int32_t* src, const int32_t* dst,
                                                   DiagonalBlocks::Corner sizes);

}  // namespace mpk
