// Keeps the pages of freed results for the next ones. It is for one thread at a time.
#pragma once

#include <cstddef>
#include <list>
#include <optional>

namespace mpk {

class PagePool {
  struct Mapping {
    Mapping(void* data, size_t size) : data(data), size(size) {}
    Mapping(const Mapping&) = delete;
    ~Mapping();

    void* data;
    size_t size;
  };
  // A mapping passes between pool and lease as a node, so giving it back allocates nothing.
  using Mappings = std::list<Mapping>;

 public:
  // Memory that goes back to its pool when it is destroyed.
  class Lease {
   public:
    Lease(Lease&&) = default;
    ~Lease() { pool_.keep(mapping_); }

    void* data() const { return mapping_.front().data; }
    size_t size() const { return size_; }

   private:
    friend PagePool;
    Lease(PagePool& pool, size_t size) : pool_(pool), size_(size) {}

    PagePool& pool_;
    size_t size_;
    Mappings mapping_;  // one, until it is moved from
  };

  explicit PagePool(size_t most_idle_bytes) : most_idle_bytes_(most_idle_bytes) {}
  PagePool(const PagePool&) = delete;

  // Nothing, where another allocator should serve.
  std::optional<Lease> lease(size_t size);

  void clear() { idle_.clear(); }
  size_t idle_bytes() const;

 private:
  void keep(Mappings& mapping);

  size_t most_idle_bytes_;
  Mappings idle_;  // newest first
};

}  // namespace mpk
