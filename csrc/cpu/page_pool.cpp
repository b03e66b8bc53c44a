#include "cpu/page_pool.h"

#include <sys/mman.h>
#include <sys/resource.h>

#include <algorithm>
#include <array>
#include <bit>

#ifndef MADV_FREE
#define MADV_FREE 8  // An old glibc lacks Linux's number.
#endif

namespace mpk {
namespace {

// `ulimit -v` and `ulimit -d` count idle and untouched pages too, and the system never takes those
// back to make room under them.
bool mappings_are_limited() {
  return std::ranges::any_of(std::array{RLIMIT_AS, RLIMIT_DATA}, [](auto resource) {
    rlimit limit;
    return getrlimit(resource, &limit) != 0 || limit.rlim_cur != RLIM_INFINITY;
  });
}

}  // namespace

PagePool::Mapping::~Mapping() { munmap(data, size); }

std::optional<PagePool::Lease> PagePool::lease(size_t size) {
  if (mappings_are_limited()) {
    clear();
    return std::nullopt;
  }
  if (size > most_idle_bytes_ / 2) return std::nullopt;

  Lease lease(*this, size);
  const size_t room = std::bit_ceil(size);
  if (const auto found = std::ranges::find(idle_, room, &Mapping::size); found != idle_.end()) {
    lease.mapping_.splice(lease.mapping_.end(), idle_, found);
    return lease;
  }
  void* data = mmap(nullptr, room, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (data == MAP_FAILED) {
    clear();
    return std::nullopt;
  }
  lease.mapping_.emplace_back(data, room);
  return lease;
}

size_t PagePool::idle_bytes() const {
  size_t bytes = 0;
  for (const Mapping& mapping : idle_) bytes += mapping.size;
  return bytes;
}

void PagePool::keep(Mappings& mapping) {
  if (mapping.empty()) return;
  if (mappings_are_limited()) return clear();
  // Only pages that the system may take back are kept.
  if (madvise(mapping.front().data, mapping.front().size, MADV_FREE) != 0) return;
  idle_.splice(idle_.begin(), mapping);
  while (idle_bytes() > most_idle_bytes_) idle_.pop_back();
}

}  // namespace mpk
