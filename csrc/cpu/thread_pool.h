// Threads for a process without OpenMP. They sleep when idle, which leaves the cores to torch.
#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <mutex>
#include <system_error>
#include <thread>

namespace mpk {

// A forked child inherits the pool without its threads, and must ask for no helpers.
class ThreadPool {
 public:
  // Never destroyed, so that exit waits for no thread and takes nothing from under one.
  static ThreadPool& instance() {
    static ThreadPool* pool = new ThreadPool;
    return *pool;
  }

  // Calls body() here, and on those of the helpers that are free before that call returns. Callers
  // therefore never wait for each other, nor for a thread to wake.
  void run(int helpers, const std::function<void()>& body) {
    Job job{body};
    std::unique_lock lock(mutex_);
    grow_to(helpers);
    offers_.insert(offers_.end(), helpers, &job);
    lock.unlock();
    for (int i = 0; i < helpers; ++i) offered_.notify_one();
    body();
    lock.lock();
    std::erase(offers_, &job);
    finished_.wait(lock, [&] { return job.busy_helpers == 0; });
  }

 private:
  struct Job {
    const std::function<void()>& body;
    int busy_helpers = 0;
  };

  void grow_to(int size) {
    try {
      for (; size_ < size; ++size_) std::thread(&ThreadPool::serve, this).detach();
    } catch (const std::system_error&) {  // The system allows no more, so fewer do the work.
    }
  }

  void serve() {
    for (std::unique_lock lock(mutex_);;) {
      offered_.wait(lock, [&] { return !offers_.empty(); });
      Job& job = *offers_.front();
      offers_.pop_front();
      ++job.busy_helpers;
      lock.unlock();
      job.body();
      lock.lock();
      if (--job.busy_helpers == 0) finished_.notify_all();
    }
  }

  std::mutex mutex_;
  std::condition_variable offered_, finished_;
  std::deque<Job*> offers_;  // a job once for each helper that it still wants
  int size_ = 0;
};

}  // namespace mpk
