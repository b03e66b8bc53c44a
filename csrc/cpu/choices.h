// Ways to choose among the edges of one row. Each writes places (positions within the row), and
// returns how many.
#pragma once

#include <algorithm>
#include <cstdint>
#include <numeric>
#include <span>
#include <utility>
#include <vector>

#include "cpu/interrupts.h"
#include "cpu/random_stream.h"

namespace mpk {

// How many of a row's edges to take. A negative number takes them all, once each.
struct Fanout {
  int64_t number;
  bool replace;

  bool repeats() const { return replace && number >= 0; }
  int64_t out_of(int64_t edges) const {
    return edges == 0 || number < 0 ? edges : replace ? number : std::min(number, edges);
  }
};

// Holds the scratch memory of one thread.
class Chooser {
 public:
  int64_t evenly(int64_t edges, Fanout fanout, RandomStream random, int32_t* places) {
    const int64_t count = fanout.out_of(edges);
    if (fanout.repeats()) {
      for (int64_t i = 0; i < count; ++i) places[i] = random.below(edges);
    } else if (count == edges) {
      std::iota(places, places + count, 0);
    } else {
      // Floyd's algorithm: one draw for each place, however long the row.
      if (std::ssize(taken_) <= edges / 64) taken_.resize(edges / 64 + 1);
      uint64_t* taken = taken_.data();
      for (uint64_t i = 0, last = edges - count; last < uint64_t(edges); ++i, ++last) {
        const uint64_t drawn = random.below(last + 1);
        const uint64_t place = taken[drawn / 64] >> drawn % 64 & 1 ? last : drawn;
        taken[place / 64] |= uint64_t{1} << place % 64;
        places[i] = place;
      }
      for (int64_t i = 0; i < count; ++i) taken[places[i] / 64] = 0;
    }
    return count;
  }

  // The weights are finite and not negative. They are overwritten.
  int64_t by_weight(std::span<double> weights, Fanout fanout, RandomStream random,
                    int32_t* places) {
    const int64_t positive = std::ranges::count_if(weights, [](double w) { return w > 0; });
    const int64_t count = fanout.out_of(positive);
    if (count == positive && !fanout.repeats()) {
      for (int64_t i = 0, place = 0; i < count; ++place) {
        places[i] = place;
        i += weights[place] > 0;
      }
      return count;
    }
    // An edge that comes up twice is drawn again. Once half of the weight is gone, so that most
    // draws would be, the rest is added up afresh.
    InterruptPoll poll;
    for (int64_t i = 0; i < count; poll.after(weights.size())) {
      const double scale = add_up(weights), total = sums_.back();
      for (double gone = 0; i < count && 2 * gone < total; poll.after(1)) {
        const int64_t place = first_above(random.unit() * total);
        if (weights[place] == 0) continue;
        places[i++] = place;
        if (!fanout.replace) gone += std::exchange(weights[place], 0) * scale;
      }
    }
    return count;
  }

  // As by_weight, where the places from bounds[i] up to bounds[i + 1] all weigh biases[i]. It first
  // draws how many each tag gives, so the cost does not grow with the row.
  int64_t by_tag(const int32_t* bounds, std::span<const double> biases, Fanout fanout,
                 RandomStream random, int32_t* places) {
    const auto size_of = [&](size_t tag) {
      return biases[tag] > 0 ? bounds[tag + 1] - bounds[tag] : 0;
    };
    int64_t positive = 0;
    for (size_t tag = 0; tag < biases.size(); ++tag) positive += size_of(tag);
    const int64_t count = fanout.out_of(positive);
    const bool takes_all = count == positive && !fanout.repeats();
    draws_.assign(biases.size(), 0);
    masses_.resize(biases.size());
    InterruptPoll poll;
    for (int64_t i = 0; i < count && !takes_all; poll.after(biases.size())) {
      const auto mass_of = [&](size_t tag) {
        return biases[tag] * (size_of(tag) - (fanout.replace ? 0 : draws_[tag]));
      };
      for (size_t tag = 0; tag < biases.size(); ++tag) masses_[tag] = mass_of(tag);
      const double scale = add_up(masses_), total = sums_.back();
      for (double gone = 0; i < count && 2 * gone < total; poll.after(1)) {
        const int64_t tag = first_above(random.unit() * total);
        if (random.unit() * masses_[tag] >= mass_of(tag)) continue;  // an edge that is taken
        ++draws_[tag], ++i;
        if (!fanout.replace) gone += biases[tag] * scale;
      }
    }
    for (size_t tag = 0; tag < biases.size(); ++tag) {
      if (!takes_all && draws_[tag] == 0) continue;
      const Fanout own = {takes_all ? -1 : draws_[tag], fanout.replace};
      int32_t* const end = places + evenly(size_of(tag), own, {random.bits(), 0}, places);
      for (; places < end; ++places) *places += bounds[tag];
    }
    return count;
  }

  // The largest weights or the smallest, best first. Ties go to the earlier place.
  template <class T>
  int64_t best(std::span<T> weights, Fanout fanout, bool ascending, int32_t* places) {
    const int64_t count = fanout.out_of(weights.size());
    order_.resize(weights.size());
    std::iota(order_.begin(), order_.end(), 0);
    std::ranges::partial_sort(order_, order_.begin() + count, [&](int32_t a, int32_t b) {
      return weights[a] == weights[b] ? a < b : (weights[a] < weights[b]) == ascending;
    });
    std::copy_n(order_.begin(), count, places);
    return count;
  }

 private:
  // Fills in the running sums, at a scale that keeps them from overflowing or being subnormal.
  double add_up(std::span<const double> weights) {
    const double largest = std::ranges::max(weights);
    const double scale = largest > 0x1p900 ? 0x1p-200 : largest < 0x1p-900 ? 0x1p200 : 1;
    sums_.resize(weights.size());
    double sum = 0;
    for (size_t i = 0; i < weights.size(); ++i) sums_[i] = sum += weights[i] * scale;
    return scale;
  }

  // A binary search with no branch on the random value, which is below the last sum.
  int64_t first_above(double value) const {
    int64_t first = 0;
    for (int64_t length = sums_.size(); length > 1; length -= length / 2) {
      first += -int64_t{sums_[first + length / 2 - 1] <= value} & length / 2;
    }
    return first;
  }

  std::vector<uint64_t> taken_;  // a bit for each place, all clear between rows
  std::vector<double> sums_, masses_;
  std::vector<int32_t> order_, draws_;
};

}  // namespace mpk
