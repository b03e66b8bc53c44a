#include "cpu/traversal.h"

#include <algorithm>
#include <numeric>

#include "cpu/interrupts.h"

namespace mpk {
namespace {

// How far ahead in its queue a search fetches a node's offset. It fetches the row at half that.
constexpr int64_t kNodesAhead = 16;

// Goes through `queue`, which starts as the first frontier. The node at place i of the CSR joins it
// if admits(from, i). Returns the sizes of the frontiers.
template <class Admits>
std::vector<int64_t> expand(const Csr csr, Nodes& queue, InterruptPoll& poll, Admits admits) {
  std::vector<int64_t> sizes;
  for (int64_t head = 0; head < std::ssize(queue);) {
    const int64_t stop = std::ssize(queue);
    sizes.push_back(stop - head);
    for (; head < stop; ++head) {
      if (head + kNodesAhead < stop) {
        __builtin_prefetch(csr.offsets + queue[head + kNodesAhead]);
        __builtin_prefetch(csr.neighbours + csr.offsets[queue[head + kNodesAhead / 2]]);
      }
      const int64_t from = queue[head], begin = csr.offsets[from], end = csr.offsets[from + 1];
      poll.after(1 + end - begin);
      for (int64_t i = begin; i < end; ++i) {
        if (admits(from, i)) queue.push_back(csr.neighbours[i]);
      }
    }
  }
  return sizes;
}

// From whole searches of these lengths, one after another, to the i-th edges of all together.
Frontiers interleave(const Frontiers& searches, const std::vector<int64_t>& lengths) {
  Frontiers result = searches;
  std::vector<int64_t> places(result.sizes.size());
  std::exclusive_scan(result.sizes.begin(), result.sizes.end(), places.begin(), int64_t{0});
  int64_t visit = 0;
  InterruptPoll poll;
  for (const int64_t length : lengths) {
    for (int64_t step = 0; step < length; ++step, ++visit) {
      poll.after(1);
      result.ids[places[step]] = searches.ids[visit];
      result.labels[places[step]++] = searches.labels[visit];
    }
  }
  return result;
}

}  // namespace

Frontiers breadth_first(const Rows& graph, const Nodes& sources, bool as_edges) {
  const Csr csr = graph.csr;
  std::vector<bool> seen(graph.num_nodes);
  for (const int64_t node : sources) seen[node] = true;
  std::vector<int64_t> queue = sources, edges;
  InterruptPoll poll;
  std::vector<int64_t> sizes = expand(csr, queue, poll, [&](int64_t, int64_t i) {
    if (seen[csr.neighbours[i]]) return false;
    seen[csr.neighbours[i]] = true;
    if (as_edges) edges.push_back(csr.edge_ids[i]);
    return true;
  });
  if (as_edges && !sizes.empty()) sizes.erase(sizes.begin());
  return {std::move(sizes), std::move(as_edges ? edges : queue), {}};
}

Frontiers topological(const Rows& graph) {
  const Csr csr = graph.csr;
  std::vector<int32_t> waits(graph.num_nodes);
  interruptible_for(csr.offsets[graph.num_nodes], [&](int64_t i) { ++waits[csr.neighbours[i]]; });
  Nodes queue;
  queue.reserve(graph.num_nodes);
  interruptible_for(graph.num_nodes, [&](int64_t node) {
    if (waits[node] == 0) queue.push_back(node);
  });
  InterruptPoll poll;
  std::vector<int64_t> sizes =
      expand(csr, queue, poll, [&](int64_t, int64_t i) { return --waits[csr.neighbours[i]] == 0; });
  return {std::move(sizes), std::move(queue), {}};
}

Frontiers depth_first(const Rows& graph, const Nodes& sources, bool with_reverse, bool with_nontree,
                      int64_t max_visits) {
  // The edges of a node that are still to be tried, as places in the CSR.
  struct Untried {
    int64_t next, end;
  };
  const Csr csr = graph.csr;
  Frontiers found;
  std::vector<int64_t> lengths;
  std::vector<Untried> path;
  // Marking a node with the search that saw it saves clearing the marks between searches.
  std::vector<int32_t> seen_by(graph.num_nodes, -1);
  InterruptPoll poll;

  for (int32_t source = 0; source < std::ssize(sources) && std::ssize(found.ids) <= max_visits;
       ++source) {
    int64_t step = 0;
    const auto record = [&](int64_t i, Label label) {
      if (step == std::ssize(found.sizes)) found.sizes.push_back(0);
      ++found.sizes[step++];
      found.ids.push_back(csr.edge_ids[i]);
      found.labels.push_back(label);
    };
    const auto enter = [&](int64_t node) {
      seen_by[node] = source;
      path.push_back({csr.offsets[node], csr.offsets[node + 1]});
    };
    enter(sources[source]);
    while (!path.empty()) {
      poll.after(1);
      if (path.back().next == path.back().end) {
        path.pop_back();
        if (with_reverse && !path.empty()) record(path.back().next - 1, Label::reverse);
      } else if (const int64_t i = path.back().next++; seen_by[csr.neighbours[i]] != source) {
        record(i, Label::forward);
        enter(csr.neighbours[i]);
      } else if (with_nontree) {
        record(i, Label::nontree);
      }
    }
    lengths.push_back(step);
  }
  if (lengths.size() > 1) return interleave(found, lengths);
  return found;
}

int64_t shortest_paths(const Rows& graph, const Nodes& sources, int64_t* distances, int64_t* paths,
                       int64_t width) {
  const Csr csr = graph.csr;
  int64_t longest = 0;
  Nodes queue;
  InterruptPoll poll;
  for (const int64_t source : sources) {
    interruptible_for(graph.num_nodes, [=](int64_t i) { distances[i] = -1; });
    interruptible_for(graph.num_nodes * width, [=](int64_t i) { paths[i] = -1; });
    poll.after(graph.num_nodes * (1 + width));
    distances[source] = 0;
    queue.assign(1, source);
    expand(csr, queue, poll, [&](int64_t from, int64_t i) {
      const int64_t node = csr.neighbours[i];
      if (distances[node] >= 0) return false;
      distances[node] = distances[from] + 1;
      if (width > 0) {
        *std::copy_n(paths + from * width, distances[from], paths + node * width) = csr.edge_ids[i];
        poll.after(distances[from]);
      }
      return true;
    });
    longest = std::max(longest, distances[queue.back()]);
    distances += graph.num_nodes;
    paths += graph.num_nodes * width;
  }
  return longest;
}

}  // namespace mpk
