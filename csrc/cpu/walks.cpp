// A step waits for two loads from anywhere in the graph, and the next step waits for it. So walks
// advance in groups: each pass over a group asks for the memory that the next pass will read.

#include "cpu/walks.h"

#include <span>

#include "cpu/random_stream.h"
#include "cpu/schedule.h"
#include "cpu/walk_weights.h"

namespace mpk {
namespace {

constexpr int64_t kGroupSize = 128;
constexpr int64_t kWorkOfStep = 4;

// A binary search in progress, for the last value that is at most the target.
template <class T>
struct Bisection {
  const T* found;
  int64_t size;
  T target;
};

struct Walker {
  RandomStream random{0, 0};
  int32_t row = 0;  // in its group
  int32_t node = 0, previous = 0;
  bool rejects = false;  // the drawn edge, in node2vec
  int64_t edge = 0;      // the one drawn, as a position in the CSR
};

using Walkers = std::span<Walker>;
using CdfTables = std::vector<std::unique_ptr<CdfTable>>;

// Advances all searches in turns, so that their cache misses overlap.
template <class T>
void finish_together(std::span<Bisection<T>> searches) {
  Bisection<T>* open[kGroupSize];
  size_t count = 0;
  for (Bisection<T>& search : searches) {
    open[count] = &search;
    count += search.size > 1;
    __builtin_prefetch(search.found + search.size / 2);
  }
  while (count) {
    for (Bisection<T>* search : std::span(open, std::exchange(count, 0))) {
      const int64_t half = search->size / 2;
      search->found += half * (search->found[half] <= search->target);
      search->size -= half;
      open[count] = search;
      count += search->size > 1;
      __builtin_prefetch(search->found + search->size / 2);
    }
  }
}

// Moves the walkers that pass the test to the front, and returns them.
template <class Test>
Walkers keep(Walkers walkers, Test test) {
  size_t count = walkers.size();
  for (size_t i = 0; i < count;) {
    if (test(walkers[i])) {
      ++i;
    } else {
      std::swap(walkers[i], walkers[--count]);
    }
  }
  return walkers.first(count);
}

// RandomStream edges of one relation.
struct Step {
  const Relation& relation;
  CdfTable* cdfs;  // null for equal weights
  bool wants_edge_ids;

  int64_t degree(int32_t node) const { return relation.offsets[node + 1] - relation.offsets[node]; }

  void prefetch(int32_t node) const {
    __builtin_prefetch(relation.offsets + node);
    if (cdfs) cdfs->prefetch(node);
  }

  void choose(Walker& walker, int64_t place_in_row) const {
    walker.edge = relation.offsets[walker.node] + place_in_row;
    __builtin_prefetch(relation.neighbours + walker.edge);
    if (wants_edge_ids) __builtin_prefetch(relation.edge_ids + walker.edge);
  }

  // Returns the walkers that have an edge to take.
  Walkers draw(Walkers walkers) const {
    return cdfs ? draw_by_weight(walkers) : draw_evenly(walkers);
  }

  Walkers draw_evenly(Walkers walkers) const {
    return keep(walkers, [&](Walker& walker) {
      const int64_t count = degree(walker.node);
      if (count) choose(walker, walker.random.below(count));
      return count > 0;
    });
  }

  Walkers draw_by_weight(Walkers walkers) const {
    const double* rows[kGroupSize];
    Bisection<double> searches[kGroupSize];
    size_t count = 0;
    walkers = keep(walkers, [&](Walker& walker) {
      const double* row = rows[count] = cdfs->find(walker.node);
      if (row) searches[count++] = {row, degree(walker.node), walker.random.unit()};
      return row != nullptr;
    });
    finish_together(std::span(searches, count));
    for (size_t i = 0; i < count; ++i) choose(walkers[i], searches[i].found - rows[i]);
    return walkers;
  }
};

// node2vec by rejection sampling: a walker accepts a drawn edge with the probability of its bias.
struct BiasedStep {
  const Step& plain;
  const Bias& bias;
  InterruptPoll& poll;

  Walkers draw(Walkers walkers) const {
    walkers = plain.draw(walkers);
    Walkers undecided = rejecting(walkers);
    for (int64_t tries = 1; !undecided.empty(); ++tries) {
      poll.after(undecided.size());
      // An extreme bias could reject for ever. Give up once that has cost more than a scan.
      undecided = keep(undecided, [&](Walker& walker) {
        const bool gives_up = tries > 8 + plain.degree(walker.node);
        if (gives_up) draw_by_scan(walker);
        return !gives_up;
      });
      undecided = rejecting(plain.draw(undecided));
    }
    return walkers;
  }

  std::span<const int32_t> near_nodes(const Walker& walker) const {
    return {bias.predecessors + bias.offsets[walker.previous],
            bias.predecessors + bias.offsets[walker.previous + 1]};
  }

  Walkers rejecting(Walkers walkers) const {
    Bisection<int32_t> searches[kGroupSize];
    Walker* searchers[kGroupSize];
    size_t count = 0;
    for (Walker& walker : walkers) {
      const int32_t next = plain.relation.neighbours[walker.edge];
      const double threshold = walker.random.unit();
      const auto near = near_nodes(walker);
      walker.rejects = threshold >= (next == walker.previous ? bias.back : bias.far);
      // Search only if being near would change the answer.
      if (next != walker.previous && (threshold >= bias.near) != walker.rejects && !near.empty()) {
        searchers[count] = &walker;
        searches[count++] = {near.data(), std::ssize(near), next};
      }
    }
    finish_together(std::span(searches, count));
    for (size_t i = 0; i < count; ++i) {
      searchers[i]->rejects ^= *searches[i].found == searches[i].target;
    }
    return keep(walkers, [](const Walker& walker) { return walker.rejects; });
  }

