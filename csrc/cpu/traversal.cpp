#include "cpu/traversal.h"

#include "cpu/interrupts.h"

namespace mpk {

std::vector<Visit> breadth_first(const Search& search, int32_t* waits) {
  std::vector<Visit> visits;
  for (int64_t i = 0; i < search.num_sources; ++i) {
    visits.push_back({0, search.sources[i], -1, Label::forward});
  }
  InterruptPoll poll;
  // The visits so far are also the queue.
  for (std::size_t head = 0; head < visits.size(); ++head) {
    const Visit from = visits[head];
    const int64_t begin = search.offsets[from.node], end = search.offsets[from.node + 1];
    poll.after(1 + end - begin);
    for (int64_t i = begin; i < end; ++i) {
      const int32_t node = search.neighbours[i];
      if (waits[node] > 0 && --waits[node] == 0) {
        visits.push_back({from.step + 1, node, search.edge_ids[i], Label::forward});
      }
    }
  }
  return visits;
}

std::vector<Visit> depth_first(const Search& search, bool with_reverse, bool with_nontree,
                               int64_t max_visits) {
  // The edges of a node that are still to be tried, as places in the CSR.
  struct Untried {
    int64_t next, end;
  };
  std::vector<Visit> visits;
  std::vector<Untried> path;
  // Marking a node with the search that saw it saves clearing the marks between searches.
  std::vector<int64_t> seen_by(search.num_nodes, -1);
  InterruptPoll poll;

  for (int64_t source = 0; source < search.num_sources && std::ssize(visits) <= max_visits;
       ++source) {
    int64_t step = 0;
    const auto record = [&](int64_t i, Label label) {
      visits.push_back({step++, search.neighbours[i], search.edge_ids[i], label});
    };
    const auto enter = [&](int32_t node) {
      seen_by[node] = source;
      path.push_back({search.offsets[node], search.offsets[node + 1]});
    };
    enter(search.sources[source]);
    while (!path.empty()) {
      poll.after(1);
      if (path.back().next == path.back().end) {
        path.pop_back();
        if (with_reverse && !path.empty()) record(path.back().next - 1, Label::reverse);
      } else if (const int64_t i = path.back().next++; seen_by[search.neighbours[i]] != source) {
        record(i, Label::forward);
        enter(search.neighbours[i]);
      } else if (with_nontree) {
        record(i, Label::nontree);
      }
    }
  }
  return visits;
}

}  // namespace mpk
