#include "cpu/head_layout.h"

#include <algorithm>

#include "cpu/task.h"

namespace mpk {

HeadLayout lay_out_heads(HeadShape shape, Score score, bool keys_are_values, int vector_bytes,
                         int wide_bytes) {
  const int64_t lanes = vector_bytes / wide_bytes, line = kCacheLine / wide_bytes;
  const auto round_up = [](int64_t size, int64_t unit) { return (size + unit - 1) / unit * unit; };
  const auto in_groups_of = [&](int64_t heads) {
    const int64_t groups = round_up(shape.heads, heads) / heads;
    const int64_t keys = round_up(shape.score_width * heads, lanes);
    const int64_t values = round_up(shape.value_width * heads, lanes);
    const auto row = [&](int64_t keys, int64_t statistics) {
      const int64_t group_size = round_up(keys + values + statistics, line);
      // Far enough for main memory, and near enough for the first-level cache.
      const int64_t size = groups * group_size, fitting = (8 << 10) / (size * wide_bytes);
      const int ahead = std::clamp<int64_t>(fitting, kBlockEdges, kEdgesAhead);
      return PackedRow{keys, keys + values, group_size, size, ahead};
    };
    const PackedRow source = row(keys_are_values ? 0 : keys, 0);
    const PackedRow destination = row(keys, score == Score::none ? 0 : kStatistics * heads);
    const int64_t block = round_up(kBlockEdges * heads, lanes);
    return HeadLayout{shape, heads, groups, keys, values, block, source, destination};
  };
  // Large groups may have empty heads. Small ones leave lanes of their exponentials empty, and each
  // pays for starting its loops.
  const auto cost = [&](const HeadLayout& layout) {
    const int64_t columns = round_up(layout.score_size + layout.value_size, line);
    return layout.groups * (2 * columns + 3 * layout.block_size + 4 * lanes);
  };
  HeadLayout best = in_groups_of(1);
  for (int64_t heads = 2; heads <= lanes; heads *= 2) {
    best = std::ranges::min(best, in_groups_of(heads), {}, cost);
  }
  return best;
}

}  // namespace mpk
