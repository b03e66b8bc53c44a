#include "cpu/small_graphs.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "cpu/sort.h"

namespace mpk {
namespace {

// Holds the points by coordinate, so that the loop over them is a vector loop in any dimension.
template <class T>
class SquaredDistances {
 public:
  explicit SquaredDistances(Points<T> points)
      : points_(points), columns_(points.count * points.dims), row_(points.count) {
    for (int64_t i = 0; i < points.count; ++i) {
      for (int64_t d = 0; d < points.dims; ++d) {
        columns_[d * points.count + i] = points.data[i * points.dims + d];
      }
    }
  }

  // From one point to all. The next call reuses the memory.
  T* from(int64_t point) {
    const int64_t count = points_.count;
    T* row = row_.data();
    std::fill_n(row, count, T{0});
    for (int64_t d = 0; d < points_.dims; ++d) {
      const T *column = columns_.data() + d * count, own = column[point];
      for (int64_t i = 0; i < count; ++i) row[i] += (column[i] - own) * (column[i] - own);
    }
    return row;
  }

 private:
  Points<T> points_;
  std::vector<T> columns_, row_;
};

void add(EdgeList& edges, int64_t src, int64_t dst) {
  edges.src.push_back(int32_t(src));
  edges.dst.push_back(int32_t(dst));
}

}  // namespace

EdgeList line_graph(const int32_t* src, const int32_t* dst, int64_t num_edges, int64_t num_nodes,
                    bool backtracking) {
  std::vector<int64_t> offsets(num_nodes + 1);
  std::vector<int32_t> neighbours(num_edges), edge_ids(num_edges);
  sort_edges(src, dst, num_edges, num_nodes, {offsets.data(), neighbours.data(), edge_ids.data()},
             1);
  EdgeList lines;
  for (int64_t edge = 0; edge < num_edges; ++edge) {
    for (int64_t i = offsets[dst[edge]]; i < offsets[dst[edge] + 1]; ++i) {
      if (backtracking ? edge_ids[i] != edge : neighbours[i] != src[edge]) {
        add(lines, edge, edge_ids[i]);
      }
    }
  }
  return lines;
}

template <class T>
EdgeList knn_graph(Points<T> points, const std::vector<int64_t>& set_sizes, int64_t k,
                   bool exclude_self) {
  const int64_t wanted = k + exclude_self;
  std::vector<std::pair<T, int32_t>> ranked;
  EdgeList edges;
  int64_t first = 0;
  for (const int64_t size : set_sizes) {
    SquaredDistances<T> distances({points.data + first * points.dims, size, points.dims});
    ranked.resize(size);
    for (int64_t point = 0; point < size; ++point) {
      T* row = distances.from(point);
      row[point] = -1;  // before its duplicates
      for (int32_t i = 0; i < size; ++i) ranked[i] = {row[i], i};
      std::partial_sort(ranked.begin(), ranked.begin() + wanted, ranked.end());
      for (int64_t i = exclude_self; i < wanted; ++i) {
        add(edges, first + ranked[i].second, first + point);
      }
    }
    first += size;
  }
  return edges;
}

template <class T>
EdgeList radius_graph(Points<T> points, T radius, bool self_loops) {
  // The square is rounded, so it only rules out the points that are clearly too far.
  const T reach = radius * radius * T(1.001) + std::numeric_limits<T>::min();
  SquaredDistances<T> distances(points);
  EdgeList edges;
  for (int64_t point = 0; point < points.count; ++point) {
    const T* row = distances.from(point);
    for (int64_t i = 0; i < points.count; ++i) {
      if (row[i] <= reach && std::sqrt(row[i]) <= radius && (self_loops || i != point)) {
        add(edges, point, i);
      }
    }
  }
  return edges;
}

template EdgeList knn_graph(Points<float>, const std::vector<int64_t>&, int64_t, bool);
template EdgeList knn_graph(Points<double>, const std::vector<int64_t>&, int64_t, bool);
template EdgeList radius_graph(Points<float>, float, bool);
template EdgeList radius_graph(Points<double>, double, bool);

}  // namespace mpk
