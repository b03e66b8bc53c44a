// Lets a signal handler end a long call. Its exception unwinds the call, whose outputs nobody has
// seen yet. If the handler returns, the call goes on and gives the same bits.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>

namespace mpk {

// Runs the handlers of pending signals, and throws what they raise. The bindings supply it.
inline void (*run_signal_handlers)() = [] {};

// Throws if the call is to end. It takes nanoseconds, since handlers run only ten times a second.
void check_interrupt();

// How many of the shortest steps, such as a random read, may lie between two checks.
constexpr int64_t kStepsBetweenChecks = 1 << 16;

// Calls step(i) for each i below count. The inner loop is as tight as one without checks.
template <class Step>
void interruptible_for(int64_t count, Step step) {
  for (int64_t i = 0; i < count;) {
    if (i > 0) check_interrupt();
    for (const int64_t end = std::min(i + kStepsBetweenChecks, count); i < end; ++i) step(i);
  }
}

// Spaces out the checks in a loop whose turns differ in length.
class InterruptPoll {
 public:
  void after(int64_t steps) {
    if ((steps_left_ -= steps) < 0) [[unlikely]] {
      steps_left_ = kStepsBetweenChecks;
      check_interrupt();
    }
  }

 private:
  int64_t steps_left_ = kStepsBetweenChecks;
};

// on_team, for a body that may throw. The other threads then stop at their next check.
void on_interruptible_team(int threads, const std::function<void()>& body);

}  // namespace mpk
