// Cuts the edges into tasks of about equal work, and hands them to threads.
#pragma once

#include <algorithm>
#include <atomic>
#include <memory>
#include <vector>

#include "cpu/interrupts.h"
#include "cpu/task.h"
#include "cpu/team.h"

namespace mpk {

struct Hub {
  int64_t node, degree, first_chunk, end_chunk;
};

// Where a row is cut depends on its length alone, so results do not depend on the thread count.
struct Schedule {
  Schedule(const EdgeOrder& order, int64_t task_size);

  std::vector<Task> tasks;
  std::vector<Hub> hubs;
  int64_t num_chunks = 0;
};

// How many of the threads on offer are worth waking for this many vector operations.
inline int threads_for(int64_t work, int threads) {
  return static_cast<int>(std::clamp<int64_t>(work / 8192, 1, threads));
}

// Calls body(i) for each i below count, and checks for an interrupt between the calls.
template <class Body>
void parallel_for(int64_t count, int threads, Body body) {
  if (threads == 1 || count == 1) {
    for (int64_t i = 0; i < count; ++i) {
      if (i > 0) check_interrupt();
      body(i);
    }
    return;
  }
  // Long stretches keep two threads from faulting in the same huge page of output.
  const int64_t stretch = std::max<int64_t>(1, count / (8 * threads));
  std::atomic<int64_t> next = 0;
  on_interruptible_team(threads, [&] {
    for (int64_t first; (first = next.fetch_add(stretch)) < count;) {
      for (int64_t i = first; i < std::min(first + stretch, count); ++i) {
        check_interrupt();
        body(i);
      }
    }
  });
}

// The number of the calling thread, within the body of parallel_for(count, threads, ...).
inline int thread_among(int64_t count, int threads) {
  return threads == 1 || count == 1 ? 0 : thread_number();
}

// Calls body(i, scratch), with uninitialised scratch memory for each thread.
template <class Scratch, class Body>
void parallel_for_with(int64_t count, int threads, Body body) {
  threads = static_cast<int>(std::clamp<int64_t>(count, 1, threads));
  const std::unique_ptr<Scratch[]> scratch(new Scratch[threads]);
  parallel_for(count, threads, [&](int64_t i) { body(i, &scratch[thread_among(count, threads)]); });
}

}  // namespace mpk
