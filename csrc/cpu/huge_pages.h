// Faulting in fresh memory by 4 KiB pages can cost more than the kernel that fills it.
#pragma once

#include <sys/mman.h>

#include <cstdint>
#include <memory>

namespace mpk {

inline void advise_huge_pages([[maybe_unused]] uintptr_t start, [[maybe_unused]] size_t bytes) {
#ifdef MADV_HUGEPAGE
  constexpr uintptr_t kHugePage = 2 << 20;
  const uintptr_t first = (start + kHugePage - 1) & -kHugePage, end = (start + bytes) & -kHugePage;
  if (first < end) madvise(reinterpret_cast<void*>(first), end - first, MADV_HUGEPAGE);
#endif
}

// Uninitialised scratch memory.
template <class T>
std::unique_ptr<T[]> on_huge_pages(size_t count) {
  std::unique_ptr<T[]> memory(new T[count]);
  advise_huge_pages(reinterpret_cast<uintptr_t>(memory.get()), count * sizeof(T));
  return memory;
}

}  // namespace mpk
