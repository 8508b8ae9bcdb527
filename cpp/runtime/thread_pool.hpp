// Worker threads that are reused across parallel loops.
#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <functional>
#include <mutex>
#include <thread>
#include <vector>

namespace fairspread {

// Runs one job at a time, for one submitting thread. Workers start when a job first needs them.
// An idle worker spins for kSpinDuration and then sleeps.
class ThreadPool {
 public:
  ThreadPool() = default;
  ThreadPool(const ThreadPool&) = delete;
  ThreadPool& operator=(const ThreadPool&) = delete;
  ~ThreadPool();

  // Lets up to `worker_count` workers call `job`, which must not throw and must outlive the wait.
  void submit_job(const std::function<void()>& job, size_t worker_count);
  // Withdraws the calls that have not begun, and returns whether the others ended within `timeout`.
  bool wait_for_job(std::chrono::milliseconds timeout);

 private:
  static constexpr std::chrono::microseconds kSpinDuration{100};

  template <class Predicate>
  static bool spin_until(Predicate predicate);
  void run_worker();

  std::vector<std::thread> workers_;
  const std::function<void()>* job_ = nullptr;
  std::atomic<size_t> unclaimed_count_ = 0;   // calls of `job_` that no worker has begun
  std::atomic<size_t> unfinished_count_ = 0;  // calls of `job_` that have not ended
  std::atomic<size_t> sleeping_count_ = 0;
  std::atomic<bool> is_stopping_ = false;
  std::mutex mutex_;
  std::condition_variable job_submitted_, job_finished_;
};

}  // namespace fairspread
