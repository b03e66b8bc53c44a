// Runs work on the threads of torch's own OpenMP runtime, which on Linux is GCC's.
#pragma once

#include <cfenv>

// What GCC makes of `#pragma omp parallel`. Clang would call a runtime of its own instead, whose
// idle threads spin on the cores that torch's need. LLVM's and Intel's runtimes have these too.
extern "C" {
void GOMP_parallel(void (*run)(void*), void* data, unsigned threads, unsigned flags);
int omp_get_thread_num() noexcept;
}

namespace mpk {

// Calls body() on each of at most this many threads, the caller's first. The body must not throw.
template <class Body>
void on_team(int threads, Body body) {
  // torch.set_flush_denormal reaches only the thread that calls it, and results must not vary.
  std::fenv_t callers;
  std::fegetenv(&callers);
  auto run = [&] {
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&callers);
    body();
    std::fesetenv(&own);
  };
  GOMP_parallel([](void* data) { (*static_cast<decltype(run)*>(data))(); }, &run, threads, 0);
}

}  // namespace mpk
