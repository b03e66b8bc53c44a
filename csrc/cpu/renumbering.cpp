#include "cpu/renumbering.h"

#include <bit>

#include "cpu/interrupts.h"

namespace mpk {

Renumbering::Renumbering(int64_t num_nodes, int64_t capacity, int32_t* old_ids)
    : old_ids_(old_ids) {
  // Filling this many entries costs about as much as hashing one node.
  constexpr int64_t kEntriesPerNode = 16;
  if (num_nodes <= kEntriesPerNode * capacity) {
    by_node_.assign(num_nodes, kNone);
  } else {
    slots_.resize(std::bit_ceil<uint64_t>(2 * capacity + 2));
    shift_ = 64 - std::countr_zero(slots_.size());
  }
}

inline int32_t& Renumbering::id_of(int32_t node) {
  if (slots_.empty()) return by_node_[node];
  uint64_t i = home(node);
  while (slots_[i].node != node && slots_[i].node != kNone) i = (i + 1) & (slots_.size() - 1);
  slots_[i].node = node;
  return slots_[i].id;
}

int32_t Renumbering::append(const int32_t* nodes, int64_t count) {
  int32_t repeated = kNone;
  InterruptPoll poll;
  for (int64_t i = 0; i < count; ++i, poll.after(1)) {
    if (int32_t& id = id_of(nodes[i]); id == kNone) {
      id = size_;
    } else {
      repeated = nodes[i];
    }
    old_ids_[size_++] = nodes[i];
  }
  return repeated;
}

void Renumbering::number(const int32_t* nodes, int64_t count, int32_t* new_ids) {
  constexpr int64_t kAhead = 24;
  int32_t size = size_;
  InterruptPoll poll;
  for (int64_t i = 0; i < count; ++i, poll.after(1)) {
    if (i + kAhead < count) {
      const int32_t later = nodes[i + kAhead];
      slots_.empty() ? __builtin_prefetch(&by_node_[later], 1)
                     : __builtin_prefetch(&slots_[home(later)], 1);
    }
    // Whether a node is new cannot be predicted, so nothing branches on it.
    const int32_t node = old_ids_[size] = nodes[i];
    int32_t& id = id_of(node);
    const int32_t is_new = id == kNone;
    new_ids[i] = id += -is_new & (size + 1);
    size += is_new;
  }
  size_ = size;
}

}  // namespace mpk
