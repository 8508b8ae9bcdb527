// The splitting rule of the kd-trees.
#pragma once

#include <algorithm>
#include <array>
#include <cmath>
#include <span>

#include "simd/kernel_table.hpp"

namespace fairspread {

// Coordinates past the width of the rows are 0.
template <size_t kAxes>
struct KdPoint {
  std::array<double, kAxes> coordinates;
  uint32_t id;
};

// Calls visit<kAxes>() with the smallest specialized number of axes that holds `width` columns.
template <class Visit>
void dispatch_axis_count(size_t width, Visit visit) {
  if (width <= 2) return visit.template operator()<2>();
  if (width == 3) return visit.template operator()<3>();
  if (width == 4) return visit.template operator()<4>();
  if (width <= 6) return visit.template operator()<6>();
  return visit.template operator()<kMaxAxes>();
}

// The first `count` points are below `threshold` on `axis`, and the others are not.
struct KdSplit {
  size_t axis;
  double threshold;
  size_t count;
};

template <size_t kAxes>
struct BoundingBox {
  using Points = std::span<KdPoint<kAxes>>;

  std::array<double, kAxes> low, high;

  explicit BoundingBox(Points points) : low(points[0].coordinates), high(low) {
    for (const auto& point : points) {
      for (size_t j = 0; j < kAxes; ++j) {
        low[j] = std::min(low[j], point.coordinates[j]);
        high[j] = std::max(high[j], point.coordinates[j]);
      }
    }
  }

  bool is_point() const { return low == high; }

  // Partitions `points` into two non-empty parts across the widest side. Equal points are halved.
  KdSplit split_points(Points points, size_t depth) const {
    if (is_point()) return {0, low[0], points.size() / 2};
    size_t axis = 0;
    for (size_t j = 1; j < kAxes; ++j) {
      if (high[j] - low[j] > high[axis] - low[axis]) axis = j;
    }
    const double threshold = choose_threshold(points, axis, depth);
    size_t count = 0;
    for (auto& point : points) {  // without branches, which would be mispredicted
      const bool is_below = point.coordinates[axis] < threshold;
      std::swap(point, points[count]);
      count += is_below ? 1 : 0;
    }
    return {axis, threshold, count};
  }

 private:
  // The midpoint keeps boxes compact. It is clamped to the range of a sample, or else heavy tails
  // would cost one level per outlier. From kMaxMidpointDepth on, the median bounds the depth.
  double choose_threshold(Points points, size_t axis, size_t depth) const {
    constexpr size_t kMaxMidpointDepth = 64, kSampleSize = 6;
    const auto get_coordinate = [axis](const auto& point) { return point.coordinates[axis]; };
    double threshold = 0;
    if (depth < kMaxMidpointDepth) {
      double sample_low = high[axis], sample_high = low[axis];
      for (size_t i = 1; i < 2 * kSampleSize; i += 2) {
        const double coordinate = get_coordinate(points[i * points.size() / (2 * kSampleSize)]);
        sample_low = std::min(sample_low, coordinate);
        sample_high = std::max(sample_high, coordinate);
      }
      threshold = std::clamp(low[axis] / 2 + high[axis] / 2, sample_low, sample_high);
    } else {
      const auto median = points.begin() + std::ssize(points) / 2;
      std::ranges::nth_element(points, median, {}, get_coordinate);
      threshold = get_coordinate(*median);
    }
    return threshold > low[axis] ? threshold : std::nextafter(low[axis], high[axis]);
  }
};

}  // namespace fairspread
