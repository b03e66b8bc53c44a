// Runs a grid one warp at a time, with a fiber for each lane. Not reentrant.
#include <dlfcn.h>
#include <setjmp.h>
#include <signal.h>
#include <ucontext.h>

#include <bit>
#include <cstdarg>
#include <cstdio>
#include <cstring>
#include <numeric>

#include "device.h"

ThreadIndex threadIdx, blockIdx, blockDim;

// These are null unless the process runs under AddressSanitizer.
extern "C" {
[[gnu::weak]] void __sanitizer_start_switch_fiber(void** fake, const void* bottom, size_t size);
[[gnu::weak]] void __sanitizer_finish_switch_fiber(void* fake, const void** bottom, size_t* size);
[[gnu::weak]] void __asan_unpoison_memory_region(const volatile void* start, size_t size);
}

namespace {

constexpr int kLanes = 32;

struct Lane {
  // Fibers switch with _longjmp, since swapcontext makes a system call.
  jmp_buf start, resume;
  // The shuffle at which the lane waits.
  unsigned mask;
  int source, size;
  void* value;
  alignas(64) char stack[1 << 20];
};

Lane lanes[kLanes];
int current;
unsigned waiting, exited;
jmp_buf scheduler, abandon;
void (*thread_body)(const void*);
const void* thread_arguments;
char error[256];

// The C library's own. AddressSanitizer's would take a waiting lane's frames for dead, and wipe
// their red zones.
const auto library_longjmp = reinterpret_cast<decltype(&_longjmp)>(dlsym(RTLD_NEXT, "_longjmp"));

[[noreturn]] void jump(jmp_buf target) {
  library_longjmp(target, 1);
  __builtin_unreachable();
}

[[noreturn]] __attribute__((format(printf, 1, 2))) void fail(const char* format, ...) {
  const int used = snprintf(error, sizeof error, "block %u, thread %u: ", blockIdx.x,
                            threadIdx.x / kLanes * kLanes + current);
  va_list values;
  va_start(values, format);
  vsnprintf(error + used, sizeof error - used, format, values);
  va_end(values);
  jump(abandon);
}

void on_fault(int, siginfo_t* info, void*) { fail("illegal address %p", info->si_addr); }

// This frame never ends, so `start` stays valid, even after a launch is abandoned.
void fiber() {
  if (_setjmp(lanes[current].start)) {
    thread_body(thread_arguments);
    exited |= 1u << current;
  }
  jump(scheduler);
}

void create_fiber() {
  ucontext_t context;
  getcontext(&context);
  context.uc_stack = {};
  context.uc_stack.ss_sp = lanes[current].stack;
  context.uc_stack.ss_size = sizeof lanes[current].stack;
  makecontext(&context, fiber, 0);
  if (!_setjmp(scheduler)) setcontext(&context);
}

[[maybe_unused]] const bool has_fibers = [] {
  for (current = 0; current < kLanes; ++current) create_fiber();
  return true;
}();

void switch_to(jmp_buf target) {
  if (!_setjmp(scheduler)) jump(target);
}

template <class Visit>
void for_each_lane(unsigned mask, Visit visit) {
  for (; mask; mask &= mask - 1) visit(std::countr_zero(mask));
}

// Completes the shuffle, if every lane that it names has come with the same mask.
bool exchange(unsigned mask, int size) {
  bool agreed = (waiting & mask) == mask;
  if (agreed) for_each_lane(mask, [&](int i) { agreed &= lanes[i].mask == mask; });
  if (!agreed) return false;
  long long sent[kLanes];
  for_each_lane(mask, [&](int i) {
    if (lanes[i].size != size) fail("lane %d shuffles a type of another size", i);
    memcpy(&sent[i], lanes[i].value, size);
  });
  for_each_lane(mask, [&](int i) { memcpy(lanes[i].value, &sent[lanes[i].source], size); });
  waiting &= ~mask;
  return true;
}

[[noreturn]] void explain_deadlock() {
  current = std::countr_zero(waiting);
  const unsigned mask = lanes[current].mask;
  if (mask & exited) fail("shuffle mask %#x names lanes that exited: %#x", mask, mask & exited);
  fail("shuffle mask %#x names lanes that came with another mask", mask);
}

void run_warp(unsigned first_thread, bool backwards) {
  unsigned started = waiting = exited = 0;
  while (const unsigned ready = ~(waiting | exited)) {
    current = backwards ? std::bit_width(ready) - 1 : std::countr_zero(ready);
    threadIdx.x = first_thread + current;
    const bool resumes = started >> current & 1;
    started |= 1u << current;
    switch_to(resumes ? lanes[current].resume : lanes[current].start);
  }
  if (waiting) explain_deadlock();
}

// A stride that shares no factor with the number of warps visits each of them once.
void run_grid(unsigned blocks, unsigned seed) {
  const unsigned long long per_block = blockDim.x / kLanes, warps = blocks * per_block;
  const unsigned long long hash = (seed + 1) * 0x9e3779b97f4a7c15;
  unsigned long long warp = (hash >> 40) % warps, stride = (hash >> 8) % warps;
  while (std::gcd(stride, warps) != 1) ++stride;
  for (unsigned long long done = 0; done < warps; ++done, warp = (warp + stride) % warps) {
    blockIdx.x = warp / per_block;
    run_warp(warp % per_block * kLanes, (done + seed) % 2);
  }
}

struct Stack {
  const void* bottom;
  size_t size;
};

// Tells AddressSanitizer where the frames that it checks will lie. Returns what it knew before.
Stack announce(Stack stack) {
  if (!__sanitizer_start_switch_fiber) return {};
  void* fake;
  __sanitizer_start_switch_fiber(&fake, stack.bottom, stack.size);
  __sanitizer_finish_switch_fiber(fake, &stack.bottom, &stack.size);
  return stack;
}

struct SourceLocation {
  const char* file;
  unsigned line, column;
};

}  // namespace

