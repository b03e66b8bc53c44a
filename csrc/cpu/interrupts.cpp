#include "cpu/interrupts.h"

#include <atomic>
#include <chrono>
#include <ctime>
#include <exception>
#include <thread>

#include "cpu/team.h"

namespace mpk {
namespace {

struct Abandoned {};

// In a thread that helps with another's call, whether that call has failed.
thread_local const std::atomic<bool>* call_has_failed = nullptr;
thread_local int64_t last_checked = 0;

int64_t tenths_of_seconds() {
  timespec now;
#ifdef CLOCK_MONOTONIC_COARSE
  clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
#else
  clock_gettime(CLOCK_MONOTONIC, &now);
#endif
  return now.tv_sec * 10 + now.tv_nsec / 100'000'000;
}

// Only the caller can run handlers, so it must not block while a helper has much left to do.
void wait_for(const std::atomic<int>& busy_helpers) {
  for (int64_t turn = 0; busy_helpers > 0; ++turn) {
    check_interrupt();
    turn < 1000 ? std::this_thread::yield()
                : std::this_thread::sleep_for(std::chrono::microseconds(50));
  }
}

}  // namespace

void check_interrupt() {
  if (call_has_failed) {
    if (*call_has_failed) throw Abandoned();
  } else if (tenths_of_seconds() != last_checked) {
    run_signal_handlers();
    last_checked = tenths_of_seconds();
  }
}

void on_interruptible_team(int threads, const std::function<void()>& body) {
  if (threads == 1) return body();
  std::atomic<bool> failed = false;
  std::atomic<int> busy_helpers = 0;
  std::exception_ptr callers_error, helpers_error;
  const auto lead = [&] {
    try {
      check_interrupt();  // The helpers may leave this thread no work, and so no other check.
      body();
      wait_for(busy_helpers);
    } catch (...) {
      failed = true;
      callers_error = std::current_exception();
    }
  };
  const auto help = [&] {
    ++busy_helpers;
    call_has_failed = &failed;
    try {
      body();
    } catch (...) {
      if (!failed.exchange(true)) helpers_error = std::current_exception();
    }
    call_has_failed = nullptr;
    --busy_helpers;
  };
  on_team(threads, [&] { thread_number() == 0 ? lead() : help(); });
  if (failed) std::rethrow_exception(callers_error ? callers_error : helpers_error);
}

}  // namespace mpk
