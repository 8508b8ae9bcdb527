// A fixed-size cache of rows of a distance matrix.
#pragma once

#include <algorithm>
#include <limits>

#include "runtime/buffer.hpp"

namespace fairspread {

enum class Eviction : uint8_t {
  kClock,    // a row that none of the last capacity / 2 lookups used
  kLastSlot  // always the last slot, which is best for repeated scans of more rows than fit
};

template <class T, Eviction kEviction>
class RowCache {
 public:
  RowCache(size_t row_count, size_t row_length, size_t capacity)
      : row_length_(row_length),
        capacity_(std::min(row_count, capacity)),
        values_(capacity_ * row_length),
        slot_of_(row_count, kAbsent) {}

  size_t capacity() const { return capacity_; }

  // Calls compute_row(T* out) on a cache miss.
  template <class ComputeRow>
  const T* get_row(Id row, ComputeRow compute_row) {
    if (slot_of_[row] == kAbsent) compute_row(allocate_slot(row));
    last_used_[slot_of_[row]] = ++clock_;
    return &values_[slot_of_[row] * row_length_];
  }

  void clear_if_full() {
    if (rows_.size() < capacity_) return;
    for (const Id row : rows_) slot_of_[row] = kAbsent;
    rows_.clear();
    last_used_.clear();
  }

 private:
  static constexpr Id kAbsent = std::numeric_limits<Id>::max();

  T* allocate_slot(Id row) {
    if (rows_.size() < capacity_) {
      hand_ = rows_.size();
      rows_.push_back(row);
      last_used_.push_back(0);
    } else {
      if constexpr (kEviction == Eviction::kClock) {
        hand_ = (hand_ + 1) % capacity_;
        while (clock_ - last_used_[hand_] < capacity_ / 2) hand_ = (hand_ + 1) % capacity_;
      }
      slot_of_[std::exchange(rows_[hand_], row)] = kAbsent;
    }
    slot_of_[row] = static_cast<Id>(hand_);
    return &values_[hand_ * row_length_];
  }

  size_t row_length_, capacity_;
  Buffer<T> values_;
  Ids slot_of_, rows_;  // by row, and by slot
  std::vector<uint64_t> last_used_;
  uint64_t clock_ = 0;
  size_t hand_ = 0;
};

}  // namespace fairspread
