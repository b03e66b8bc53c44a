#include "cpu/sampling.h"

#include <atomic>
#include <cmath>

#include "cpu/schedule.h"

namespace mpk {
namespace {

constexpr int64_t kSeedsAhead = 8;

// Some seeds, whose edges one thread packs at the start of the room that is reserved for them.
struct Shard {
  int64_t first_row, end_row, begin, end;
  int32_t bad_edge = kNoEdge;
  std::atomic<bool> drawn = false;
};

// Fills shards. Each thread has one, for its scratch memory.
class RowSampler {
 public:
  explicit RowSampler(const SampleRequest& request) : request_(request) {}

  // Leaves the end of each row in the offsets. All places are chosen, and their edges prefetched,
  // before any is read, so that the cache misses overlap.
  void draw(Shard& shard, const Sample& sample, bool counts_rows) {
    const int64_t* const offsets = request_.offsets;
    const int32_t *const neighbours = request_.neighbours, *const edge_ids = request_.edge_ids;
    int32_t* const places = sample.edge_ids;  // A relation's edges number below 2^31.
    int64_t end = shard.begin;
    bad_edge_ = kNoEdge;
    InterruptPoll poll;
    for (int64_t row = shard.first_row; row < shard.end_row; ++row) {
      if (row + kSeedsAhead < std::ssize(request_.seeds)) {
        __builtin_prefetch(offsets + request_.seeds[row + kSeedsAhead]);
      }
      const int32_t seed = request_.seeds[row];
      const Edges edges = within_range(request_.edges_of(seed));
      const int64_t start = edges.data() - edge_ids, begin = end;
      for (const int64_t stop = end + choose(row, edges, places + end); end < stop; ++end) {
        const int32_t place = places[end] += start;
        __builtin_prefetch(neighbours + place, 0, 2);
        __builtin_prefetch(edge_ids + place, 0, 2);
        sample.rows[end] = counts_rows ? row : seed;
      }
      sample.offsets[row + 1] = end;
      poll.after(edges.size() + request_.tags.biases.size() + end - begin);
    }
    for (int64_t i = shard.begin; i < end; ++i) {
      sample.neighbours[i] = neighbours[places[i]];
      sample.edge_ids[i] = edge_ids[places[i]];
    }
    shard.end = end;
    shard.bad_edge = bad_edge_;
  }

 private:
  using Edges = SampleRequest::Edges;

  Edges within_range(Edges edges) const {
    if (request_.first_edge == 0 && request_.end_edge == INT32_MAX) return edges;
    return {std::ranges::lower_bound(edges, request_.first_edge),
            std::ranges::lower_bound(edges, request_.end_edge)};
  }

  int64_t choose(int64_t row, Edges edges, int32_t* places) {
    if (request_.fanout.out_of(edges.size()) == 0 || bad_edge_ != kNoEdge) return 0;
    if (request_.rule != Rule::random) {
      const bool wide = request_.weights.dtype == DType::int64;  // A double would round these.
      return wide ? best(edges, integers_, places) : best(edges, reals_, places);
    }
    // Counting by row rather than by node gives a repeated seed independent draws.
    const RandomStream random(request_.key, row);
    if (const auto [bounds, biases] = request_.tags; bounds) {
      const int32_t* const own = bounds + row * (biases.size() + 1);
      return chooser_.by_tag(own, biases, request_.fanout, random, places);
    }
    request_.find_gaps(request_.seeds[row], edges, gaps_);
    return request_.weights.data ? by_weight(edges, random, places) : evenly(edges, random, places);
  }

  int64_t evenly(Edges edges, RandomStream random, int32_t* places) {
    const int64_t count =
        chooser_.evenly(edges.size() - gaps_.size(), request_.fanout, random, places);
    if (gaps_.empty()) return count;
    // Those are ranks among the edges that remain. Each moves past the gaps before it.
    for (size_t i = 0; i < gaps_.size(); ++i) gaps_[i] -= i;
    for (int32_t& rank : std::span(places, count)) {
      rank += std::ranges::upper_bound(gaps_, rank) - gaps_.begin();
    }
    return count;
  }

