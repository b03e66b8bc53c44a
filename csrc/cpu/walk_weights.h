// What a weighted random walk draws from: the cumulative distribution (CDF) of each node's weights.
#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cmath>
#include <memory>
#include <thread>

#include "core/formats.h"
#include "cpu/walks.h"

namespace mpk {

// Where to start looking for a node in a table whose size is a power of two.
inline uint64_t hash_of(int32_t node) { return node * 0x9e3779b97f4a7c15 >> 32; }

// Reads the weights of a node's edges, in the order of its row.
inline void read_weights(const Relation& relation, int32_t node, double* out) {
  const auto gather = [&]<class T>() {
    const T* stored = static_cast<const T*>(relation.weights.data);
    for (int64_t k = relation.offsets[node]; k < relation.offsets[node + 1]; ++k) {
      *out++ = static_cast<double>(widen(stored[relation.edge_ids[k] * relation.weights.stride]));
    }
  };
  relation.weights.are_bytes ? gather.operator()<uint8_t>()
                             : with_type(relation.weights.dtype, gather);
}

enum class Row { open, dead_end, bad_weights };

// Replaces each weight by the fraction of the total that comes before it. The last entry that is at
// most a uniform number in [0, 1) then picks an edge in proportion to its weight, and never one of
// weight 0.
inline Row to_cdf(double* weights, int64_t count) {
  double total = 0;
  bool negative = false;
  for (int64_t k = 0; k < count; ++k) {
    negative |= weights[k] < 0;
    weights[k] = std::exchange(total, total + weights[k]);
  }
  if (negative || !std::isfinite(total)) return Row::bad_weights;
  if (total == 0) return Row::dead_end;
  for (int64_t k = 0; k < count; ++k) weights[k] /= total;
  return Row::open;
}

// The CDFs of the nodes that one call visits, each computed by the first thread that needs it.
// A hub is thus summed once, not at each visit. Nothing outlives the call, since nothing could tell
// whether the weights have been edited.
class CdfTable {
 public:
  CdfTable(const Relation& relation, int64_t max_visits)
      : relation_(relation),
        slots_(std::bit_ceil<uint64_t>(2 * std::min(max_visits, relation.num_nodes))),
        // Filled from the front, so the pages that no node needs are never touched.
        cdfs_(new double[relation.offsets[relation.num_nodes]]) {}

  void prefetch(int32_t node) const {
    __builtin_prefetch(&slots_[hash_of(node) & (slots_.size() - 1)]);
  }

  // Null if no edge of the node can be taken.
  const double* find(int32_t node) {
    Slot& slot = slot_of(node);
    int32_t start;
    while ((start = slot.start.load(std::memory_order_acquire)) == kPending) {
      std::this_thread::yield();
    }
    return start >= 0 ? &cdfs_[start] : nullptr;
  }

  std::optional<int32_t> lowest_bad_node() const {
    return bad_node_ == kNoNode ? std::nullopt : std::optional(bad_node_.load());
  }

 private:
  static constexpr int32_t kVacant = -1, kPending = -1, kClosed = -2, kNoNode = INT32_MAX;

  struct Slot {
    std::atomic<int32_t> node = kVacant, start = kPending;
  };

  Slot& slot_of(int32_t node) {
    for (uint64_t place = hash_of(node);; ++place) {
      Slot& slot = slots_[place & (slots_.size() - 1)];
      int32_t owner = slot.node.load(std::memory_order_relaxed);
      if (owner == kVacant && slot.node.compare_exchange_strong(owner, node)) {
        slot.start.store(add(node), std::memory_order_release);
        return slot;
      }
      if (owner == node) return slot;
    }
  }

  int32_t add(int32_t node) {
    const auto degree = static_cast<int32_t>(relation_.offsets[node + 1] - relation_.offsets[node]);
    const int32_t start = used_.fetch_add(degree, std::memory_order_relaxed);
    read_weights(relation_, node, cdfs_.get() + start);
    const Row row = to_cdf(cdfs_.get() + start, degree);
    if (row == Row::bad_weights) {
      int32_t lowest = bad_node_;
      while (node < lowest && !bad_node_.compare_exchange_weak(lowest, node)) continue;
    }
    return row == Row::open ? start : kClosed;
  }

  const Relation& relation_;
  std::vector<Slot> slots_;
  std::unique_ptr<double[]> cdfs_;
  alignas(64) std::atomic<int32_t> used_ = 0;  // apart from what every step reads
  std::atomic<int32_t> bad_node_ = kNoNode;
};

}  // namespace mpk
