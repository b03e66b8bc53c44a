#include "cpu/diagonal_blocks.h"

#include <algorithm>

#include "cpu/interrupts.h"

namespace mpk {

std::optional<DiagonalBlocks> find_diagonal_blocks(const int32_t* src, const int32_t* dst,
                                                   DiagonalBlocks::Corner sizes) {
  // A block's sums are not cut into chunks, so the upper limit also bounds their rounding errors.
  const int64_t most = std::clamp<int64_t>(sizes.edge / 8, 512, 1 << 15), least = 256;
  DiagonalBlocks blocks{{{0, {0, 0}}}};
  auto& corners = blocks.corners;
  int64_t next_src = 0, next_dst = 0;
  InterruptPoll poll;
  for (int64_t k = 0; k < sizes.edge; ++k) {
    // An edge between nodes past all earlier ones may start a block, until another reaches back.
    while (src[k] < corners.back().nodes[0] || dst[k] < corners.back().nodes[1]) corners.pop_back();
    const int64_t size = k - corners.back().edge;
    if (size >= least && src[k] >= next_src && dst[k] >= next_dst) {
      corners.push_back({k, {next_src, next_dst}});
    } else if (size >= most) {
      return std::nullopt;
    }
    next_src = std::max<int64_t>(next_src, src[k] + 1);
    next_dst = std::max<int64_t>(next_dst, dst[k] + 1);
    poll.after(1);
  }
  corners.push_back(sizes);
  return blocks;
}

}  // namespace mpk
