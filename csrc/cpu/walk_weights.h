// What a weighted walk draws from: the running shares of a node's weights.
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
inline void read_weights(const Roads& roads, int32_t node, double* out) {
  const auto gather = [&]<class T>() {
    const T* stored = static_cast<const T*>(roads.weights.data);
    for (int64_t k = roads.offsets[node]; k < roads.offsets[node + 1]; ++k) {
      *out++ = static_cast<double>(widen(stored[roads.edge_ids[k] * roads.weights.stride]));
    }
  };
  roads.weights.are_bytes ? gather.operator()<uint8_t>() : with_type(roads.weights.dtype, gather);
}

enum class Row { open, dead_end, faulty };

// Replaces each weight by the share of the total that stands before it. The last share that is at
// most a draw from [0, 1) then marks an edge in proportion to its weight, and never one of weight
// 0.
inline Row to_shares(double* weights, int64_t count) {
  double total = 0;
  bool negative = false;
  for (int64_t k = 0; k < count; ++k) {
    negative |= weights[k] < 0;
    weights[k] = std::exchange(total, total + weights[k]);
  }
  if (negative || !std::isfinite(total)) return Row::faulty;
  if (total == 0) return Row::dead_end;
  for (int64_t k = 0; k < count; ++k) weights[k] /= total;
  return Row::open;
}

// The shares of the nodes that one call comes to, each found by the first thread that needs it.
// A hub is thus summed once, not at each visit. Nothing outlives the call, since nothing could tell
// whether the weights have been edited.
class ShareTable {
 public:
  ShareTable(const Roads& roads, int64_t max_visits)
      : roads_(roads),
        slots_(std::bit_ceil<uint64_t>(2 * std::min(max_visits, roads.num_nodes))),
        // Filled from the front, so the pages that no node needs are never touched.
        shares_(new double[roads.offsets[roads.num_nodes]]) {}

  void prefetch(int32_t node) const {
    __builtin_prefetch(&slots_[hash_of(node) & (slots_.size() - 1)]);
  }

  // Null if there is no way on from the node.
  const double* find(int32_t node) {
    Slot& slot = slot_of(node);
    int32_t start;
    while ((start = slot.start.load(std::memory_order_acquire)) == kPending) {
      std::this_thread::yield();
    }
    return start >= 0 ? &shares_[start] : nullptr;
  }

  std::optional<int32_t> lowest_fault() const {
    return fault_ == kNoFault ? std::nullopt : std::optional(fault_.load());
  }

 private:
  static constexpr int32_t kVacant = -1, kPending = -1, kClosed = -2, kNoFault = INT32_MAX;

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
    const auto degree = static_cast<int32_t>(roads_.offsets[node + 1] - roads_.offsets[node]);
    const int32_t start = used_.fetch_add(degree, std::memory_order_relaxed);
    read_weights(roads_, node, shares_.get() + start);
    const Row row = to_shares(shares_.get() + start, degree);
    if (row == Row::faulty) {
      int32_t lowest = fault_;
      while (node < lowest && !fault_.compare_exchange_weak(lowest, node)) continue;
    }
    return row == Row::open ? start : kClosed;
  }

  const Roads& roads_;
  std::vector<Slot> slots_;
  std::unique_ptr<double[]> shares_;
  alignas(64) std::atomic<int32_t> used_ = 0;  // apart from what every step reads
  std::atomic<int32_t> fault_ = kNoFault;
};

}  // namespace mpk
