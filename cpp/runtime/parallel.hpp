// Parallel loops, interruption and progress.
#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <thread>

namespace fairspread {

// Keeps a thread pool between the kernel calls of one backend.
class PoolCache {
 public:
  struct Entry;

  PoolCache() = default;
  PoolCache(const PoolCache&) = delete;
  PoolCache& operator=(const PoolCache&) = delete;
  ~PoolCache();

  // Returns a pool for the caller's exclusive use: the cached one, or a new one if that is in use
  // or was created before a fork.
  Entry* acquire_pool();
  void release_pool(Entry* entry);

 private:
  std::atomic<Entry*> idle_entry_ = nullptr;
};

// The execution context of one kernel call.
class Executor {
 public:
  // Called periodically, on the creating thread only, with the completed fraction of the work. It
  // cancels the work by throwing.
  using PollCallback = std::function<void(double)>;

  // Runs every loop on the calling thread, and never polls.
  Executor() = default;
  Executor(PoolCache& pools, size_t thread_count, PollCallback poll)
      : pools_(&pools), thread_count_(thread_count), poll_(std::move(poll)) {}
  ~Executor() {
    if (pool_entry_ != nullptr) pools_->release_pool(pool_entry_);
  }

  size_t thread_count() const { return thread_count_; }

  // Runs body(task) for each task in [0, count). The first exception cancels the other tasks and is
  // rethrown. A nested loop runs on its calling thread.
  void parallel_for(size_t count, const std::function<void(size_t)>& body);

  // Runs body(begin, end) over ranges of [0, count) that begin at multiples of `alignment`. `cost`
  // is the estimated number of cycles per item, which keeps short loops on one thread.
  template <class Body>
  void parallel_for_ranges(size_t count, double cost, size_t alignment, Body body) {
    const auto task_items = static_cast<size_t>(kTaskCycles / std::max(cost, 1.0));
    const size_t grain = (task_items / alignment + 1) * alignment;
    if (count <= 2 * grain && count <= 4 * task_items) {
      check_interrupt();
      if (count > 0) body(size_t{0}, count);
      return;
    }
    parallel_for((count + grain - 1) / grain,
                 [&](size_t task) { body(task * grain, std::min(count, (task + 1) * grain)); });
  }

  // Throws if the work was cancelled. Long tasks call this every few milliseconds.
  void check_interrupt();

  void report_progress(double fraction) {
    progress_.store(progress_start_ + progress_length_ * fraction, std::memory_order_relaxed);
  }
  // Maps later reports from [0, 1] to [start, start + length].
  void set_progress_range(double start, double length) {
    progress_ = progress_start_ = start;
    progress_length_ = length;
  }

 private:
  using Clock = std::chrono::steady_clock;
  static constexpr double kTaskCycles = 1.5e5;
  static constexpr std::chrono::milliseconds kPollInterval{50};

  PoolCache* pools_ = nullptr;
  PoolCache::Entry* pool_entry_ = nullptr;
  size_t thread_count_ = 1;
  PollCallback poll_;
  std::thread::id owner_ = std::this_thread::get_id();
  std::atomic<bool> is_in_loop_ = false, is_cancelled_ = false;
  // Workers read the members above in every task, so these writes have their own cache line.
  alignas(64) std::atomic<double> progress_ = 0;
  std::atomic<double> progress_start_ = 0, progress_length_ = 1;
  Clock::time_point next_poll_ = Clock::now() + kPollInterval;
};

}  // namespace fairspread
