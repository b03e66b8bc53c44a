#include "cpu/labor.h"

#include <cmath>
#include <functional>
#include <numeric>

#include "cpu/schedule.h"

namespace mpk {
namespace {

using LaborEdges = std::vector<LaborEdge>;

template <class Edges, class Body>
void for_each_labor_row(Edges& edges, Body body) {
  for (auto first = edges.begin(), end = first; first != edges.end(); first = end) {
    end = std::find_if(first, edges.end(), [&](auto& edge) { return edge.row != first->row; });
    body(std::span(first, end));
  }
}

// The factor on a row's chances that gives its estimate the variance of `fanout` even draws from
// the `count` edges that have weight. It is found from below: each round solves for it exactly,
// given the edges that have become certain.
template <class Edge, class Field>
double scale_of(std::span<Edge> row, double count, double fanout, Field weight, Field chance,
                InterruptPoll& poll) {
  for (double scale = 0;;) {
    poll.after(row.size());
    double total = 0, needed = 0, allowed = 0, likeliest = 0;
    for (const Edge& edge : row) {
      const double w = std::invoke(weight, edge), p = std::invoke(chance, edge);
      total += w;
      if (scale * p >= 1) continue;
      needed += w == p ? w : w * w / p;
      allowed += w * w;
      likeliest = std::max(likeliest, p);
    }
    scale = std::max(scale, needed / (allowed + total * total * (1 / fanout - 1 / count)));
    if (scale * likeliest < 1) return scale;
  }
}

void calibrate(std::span<LaborEdge> row, double fanout, InterruptPoll& poll) {
  if (row.size() <= fanout) {
    for (LaborEdge& edge : row) edge.chance = fanout / row.size();
    return;
  }
  const auto scale =
      scale_of(row, row.size(), fanout, &LaborEdge::weight, &LaborEdge::chance, poll);
  for (LaborEdge& edge : row) edge.chance *= scale;
}

// Lists and draws edges. Each shard has one, for its scratch memory.
class LaborDrawer {
 public:
  LaborDrawer(const SampleRequest& request, const LaborOptions& options, double fanout)
      : request_(request), options_(options), fanout_(fanout) {}

  // Adds a row's edges: those drawn, or all candidates if their chances are yet to be optimised.
  // Returns an edge whose weight is bad, or -1.
  int32_t add_row(int32_t row, LaborEdges& edges) {
    const int32_t seed = request_.seeds[row];
    const auto ids = request_.edges_of(seed);
    poll_.after(ids.size());
    if (ids.empty() || fanout_ == 0) return kNoEdge;
    request_.find_gaps(seed, ids, gaps_);
    if (!request_.weights.data) {
      const double chance = fanout_ / std::max<size_t>(ids.size() - gaps_.size(), 1);
      add_edges(row, edges, [=](int64_t) { return std::pair(1.0, chance); });
      return kNoEdge;
    }

    request_.gather_weights(ids, weights_);
    for (const int32_t gap : gaps_) weights_[gap] = 0;
    double largest = std::numeric_limits<double>::min();
    int64_t count = 0;
    for (size_t i = 0; i < ids.size(); ++i) {
      if (!is_valid_weight(weights_[i])) return ids[i];
      largest = std::max(largest, weights_[i]);
      count += weights_[i] > 0;
    }
    // Weights count relative to the largest, and as at least 1e-100, so that no sum overflows.
    const auto relative = [unit = 1 / largest](double weight) { return weight * unit; };
    const bool takes_all = count <= fanout_;
    const double scale =
        takes_all ? 0 : scale_of(std::span(weights_), count, fanout_, relative, relative, poll_);
    const double certain = takes_all ? fanout_ / std::max<int64_t>(count, 1) : 0;
    add_edges(row, edges, [&](int64_t i) {
      const double weight = std::max(relative(weights_[i]), 1e-100);
      return std::pair(weight, weights_[i] > 0 ? scale * weight + certain : 0);
    });
    return kNoEdge;
  }

  void drop_undrawn(LaborEdges& edges) const {
    std::erase_if(edges, [&](auto& edge) { return variate(edge.neighbour) >= edge.chance; });
  }

 private:
  template <class WeightAndChance>
  void add_edges(int32_t row, LaborEdges& edges, WeightAndChance at) {
    const auto ids = request_.edges_of(request_.seeds[row]);
    const int32_t* const neighbours = request_.neighbours + (ids.data() - request_.edge_ids);
    places_.resize(std::max(places_.size(), ids.size()));
    size_t count = 0;
    interruptible_for(ids.size(), [&](int64_t i) {
      places_[count] = i;  // A draw cannot be predicted, so nothing branches on it.
      count += (options_.iterations ? 0 : variate(neighbours[i])) < at(i).second;
    });
    for (const int32_t i : std::span(places_).first(count)) {
      if (std::ranges::binary_search(gaps_, i)) continue;
      edges.push_back({row, neighbours[i], ids[i], at(i).first, at(i).second});
    }
  }

  // As the fraction grows from 0 to 1, the nodes pass one by one from the first key to the second.
  double variate(int32_t node) const {
    RandomStream random(request_.key, node);
    const double first = random.unit(), fraction = options_.second_fraction;
    const bool has_passed = fraction > 0 && random.unit() < fraction;
    return has_passed ? RandomStream(options_.second_key, node).unit() : first;
  }

