// Sorting, joining, reordering and searching edges.

#include <nanobind/ndarray.h>
#include <nanobind/stl/vector.h>

#include "bindings/tensors.h"
#include "cpu/concat.h"
#include "cpu/packed_csr.h"
#include "cpu/row_order.h"
#include "cpu/traversal.h"

namespace mpk {
namespace {

using Counts = std::vector<int64_t>;
using Ids = nb::ndarray<int32_t, nb::ndim<1>, nb::c_contig>;

template <class T>
void concat_tensors(const nb::tuple& parts, const Counts& lengths, const Counts& steps,
                    Tensor out) {
  std::vector<const T*> ids;
  for (const nb::handle part : parts) ids.push_back(pointer<T>(part));
  without_gil(concat_shifted<T>, ids, lengths, steps, pointer<T>(out));
}

Search search_of(const CsrTuple& csr, int64_t num_nodes, const Ids& sources) {
  const auto [offsets, neighbours, edge_ids] = unpack(csr);
  return {offsets, neighbours, edge_ids, num_nodes, sources.data(), int64_t(sources.size())};
}

// How many visits a traversal makes is known only afterwards, so the caller cannot allocate them.
nb::bytearray pack(const std::vector<Visit>& visits) {
  return nb::bytearray(visits.data(), visits.size() * sizeof(Visit));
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

  module.def("breadth_first", [](CsrTuple csr, int64_t num_nodes, Ids sources, Ids waits) {
    return pack(without_gil(breadth_first, search_of(csr, num_nodes, sources), waits.data()));
  });

  module.def("depth_first", [](CsrTuple csr, int64_t num_nodes, Ids sources, bool with_reverse,
                               bool with_nontree, int64_t max_visits) {
    return pack(without_gil(depth_first, search_of(csr, num_nodes, sources), with_reverse,
                            with_nontree, max_visits));
  });
}

}  // namespace mpk
