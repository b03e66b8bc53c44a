#include "cpu/geometry.h"

#include <limits>
#include <span>
#include <utility>
#include <vector>

#include "cpu/random_stream.h"
#include "cpu/schedule.h"

namespace mpk {
namespace {

typedef float FourFloats __attribute__((vector_size(16)));
typedef double TwoDoubles __attribute__((vector_size(16)));

// A cloud whose points stand side by side in vectors, with their distances from the chosen ones.
template <class T>
class PackedCloud {
 public:
  PackedCloud(const T* points, int64_t num_points, int64_t width)
      : width_(width), num_groups_((num_points + kLanes - 1) / kLanes) {
    groups_.resize(num_groups_ * (width + 1));
    interruptible_for(num_groups_ * kLanes, [&](int64_t point) {
      Lanes* const group = &groups_[point / kLanes * (width + 1)];
      const bool is_real = point < num_points;
      for (int64_t i = 0; is_real && i < width; ++i) group[i][point % kLanes] = *points++;
      group[width][point % kLanes] = is_real ? std::numeric_limits<T>::infinity() : -1;
    });
  }

  // Chooses `point`, and returns the point that is then farthest. A width of 0 stands for any.
  template <int64_t kWidth>
  int64_t choose(int64_t point) {
    const int64_t width = kWidth ? kWidth : width_;
    centre_.resize(width);
    Lanes* __restrict const centre = centre_.data();
    Lanes* __restrict group = groups_.data();
    for (int64_t i = 0; i < width; ++i) {
      centre[i] = Lanes{} + group[point / kLanes * (width + 1) + i][point % kLanes];
    }
    Lanes largest = Lanes{} - 1;
    decltype(largest < largest) where{}, here{};
    for (int64_t left = num_groups_; left > 0; --left, group += width + 1, here += 1) {
      Lanes distance{};
#pragma GCC unroll 4
      for (int64_t i = 0; i < width; ++i) {
        distance += (group[i] - centre[i]) * (group[i] - centre[i]);
      }
      const Lanes nearest = group[width] = distance < group[width] ? distance : group[width];
      where = nearest > largest ? here : where;
      largest = nearest > largest ? nearest : largest;
    }
    std::pair<T, int64_t> best{0, 0};  // negated, so that the least is the farthest and the first
    for (int lane = 0; lane < kLanes; ++lane) {
      best = std::min(best, {-largest[lane], int64_t{where[lane]} * kLanes + lane});
    }
    return best.second;
  }

 private:
  using Lanes = std::conditional_t<std::is_same_v<T, float>, FourFloats, TwoDoubles>;
  static constexpr int kLanes = sizeof(Lanes) / sizeof(T);

  int64_t width_, num_groups_;
  std::vector<Lanes> groups_, centre_;  // A group is its coordinates, and then its distances.
};

constexpr int32_t kUnmatched = -1;

std::vector<int32_t> shuffled_nodes(int64_t num_nodes, RandomStream& random) {
  std::vector<int32_t> order(num_nodes);
  interruptible_for(num_nodes, [&](int64_t i) {
    order[i] = i;
    std::swap(order[i], order[random.below(i + 1)]);
  });
  return order;
}

}  // namespace

template <class T>
void farthest_points(const PointClouds<T>& clouds, int64_t count, int64_t* chosen, int threads) {
  const int64_t size = clouds.num_points * clouds.width;
  const int64_t work = std::min<double>(1.0 * clouds.num_clouds * size * count, 0x1p60);
  parallel_for(clouds.num_clouds, threads_for(work / 4, threads), [&](int64_t i) {
    PackedCloud<T> cloud(clouds.coordinates + i * size, clouds.num_points, clouds.width);
    InterruptPoll poll;
    for (int64_t* point = chosen + i * count; point + 1 < chosen + (i + 1) * count; ++point) {
      point[1] =
          clouds.width == 3 ? cloud.template choose<3>(*point) : cloud.template choose<0>(*point);
      poll.after(size + clouds.num_points);
    }
  });
}

template void farthest_points(const PointClouds<float>&, int64_t, int64_t*, int);
template void farthest_points(const PointClouds<double>&, int64_t, int64_t*, int);

void match_neighbours(const Csr& csr, int64_t num_nodes, const double* weights, uint64_t key,
                      int32_t* labels) {
  std::fill_n(labels, num_nodes, kUnmatched);
  RandomStream random(key, 0);
  std::vector<int32_t> places;  // of the edges to free neighbours
  InterruptPoll poll;
  for (const int32_t node : shuffled_nodes(num_nodes, random)) {
    poll.after(1);
    if (labels[node] != kUnmatched) continue;
    labels[node] = node;  // which also rules out its self-loops
    const int64_t first = csr.offsets[node], end = csr.offsets[node + 1];
    poll.after(end - first);
    places.resize(std::max<size_t>(places.size(), end - first));
    int64_t count = 0;
    for (int64_t place = first; place < end; ++place) {
      places[count] = place;
      count += labels[csr.neighbours[place]] == kUnmatched;
    }
    if (count == 0) continue;
    const auto weight_at = [&](int32_t place) { return weights[csr.edge_ids[place]]; };
    const int32_t place = weights ? std::ranges::max(std::span(places).first(count), {}, weight_at)
                                  : places[random.below(count)];
    labels[node] = labels[csr.neighbours[place]] = std::min(node, csr.neighbours[place]);
  }
}

}  // namespace mpk
