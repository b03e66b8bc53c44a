// Python passes addresses and sizes as plain numbers.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/tuple.h>

#include "cpu/operand.h"

namespace mpk {

namespace nb = nanobind;

using WithoutGil = nb::call_guard<nb::gil_scoped_release>;
using Address = uintptr_t;
using EdgeOrderTuple = std::tuple<Address, int64_t, int64_t, Address>;
using CsrTuple = std::tuple<Address, Address, Address>;
using OperandTuple = std::tuple<Address, Address, int64_t, int64_t, int64_t>;

template <class T>
T* pointer(Address address) {
  return reinterpret_cast<T*>(address);
}

inline EdgeOrder unpack(const EdgeOrderTuple& order) {
  const auto [offsets, num_rows, num_edges, nodes] = order;
  return {pointer<int64_t>(offsets), num_rows, num_edges, pointer<int32_t>(nodes)};
}

inline Operand unpack(const OperandTuple& operand) {
  const auto [data, index, edge_stride, row_stride, bytes] = operand;
  return {pointer<void>(data), pointer<int32_t>(index), edge_stride, row_stride, bytes};
}

void bind_attention(nb::module_& module);
void bind_sampling(nb::module_& module);
void bind_walks(nb::module_& module);

}  // namespace mpk
