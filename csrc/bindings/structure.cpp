// Building, sorting, joining, reordering and searching edges.

#include <nanobind/stl/vector.h>

#include "bindings/tensors.h"
#include "cpu/concat.h"
#include "cpu/packed_csr.h"
#include "cpu/row_order.h"
#include "cpu/small_graphs.h"
#include "cpu/traversal.h"

namespace mpk {
namespace {

using Counts = std::vector<int64_t>;

template <class T>
void concat_tensors(const nb::tuple& parts, const Counts& lengths, const Counts& steps,
                    Tensor out) {
  std::vector<const T*> ids;
  for (const nb::handle part : parts) ids.push_back(pointer<T>(part));
  without_gil(concat_shifted<T>, ids, lengths, steps, pointer<T>(out));
}

Nodes nodes_of(Tensor ids) {
  const auto nodes = span_of<int32_t>(ids);
  return {nodes.begin(), nodes.end()};
}

// For results whose length is known only afterwards, so that the caller cannot allocate them.
template <class T>
nb::bytearray bytes_of(const std::vector<T>& values) {
  return nb::bytearray(values.data(), values.size() * sizeof(T));
}

nb::tuple pack(const Frontiers& found) {
  return nb::make_tuple(found.sizes, bytes_of(found.ids), bytes_of(found.labels));
}

nb::tuple pack(const EdgeList& edges) {
  return nb::make_tuple(bytes_of(edges.src), bytes_of(edges.dst));
}

template <class T>
nb::tuple knn_edges(Tensor points, int64_t count, int64_t dims, const Counts& set_sizes, int64_t k,
                    bool exclude_self) {
  const Points<T> rows{pointer<T>(points), count, dims};
  return pack(without_gil(knn_graph<T>, rows, set_sizes, k, exclude_self));
}

template <class T>
nb::tuple radius_edges(Tensor points, int64_t count, int64_t dims, double radius, bool self_loops) {
  const Points<T> rows{pointer<T>(points), count, dims};
  return pack(without_gil(radius_graph<T>, rows, T(radius), self_loops));
}

}  // namespace

void bind_structure(nb::module_& module) {
  module.def("sort_edges", [](Tensor rows, Tensor neighbours, int64_t num_edges, int64_t num_rows,
                              CsrTuple csr, int threads) {
    without_gil(sort_edges, pointer<int32_t>(rows), pointer<int32_t>(neighbours), num_edges,
                num_rows, unpack(csr), threads);
  });

  nb::class_<PackedCsr>(module, "PackedCsr")
      .def("__init__", [](PackedCsr* self, Tensor rows, Tensor neighbours, int64_t num_edges,
                          int64_t num_rows, int64_t num_neighbours) {
        const int32_t *row_ids = pointer<int32_t>(rows), *other_ids = pointer<int32_t>(neighbours);
        new (self) PackedCsr(row_ids, other_ids, num_edges, num_rows, num_neighbours);
      });
  module.def("concat_packed", [](const std::vector<const PackedCsr*>& parts, CsrTuple csr) {
    without_gil(PackedCsr::concat, parts, unpack(csr));
  });

  module.def("concat_int32", concat_tensors<int32_t>);
  module.def("concat_int64", concat_tensors<int64_t>);

  module.attr("CACHED_BYTES") = kCachedBytes;
  module.attr("ROWS_AHEAD") = kRowsAhead;
  module.def("reorder_rows", [](CsrTuple csr, int64_t num_rows, int64_t num_neighbours,
                                CsrTuple reordered, Tensor nodes, int threads) {
    return without_gil(reorder_rows, unpack(csr), num_rows, num_neighbours, unpack(reordered),
                       pointer<int32_t>(nodes), threads);
  });

  // For writing to a file. The view does not keep its tensor alive.
  module.def("memory_of", [](Tensor tensor, int64_t size) {
    PyObject* view = PyMemoryView_FromMemory(pointer<char>(tensor), size, PyBUF_READ);
    return view ? nb::steal(view) : throw nb::python_error();
  });
  module.def("widened_bytes", [](Tensor ids, int64_t count) {
    const int32_t* narrow = pointer<int32_t>(ids);
    nb::bytearray wide;
    wide.resize(count * sizeof(int64_t));
    std::copy_n(narrow, count, static_cast<int64_t*>(wide.data()));
    return wide;
  });

  module.def("line_graph",
             [](Tensor src, Tensor dst, int64_t num_edges, int64_t num_nodes, bool backtracking) {
               return pack(without_gil(line_graph, pointer<int32_t>(src), pointer<int32_t>(dst),
                                       num_edges, num_nodes, backtracking));
             });
  module.def("knn_graph_float32", knn_edges<float>);
  module.def("knn_graph_float64", knn_edges<double>);
  module.def("radius_graph_float32", radius_edges<float>);
  module.def("radius_graph_float64", radius_edges<double>);

  module.def("breadth_first", [](CsrTuple csr, int64_t num_nodes, Tensor sources, bool as_edges) {
    const Rows graph{unpack(csr), num_nodes};
    return pack(without_gil(breadth_first, graph, nodes_of(sources), as_edges));
  });
  module.def("topological", [](CsrTuple csr, int64_t num_nodes) {
    return pack(without_gil(topological, Rows{unpack(csr), num_nodes}));
  });
  module.def("depth_first", [](CsrTuple csr, int64_t num_nodes, Tensor sources, bool with_reverse,
                               bool with_nontree, int64_t max_visits) {
    return pack(without_gil(depth_first, Rows{unpack(csr), num_nodes}, nodes_of(sources),
                            with_reverse, with_nontree, max_visits));
  });
  module.def("shortest_paths", [](CsrTuple csr, int64_t num_nodes, Tensor sources, Tensor distances,
                                  Tensor paths, int64_t width) {
    return without_gil(shortest_paths, Rows{unpack(csr), num_nodes}, nodes_of(sources),
                       pointer<int64_t>(distances), pointer<int64_t>(paths), width);
  });
}

}  // namespace mpk