extern "C" {

void emulator_shuffle(unsigned mask, void* value, int size, int lane_xor) {
  Lane& lane = lanes[current];
  lane.mask = mask, lane.source = current ^ lane_xor, lane.size = size, lane.value = value;
  if (!(mask >> current & 1)) fail("shuffle mask %#x lacks the lane's own bit", mask);
  if (lane.source < 0 || lane.source >= kLanes || !(mask >> lane.source & 1)) {
    fail("shuffle mask %#x lacks the source lane %d", mask, lane.source);
  }
  waiting |= 1u << current;
  if (exchange(mask, size)) return;
  if (!_setjmp(lane.resume)) jump(scheduler);
}

// What -fsanitize=alignment calls. A GPU faults where the host would only be slower.
void __ubsan_handle_type_mismatch_v1(void* check, void* address) {
  const auto* place = static_cast<const SourceLocation*>(check);
  fail("misaligned address %p at %s:%u", address, place->file, place->line);
}

// Returns what went wrong, or null. `seed` picks the order of the warps and of their lanes.
const char* emulator_launch(void (*body)(const void*), const void* arguments, unsigned blocks,
                            unsigned threads, unsigned seed) {
  thread_body = body, thread_arguments = arguments, blockDim.x = threads;
  struct sigaction ours = {}, theirs;
  ours.sa_sigaction = on_fault;
  ours.sa_flags = SA_SIGINFO | SA_NODEFER;
  sigaction(SIGSEGV, &ours, &theirs);
  error[0] = 0;
  // Only the kernels are instrumented, so all the lanes' stacks can pass for one.
  const Stack host = announce({lanes, sizeof lanes});
  if (!_setjmp(abandon)) {
    run_grid(blocks, seed);
  } else if (__asan_unpoison_memory_region) {
    __asan_unpoison_memory_region(lanes, sizeof lanes);  // the red zones of abandoned frames
  }
  announce(host);
  sigaction(SIGSEGV, &theirs, nullptr);
  return error[0] ? error : nullptr;
}

}  // extern "C"