  int64_t by_weight(Edges edges, RandomStream random, int32_t* places) {
    if (!load(edges, reals_, [](double w) { return is_valid_weight(w); })) return 0;
    for (const int32_t gap : gaps_) reals_[gap] = 0;
    return chooser_.by_weight(reals_, request_.fanout, random, places);
  }

  template <class T>
  int64_t best(Edges edges, std::vector<T>& weights, int32_t* places) {
    if (!load(edges, weights, [](T w) { return !std::isnan(w); })) return 0;
    const bool ascending = request_.rule == Rule::smallest;
    return chooser_.best(std::span(weights), request_.fanout, ascending, places);
  }

  // Copies a row's weights, and tells whether all are valid. Rows that are not sampled go
  // unchecked.
  template <class T, class Test>
  bool load(Edges edges, std::vector<T>& weights, Test is_valid) {
    request_.gather_weights(edges, weights);
    const auto invalid = std::ranges::find_if_not(weights, is_valid);
    if (invalid != weights.end()) bad_edge_ = edges[invalid - weights.begin()];
    return invalid == weights.end();
  }

  const SampleRequest& request_;
  Chooser chooser_;
  std::vector<int32_t> gaps_;
  std::vector<double> reals_;
  std::vector<int64_t> integers_;
  int32_t bad_edge_ = kNoEdge;
};

// Moves a shard up to the rows before it, if those left room unused, and renumbers its neighbours.
void join(const Shard& shard, const Sample& sample, Renumbering* renumbering) {
  const int64_t begin = sample.offsets[shard.first_row], slack = shard.begin - begin;
  if (slack > 0) {
    for (int32_t* ids : {sample.rows, sample.neighbours, sample.edge_ids}) {
      std::copy(ids + shard.begin, ids + shard.end, ids + begin);
    }
    for (int64_t row = shard.first_row; row < shard.end_row; ++row)
      sample.offsets[row + 1] -= slack;
  }
  int32_t* const neighbours = sample.neighbours + begin;
  if (renumbering) renumbering->number(neighbours, shard.end - shard.begin, neighbours);
}

}  // namespace

void reserve_sample(const int64_t* offsets, std::span<const int32_t> seeds, Fanout fanout,
                    int64_t* reserved) {
  int64_t total = *reserved++ = 0;
  InterruptPoll poll;
  for (const int32_t seed : seeds) {
    poll.after(1);
    *reserved++ = total += fanout.out_of(offsets[seed + 1] - offsets[seed]);
  }
}

int32_t sample_edges(const SampleRequest& request, const Sample& sample, Renumbering* renumbering,
                     int threads) {
  const int64_t num_rows = request.seeds.size();
  std::vector<Shard> shards((num_rows + kRowsPerShard - 1) / kRowsPerShard);
  for (int64_t row = 0; Shard& shard : shards) {
    shard.first_row = row;
    shard.begin = sample.offsets[row];
    shard.end_row = row = std::min(row + kRowsPerShard, num_rows);
  }

  // New ids follow the order of first appearance, so one thread gives them all. It joins each
  // shard as soon as that is drawn, and draws too when none is. No thread ever waits.
  std::atomic<size_t> next = 0;
  size_t joined = 0;
  const auto join_drawn = [&] {
    for (; joined < shards.size() && shards[joined].drawn; ++joined) {
      check_interrupt();
      join(shards[joined], sample, renumbering);
    }
  };
  on_interruptible_team(threads_for(2 * sample.offsets[num_rows], threads), [&] {
    RowSampler sampler(request);
    for (size_t i; (i = next++) < shards.size();) {
      check_interrupt();
      sampler.draw(shards[i], sample, renumbering != nullptr);
      shards[i].drawn = true;
      if (thread_number() == 0) join_drawn();
    }
  });
  join_drawn();

  const auto bad = std::ranges::find_if(shards, [](auto& c) { return c.bad_edge != kNoEdge; });
  return bad == shards.end() ? kNoEdge : bad->bad_edge;
}

}  // namespace mpk