  // Weighted reservoir sampling: each edge replaces the choice with the probability of its weight
  // over the sum of the weights so far.
  void draw_by_scan(Walker& walker) const {
    const int32_t* row = plain.relation.neighbours + plain.relation.offsets[walker.node];
    const double* cdf = plain.cdfs ? plain.cdfs->find(walker.node) : nullptr;
    const int64_t degree = plain.degree(walker.node);
    double total = 0;
    for (int64_t k = 0; k < degree; ++k, poll.after(1)) {
      double weight = cdf ? (k + 1 < degree ? cdf[k + 1] : 1) - cdf[k] : 1;
      weight *= row[k] == walker.previous                                ? bias.back
                : std::ranges::binary_search(near_nodes(walker), row[k]) ? bias.near
                                                                         : bias.far;
      total += weight;
      if (walker.random.unit() * total < weight) plain.choose(walker, k);
    }
  }
};

// Takes the walks from `first` on, whose rows begin at `nodes` and `edges`.
template <class Id>
void walk_group(const Walks& walks, const CdfTables& tables, int64_t first, Id* nodes, Id* edges) {
  const int64_t length = walks.length, count = std::min(kGroupSize, walks.count - first);
  const auto step_at = [&](int64_t step) {
    const int type = walks.metapath[step % walks.metapath.size()];
    return Step{walks.relations[type], tables[type].get(), edges != nullptr};
  };

  std::fill_n(nodes, count * (length + 1), -1);
  if (edges) std::fill_n(edges, count * length, -1);
  Walker group[kGroupSize];
  for (int32_t row = 0; row < count; ++row) {
    group[row] = {RandomStream(walks.key, first + row), row, walks.starts[first + row]};
    nodes[row * (length + 1)] = group[row].node;
  }

  Walkers walkers(group, count);
  InterruptPoll poll;
  for (int64_t step = 0; step < length && !walkers.empty(); ++step) {
    poll.after(walkers.size());
    if (const double stop = walks.stops[step % walks.stops.size()]; stop > 0) {
      walkers = keep(walkers, [&](Walker& walker) { return walker.random.unit() >= stop; });
    }
    const Step now = step_at(step), next = step_at(std::min(step + 1, length - 1));
    const bool biased = walks.bias && step > 0;
    walkers = biased ? BiasedStep{now, *walks.bias, poll}.draw(walkers) : now.draw(walkers);
    for (Walker& walker : walkers) {
      walker.previous = std::exchange(walker.node, now.relation.neighbours[walker.edge]);
      next.prefetch(walker.node);
      if (walks.bias) __builtin_prefetch(walks.bias->offsets + walker.previous);
      nodes[walker.row * (length + 1) + step + 1] = walker.node;
      if (edges) edges[walker.row * length + step] = now.relation.edge_ids[walker.edge];
    }
  }
}

}  // namespace

template <class Id>
std::optional<BadWeights> random_walks(const Walks& walks, Id* nodes, Id* edges, int threads) {
  const int64_t steps = walks.count * walks.length;
  CdfTables tables;
  for (const Relation& relation : walks.relations) {
    tables.push_back(relation.weights.data ? std::make_unique<CdfTable>(relation, steps) : nullptr);
  }
  const int64_t groups = (walks.count + kGroupSize - 1) / kGroupSize;
  parallel_for(groups, threads_for(kWorkOfStep * steps, threads), [&](int64_t group) {
    const int64_t first = group * kGroupSize;
    walk_group(walks, tables, first, nodes + first * (walks.length + 1),
               edges ? edges + first * walks.length : nullptr);
  });
  for (int relation = 0; relation < std::ssize(tables); ++relation) {
    if (!tables[relation]) continue;
    if (const auto node = tables[relation]->lowest_bad_node()) return BadWeights{relation, *node};
  }
  return std::nullopt;
}

template std::optional<BadWeights> random_walks(const Walks&, int32_t*, int32_t*, int);
template std::optional<BadWeights> random_walks(const Walks&, int64_t*, int64_t*, int);

void most_visited(const int32_t* visits, int64_t num_rows, int64_t width, int64_t most,
                  int32_t* nodes, int32_t* counts, int threads) {
  constexpr uint64_t kOneVisit = uint64_t{1} << 32;
  const int parts = threads_for(kWorkOfStep * num_rows * width, threads);
  const uint64_t size = std::bit_ceil<uint64_t>(2 * width);
  // A hash table for each thread. An entry has the count above the node, so it sorts by both.
  std::vector<uint64_t> tables(parts * size);
  parallel_for(parts, parts, [&](int64_t part) {
    const std::span table(tables.data() + part * size, size);
    InterruptPoll poll;
    for (int64_t row = num_rows * part / parts; row < num_rows * (part + 1) / parts; ++row) {
      for (const int32_t node : std::span(visits + row * width, width)) {
        if (node < 0) continue;
        uint64_t place = hash_of(node) & (size - 1);
        while (table[place] && static_cast<int32_t>(table[place]) != node) {
          place = (place + 1) & (size - 1);
        }
        table[place] = (table[place] | node) + kOneVisit;
      }
      int64_t distinct = 0;
      for (uint64_t& place : table) {
        const uint64_t entry = table[distinct] = std::exchange(place, 0);
        distinct += entry != 0;
      }
      const auto ranked = table.first(std::max(distinct, most));
      std::ranges::partial_sort(ranked, ranked.begin() + most, std::greater());
      for (int64_t k = 0; k < most; ++k) {
        nodes[row * most + k] = static_cast<int32_t>(ranked[k]);
        counts[row * most + k] = static_cast<int32_t>(ranked[k] >> 32);
      }
      std::ranges::fill(ranked, 0);
      poll.after(width);
    }
  });
}

}  // namespace mpk
