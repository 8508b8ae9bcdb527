#include "runtime/thread_pool.hpp"

#include <cstdlib>
#include <exception>

namespace fairspread {
namespace {

// A thread's first throw allocates its exception state, and the C library aborts if that fails.
// Allocates the state now, or returns false if there is no memory for it.
bool allocate_exception_state() {
  void* volatile allocation = std::malloc(4096);
  if (allocation == nullptr) return false;
  std::free(allocation);
  return std::uncaught_exceptions() == 0;
}

}  // namespace

template <class Predicate>
bool ThreadPool::spin_until(Predicate predicate) {
  const auto deadline = std::chrono::steady_clock::now() + kSpinDuration;
  while (!predicate()) {
    if (std::chrono::steady_clock::now() >= deadline) return false;
    std::this_thread::yield();  // other threads may need this core
  }
  return true;
}

ThreadPool::~ThreadPool() {
  {
    const std::scoped_lock lock(mutex_);
    is_stopping_ = true;
  }
  job_submitted_.notify_all();
  for (std::thread& worker : workers_) worker.join();
}

void ThreadPool::submit_job(const std::function<void()>& job, size_t worker_count) {
  job_ = &job;
  unfinished_count_ = worker_count;
  unclaimed_count_ = worker_count;
  if (sleeping_count_ > 0) {
    const std::scoped_lock lock(mutex_);
    if (worker_count >= workers_.size()) job_submitted_.notify_all();
    for (size_t i = 0; i < worker_count && worker_count < workers_.size(); ++i)
      job_submitted_.notify_one();
  }
  try {
    while (workers_.size() < worker_count) workers_.emplace_back([this] { run_worker(); });
  } catch (const std::exception&) {  // NOLINT(bugprone-empty-catch): fewer workers suffice
  }
}

bool ThreadPool::wait_for_job(std::chrono::milliseconds timeout) {
  unfinished_count_ -= unclaimed_count_.exchange(0);
  const auto is_finished = [this] { return unfinished_count_ == 0; };
  if (spin_until(is_finished)) return true;
  std::unique_lock lock(mutex_);
  return job_finished_.wait_for(lock, timeout, is_finished);
}

void ThreadPool::run_worker() {
  if (!allocate_exception_state()) return;
  const auto has_work = [this] { return unclaimed_count_ > 0 || is_stopping_; };
  while (!is_stopping_) {
    if (!spin_until(has_work)) {
      std::unique_lock lock(mutex_);
      ++sleeping_count_;
      job_submitted_.wait(lock, has_work);
      --sleeping_count_;
    }
    size_t count = unclaimed_count_;
    if (count == 0 || !unclaimed_count_.compare_exchange_strong(count, count - 1)) continue;
    (*job_)();
    if (--unfinished_count_ > 0) continue;
    const std::scoped_lock lock(mutex_);
    job_finished_.notify_one();
  }
}

}  // namespace fairspread
