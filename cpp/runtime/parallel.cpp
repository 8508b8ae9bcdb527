#include "runtime/parallel.hpp"

#include <unistd.h>

#include <exception>

#include "runtime/thread_pool.hpp"

namespace fairspread {

struct PoolCache::Entry {
  ThreadPool pool;
  pid_t process_id = getpid();
};

namespace {

struct Cancelled : std::exception {};

// A forked child has none of the workers and may have inherited a locked mutex, so it can neither
// use nor destroy its parent's pool.
bool is_usable(const PoolCache::Entry* entry) {
  return entry != nullptr && entry->process_id == getpid();
}

}  // namespace

PoolCache::~PoolCache() { release_pool(nullptr); }

PoolCache::Entry* PoolCache::acquire_pool() {
  Entry* entry = idle_entry_.exchange(nullptr);
  return is_usable(entry) ? entry : new Entry;
}

void PoolCache::release_pool(Entry* entry) {
  const Entry* replaced = idle_entry_.exchange(entry);
  if (is_usable(replaced)) delete replaced;
}

void Executor::check_interrupt() {
  if (is_cancelled_.load(std::memory_order_relaxed)) throw Cancelled();
  if (!poll_ || std::this_thread::get_id() != owner_ || Clock::now() < next_poll_) return;
  poll_(progress_.load(std::memory_order_relaxed));
  next_poll_ = Clock::now() + kPollInterval;
}

void Executor::parallel_for(size_t count, const std::function<void(size_t)>& body) {
  std::atomic<size_t> next_task = 0;
  const auto run_tasks = [&] {
    for (size_t task = next_task++; task < count; task = next_task++) {
      check_interrupt();
      body(task);
    }
  };
  if (thread_count_ == 1 || count <= 1 || is_in_loop_) return run_tasks();

  std::exception_ptr failure;
  const auto catch_failure = [&](const auto& action) noexcept {
    try {
      action();
    } catch (...) {
      if (!is_cancelled_.exchange(true)) failure = std::current_exception();
    }
  };
  const std::function<void()> job = [&] { catch_failure(run_tasks); };
  if (pool_entry_ == nullptr) pool_entry_ = pools_->acquire_pool();
  ThreadPool& pool = pool_entry_->pool;
  is_in_loop_ = true;
  pool.submit_job(job, std::min(thread_count_, count) - 1);
  job();
  while (!pool.wait_for_job(kPollInterval)) catch_failure([&] { check_interrupt(); });
  is_in_loop_ = false;
  if (failure) std::rethrow_exception(failure);
}

}  // namespace fairspread
