#include "cpu/team.h"

#include <dlfcn.h>

#include <atomic>
#include <cfenv>
#include <cstdlib>
#include <string_view>
#include <thread>

#include "cpu/thread_pool.h"

namespace mpk {
namespace {

// What GCC makes of `#pragma omp parallel`. LLVM's and Intel's runtimes have it too.
using GompParallel = void (*)(void (*run)(void*), void* data, unsigned threads, unsigned flags);

// Looked up and not linked, since torch's releases name their runtime differently, and a second
// runtime's idle threads would spin on the cores that torch's need. Only Linux has this library.
GompParallel find_torchs_openmp() {
  const char* setting = std::getenv("MPKERNELS_OPENMP");
  if (setting && std::string_view(setting) == "0") return nullptr;
  void* torch = dlopen("libtorch_cpu.so", RTLD_LAZY | RTLD_NOLOAD);
  void* bundled = torch ? dlsym(torch, "GOMP_parallel") : nullptr;
  if (!bundled) return nullptr;
  void* global = dlsym(RTLD_DEFAULT, "GOMP_parallel");  // A preloaded one wins, for torch too.
  return reinterpret_cast<GompParallel>(global ? global : bundled);
}

thread_local int number_in_team = 0;

}  // namespace

int thread_number() { return number_in_team; }

void on_team(int threads, const std::function<void()>& body) {
  if (threads == 1) return body();

  // torch.set_flush_denormal reaches only the thread that calls it, and results must not vary.
  std::fenv_t callers;
  std::fegetenv(&callers);
  std::atomic<int> helpers = 0;
  auto run = [&, caller = std::this_thread::get_id()] {
    if (std::this_thread::get_id() == caller) return body();
    number_in_team = ++helpers;
    std::fenv_t own;
    std::fegetenv(&own);
    std::fesetenv(&callers);
    body();
    std::fesetenv(&own);
  };

  static const GompParallel openmp = find_torchs_openmp();
  if (openmp) {
    openmp([](void* data) { (*static_cast<decltype(run)*>(data))(); }, &run, threads, 0);
  } else {
    ThreadPool::instance().run(threads - 1, std::ref(run));
  }
}

}  // namespace mpk
