// Runs work on several threads: torch's where its OpenMP runtime can be found, and else our own.
#pragma once

#include <functional>

namespace mpk {

// Calls body() on the caller's thread and on at most threads - 1 others. Any of those may come late
// or not at all, so each call takes work until none is left. The body must not throw.
void on_team(int threads, const std::function<void()>& body);

// Within a body, a number below `threads` that no other member has. The caller's is 0.
int thread_number();

}  // namespace mpk
