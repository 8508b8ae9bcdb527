// The selection state of one query: an interval, the weight below it, and the values inside it.
#pragma once

#include <algorithm>
#include <cstring>
#include <limits>
#include <memory>
#include <span>

#include "runtime/buffer.hpp"
#include "simd/kernel_table.hpp"

namespace fairspread {

// One cache line, since every block of columns accesses it.
class alignas(64) Interval {
 public:
  static constexpr float kUnbounded = std::numeric_limits<float>::max();

  float low = -kUnbounded, high = kUnbounded;
  uint32_t count = 0;
  uint32_t narrow_at = 128;  // the `count` at which to narrow the interval
  double below = 0, seen_weight = 0;

  Interval() = default;
  // Uses `words`, which must outlive it, until it needs more capacity.
  explicit Interval(std::span<Id> words) : words_(words.data()), capacity_(words.size() / 2) {}

  // Both arrays have at least one panel of padding after `count`.
  float* values() { return reinterpret_cast<float*>(words_); }
  Id* columns() { return words_ + capacity_; }
  size_t word_count() const { return 2 * size_t{capacity_}; }

  // Sets `narrow_at` to `limit`, or slightly lower if that avoids a reallocation.
  void set_narrow_count(size_t limit) {
    const size_t usable_capacity = capacity_ - std::min<size_t>(capacity_, kSpareCapacity);
    narrow_at =
        usable_capacity > count + (limit - count) / 3 ? std::min(limit, usable_capacity) : limit;
  }

  void copy(Interval& other) {
    low = other.low, high = other.high, below = other.below, count = 0;
    append(other.values(), other.columns(), other.count);
  }

  // Copies eight elements at a time, so both sources need padding after their end.
  void append(const float* new_values, const Id* new_columns, size_t added) {
    if (capacity_ < count + added + kPanelRows) grow(count + added + kPanelRows);
    float* value_end = values() + count;
    Id* column_end = columns() + count;
    count += added;
    for (size_t i = 0; i == 0 || i < added; i += 8) {
      std::memcpy(value_end + i, new_values + i, 8 * sizeof(float));
      std::memcpy(column_end + i, new_columns + i, 8 * sizeof(Id));
    }
  }

  void append(float value, Id column) {
    if (capacity_ <= count + kPanelRows) grow(count + count / 2 + kPanelRows);
    values()[count] = value;
    columns()[count++] = column;
  }

 private:
  static constexpr size_t kSpareCapacity = 3 * kPanelRows;

  [[gnu::noinline]] void grow(size_t min_capacity) {
    const size_t capacity = std::max<size_t>(min_capacity, narrow_at) + kSpareCapacity;
    auto larger = std::make_unique_for_overwrite<Id[]>(2 * capacity);
    std::copy_n(words_, count, larger.get());
    std::copy_n(columns(), count, larger.get() + capacity);
    owned_ = std::move(larger);
    words_ = owned_.get();
    capacity_ = capacity;
  }

  Id* words_ = nullptr;
  uint32_t capacity_ = 0;
  std::unique_ptr<Id[]> owned_;
};

}  // namespace fairspread
