// Rows of approximate distances between candidates, computed on demand.
#pragma once

#include "distance/prefilter.hpp"
#include "distance/row_cache.hpp"

namespace fairspread {

class DistanceCache {
 public:
  // This many of the most recently requested rows are always valid.
  static constexpr size_t kMinValidRows = 16;

  DistanceCache(const PackedMatrix& candidates, double& cycle_count)
      : packed_(candidates),
        cycle_count_(cycle_count),
        length_(candidates.padded_size()),
        cache_(candidates.size(), length_,
               std::max(kBytes / sizeof(float) / length_, 2 * kMinValidRows + 2)) {}

  size_t count() const { return packed_.size(); }
  size_t length() const { return length_; }
  // Whether the `count` most recently requested rows are all valid.
  bool can_hold(size_t count) const {
    return cache_.capacity() == packed_.size() || 2 * count + 2 <= cache_.capacity();
  }
  void add_cost(double cycles_per_distance) {
    cycle_count_ += cycles_per_distance * static_cast<double>(length_);
  }

  const float* operator[](Id candidate) {
    return cache_.get_row(candidate, [&](float* row) { compute_row(candidate, row); });
  }

 private:
  static constexpr size_t kBytes = size_t{48} << 20;

  void compute_row(Id candidate, float* row) {
    packed_.compute_tile(candidate, 1, packed_, 0, packed_.size(), row);
    packed_.prefilter().to_distances(packed_.points().metric(), row, length_);
    row[candidate] = 0;
    add_cost(1 + 2 * packed_.cost());  // computing a single row is memory-bound
  }

  const PackedMatrix& packed_;
  double& cycle_count_;
  size_t length_;
  RowCache<float, Eviction::kClock> cache_;
};

}  // namespace fairspread