  const SampleRequest& request_;
  const LaborOptions options_;
  const double fanout_;
  std::vector<int32_t> gaps_, places_;
  std::vector<double> weights_;
  InterruptPoll poll_;
};

// Each neighbour's position among the distinct ones, by shard, and how many those are.
std::pair<std::vector<std::vector<int32_t>>, int64_t> number_neighbours(
    const std::vector<LaborEdges>& shards, int64_t num_edges, int64_t num_neighbours) {
  std::vector<int32_t> old_ids(std::min(num_edges, num_neighbours) + 1);
  Renumbering renumbering(num_neighbours, old_ids.size() - 1, old_ids.data());
  std::vector<std::vector<int32_t>> nodes;
  for (const LaborEdges& edges : shards) {
    check_interrupt();
    std::vector<int32_t>& ids = nodes.emplace_back(edges.size());
    std::ranges::transform(edges, ids.begin(), &LaborEdge::neighbour);
    renumbering.number(ids.data(), ids.size(), ids.data());
  }
  return {std::move(nodes), renumbering.size()};
}

// A node is in the sample as often as its likeliest edge, so its other edges can have that chance
// for nothing. Their rows then need less of the other nodes.
void optimise_chances(std::vector<LaborEdges>& shards, int64_t num_edges, double fanout,
                      const LaborOptions& options, int threads) {
  constexpr double kLeastSaving = 1e-4;
  const auto numbered = number_neighbours(shards, num_edges, options.num_neighbours);
  const auto& nodes = numbered.first;
  std::vector<double> chances;
  double expected_nodes = INFINITY;
  for (int64_t iteration = 0; iteration != options.iterations; ++iteration) {
    chances.assign(numbered.second, 0);
    parallel_for(shards.size(), 1, [&](int64_t shard) {
      for (const int32_t* node = nodes[shard].data(); const LaborEdge& edge : shards[shard]) {
        double& chance = chances[*node++];
        chance = std::max(chance, edge.chance);
      }
    });
    parallel_for(shards.size(), threads, [&](int64_t shard) {
      const int32_t* node = nodes[shard].data();
      InterruptPoll poll;
      for_each_labor_row(shards[shard], [&](std::span<LaborEdge> row) {
        for (LaborEdge& edge : row) edge.chance = chances[*node++];
        calibrate(row, fanout, poll);
      });
    });
    const double before = std::exchange(expected_nodes, 0);
    for (const double chance : chances) expected_nodes += std::min(chance, 1.0);
    if (expected_nodes >= (1 - kLeastSaving) * before) break;
  }
}

}  // namespace

LaborSample::LaborSample(const SampleRequest& request, const LaborOptions& options, int threads)
    : num_rows_(request.seeds.size()),
      shards_((num_rows_ + kRowsPerShard - 1) / kRowsPerShard),
      bad_edges_(shards_.size(), kNoEdge) {
  const double fanout = request.fanout.number < 0 ? INT32_MAX : request.fanout.number;
  threads = threads_for(32 * num_rows_, threads);
  parallel_for(shards_.size(), threads, [&](int64_t shard) {
    const int64_t first = shard * kRowsPerShard, end = std::min(first + kRowsPerShard, num_rows_);
    int64_t room = 0;
    for (const int32_t seed : request.seeds.subspan(first, end - first)) {
      const int64_t degree = request.edges_of(seed).size();
      room += options.iterations ? degree : std::min(degree, 2 * request.fanout.out_of(degree));
      __builtin_prefetch(request.neighbours + request.offsets[seed], 0, 2);
      __builtin_prefetch(request.edge_ids + request.offsets[seed], 0, 2);
    }
    LaborEdges edges;
    edges.reserve(room);
    LaborDrawer drawer(request, options, fanout);
    for (int64_t row = first; row < end && bad_edges_[shard] == kNoEdge; ++row) {
      if (const int32_t bad = drawer.add_row(row, edges); bad != kNoEdge) bad_edges_[shard] = bad;
    }
    shards_[shard] = std::move(edges);
  });
  if (!options.iterations || bad_edge() != kNoEdge) return;
  optimise_chances(shards_, size(), fanout, options, threads);
  const LaborDrawer drawer(request, options, fanout);
  parallel_for(shards_.size(), threads,
               [&](int64_t shard) { drawer.drop_undrawn(shards_[shard]); });
}

int64_t LaborSample::size() const {
  return std::transform_reduce(shards_.begin(), shards_.end(), int64_t{0}, std::plus(),
                               [](auto& edges) { return std::ssize(edges); });
}

int32_t LaborSample::bad_edge() const {
  const auto bad = std::ranges::find_if(bad_edges_, [](int32_t id) { return id != kNoEdge; });
  return bad == bad_edges_.end() ? kNoEdge : *bad;
}

void LaborSample::write(const Sample& sample, double* importances) const {
  std::fill_n(sample.offsets, num_rows_ + 1, 0);
  int64_t end = 0;
  for (const LaborEdges& edges : shards_) {
    check_interrupt();
    for_each_labor_row(edges, [&](std::span<const LaborEdge> row) {
      sample.offsets[row[0].row + 1] = row.size();
      const int64_t first = end;
      double total = 0;
      for (const LaborEdge& edge : row) {
        sample.rows[end] = edge.row;
        sample.neighbours[end] = edge.neighbour;
        sample.edge_ids[end] = edge.id;
        if (importances) total += importances[end] = edge.weight / std::min(edge.chance, 1.0);
        ++end;
      }
      for (int64_t i = first; importances && i < end; ++i) importances[i] *= row.size() / total;
    });
  }
  std::partial_sum(sample.offsets, sample.offsets + num_rows_ + 1, sample.offsets);
}

}  // namespace mpk
