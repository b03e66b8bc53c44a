// Pooled pages as a Python buffer. The GIL is the pool's lock, and no fork finds that half-way.

#include "bindings/tensors.h"
#include "cpu/huge_pages.h"
#include "cpu/page_pool.h"

namespace mpk {
namespace {

int get_buffer(PyObject* self, Py_buffer* view, int flags) {
  const PagePool::Lease& lease = *nb::inst_ptr<PagePool::Lease>(self);
  return PyBuffer_FillInfo(view, self, lease.data(), lease.size(), /*readonly=*/0, flags);
}

}  // namespace

void bind_pages(nb::module_& module) {
  static PyType_Slot buffer[] = {{Py_bf_getbuffer, reinterpret_cast<void*>(get_buffer)}, {}};
  nb::class_<PagePool::Lease>(module, "Lease", nb::type_slots(buffer));

  nb::class_<PagePool>(module, "PagePool")
      .def(nb::init<size_t>())
      .def("lease", &PagePool::lease, nb::keep_alive<0, 1>())
      .def("clear", &PagePool::clear)
      .def_prop_ro("idle_bytes", &PagePool::idle_bytes);

  module.def("advise_huge_pages",
             [](Tensor tensor, size_t bytes) { advise_huge_pages(address_of(tensor), bytes); });
}

}  // namespace mpk
