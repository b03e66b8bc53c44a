// Python passes tensors and never their addresses, so a call's arguments keep alive what it reads.
// A binding unpacks them while it holds the GIL, and then does its work without.
#pragma once

#include <nanobind/nanobind.h>
#include <nanobind/stl/optional.h>
#include <nanobind/stl/tuple.h>

#include <functional>
#include <span>

#include "cpu/operand.h"
#include "cpu/sort.h"

namespace mpk {

namespace nb = nanobind;

// A torch tensor or a Held one. Within a tuple it may also be None.
using Tensor = nb::handle;
using OptionalTensor = std::optional<Tensor>;
using EdgeOrderTuple = std::tuple<Tensor, int64_t, int64_t, Tensor>;
using CsrTuple = std::tuple<Tensor, Tensor, Tensor>;
using OperandTuple = std::tuple<Tensor, Tensor, int64_t, int64_t, int64_t>;

// A tensor that many calls read, with its address, which takes longer to ask for than to keep.
struct Held {
  static inline nb::handle type;

  nb::object tensor;
  uintptr_t address;
};

// Not a type caster, which could not pass on what a torch function mode or a signal handler raises.
inline uintptr_t address_of(Tensor tensor) {
  static const nb::handle data_ptr = PyUnicode_InternFromString("data_ptr");
  if (tensor.is_none()) return 0;
  if (tensor.type().is(Held::type)) return nb::inst_ptr<Held>(tensor)->address;
  return nb::cast<uintptr_t>(tensor.attr(data_ptr)());
}

template <class T>
T* pointer(Tensor tensor) {
  return reinterpret_cast<T*>(address_of(tensor));
}

template <class T>
T* pointer(const OptionalTensor& tensor) {
  return tensor ? pointer<T>(*tensor) : nullptr;
}

template <class T>
std::span<const T> span_of(const OptionalTensor& tensor) {
  return {pointer<T>(tensor), tensor ? nb::cast<size_t>(tensor->attr("numel")()) : 0};
}

inline EdgeOrder unpack(const EdgeOrderTuple& order) {
  const auto& [offsets, num_rows, num_edges, nodes] = order;
  return {pointer<int64_t>(offsets), num_rows, num_edges, pointer<int32_t>(nodes)};
}

inline Csr unpack(const CsrTuple& csr) {
  const auto& [offsets, neighbours, edge_ids] = csr;
  return {pointer<int64_t>(offsets), pointer<int32_t>(neighbours), pointer<int32_t>(edge_ids)};
}

inline Operand unpack(const OperandTuple& operand) {
  const auto& [data, index, edge_stride, row_stride, bytes] = operand;
  return {pointer<void>(data), pointer<int32_t>(index), edge_stride, row_stride, bytes};
}

template <class Function, class... Arguments>
auto without_gil(Function function, const Arguments&... arguments) {
  const nb::gil_scoped_release released;
  return std::invoke(function, arguments...);
}

void bind_attention(nb::module_& module);
void bind_pages(nb::module_& module);
void bind_program(nb::module_& module);
void bind_sampling(nb::module_& module);
void bind_structure(nb::module_& module);

}  // namespace mpk
