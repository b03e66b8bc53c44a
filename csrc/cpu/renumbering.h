// New ids for some of a graph's nodes, at a cost in proportion to their number.
#pragma once

#include <cstdint>
#include <vector>

namespace mpk {

class Renumbering {
 public:
  // Up to `capacity` of `num_nodes` nodes get new ids. `old_ids` lists them, and has a spare place.
  Renumbering(int64_t num_nodes, int64_t capacity, int32_t* old_ids);

  // Gives each node the next id. A node that has an id already uses up another, but is still found
  // by its first. Returns one such repeated node, or -1.
  int32_t append(const int32_t* nodes, int64_t count);

  // Finds each node's id, and gives the next to a node that has none. The arrays may alias.
  void number(const int32_t* nodes, int64_t count, int32_t* new_ids);

  int64_t size() const { return size_; }

 private:
  static constexpr int32_t kNone = -1;

  struct Slot {
    int32_t node = kNone, id = kNone;
  };

  uint64_t home(int32_t node) const { return node * uint64_t{0x9e3779b97f4a7c15} >> shift_; }
  int32_t& id_of(int32_t node);

  // One is in use: an id for every node if the graph is small enough, or else a hash table.
  std::vector<int32_t> by_node_;
  std::vector<Slot> slots_;
  int shift_ = 0;
  int32_t* old_ids_;
  int32_t size_ = 0;
};

}  // namespace mpk
