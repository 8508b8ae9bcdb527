// Metrics and precomputed distance matrices.
#pragma once

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>
#include <string>

#include "simd/kernel_table.hpp"

namespace fairspread {

constexpr double kInfiniteDistance = std::numeric_limits<double>::infinity();

template <class T>
T read_unaligned(const char* address) {
  T value;
  std::memcpy(&value, address, sizeof value);
  return value;
}

// A view of a square or condensed distance matrix.
struct PrecomputedMatrix {
  const char* data = nullptr;
  ptrdiff_t row_stride = 0, column_stride = 0;  // in bytes
  size_t row_count = 0;
  ElementType element_type = ElementType::kFloat64;
  bool is_condensed = false;
  bool is_symmetric = true;  // if false, only the upper triangle is read

  // Validation accepts negative rounding errors. They become 0, as does -0.
  static double clamp_entry(double entry) { return entry > 0 ? entry : 0; }
  double read_entry(const char* row, size_t j) const {
    const char* address = row + static_cast<ptrdiff_t>(j) * column_stride;
    return dispatch_element_type(
        element_type, [&]<class T>() { return clamp_entry(read_unaligned<T>(address)); });
  }
  double get_distance(size_t i, size_t j) const {
    if (i == j) return 0;
    if (i > j && (is_condensed || !is_symmetric)) std::swap(i, j);
    if (is_condensed) j += i * (2 * row_count - i - 3) / 2 - 1;
    return read_entry(data + static_cast<ptrdiff_t>(i) * row_stride, j);
  }
  bool operator==(const PrecomputedMatrix&) const = default;
  bool has_contiguous_rows() const {
    return column_stride == static_cast<ptrdiff_t>(get_element_size(element_type));  // NOLINT
  }
};

// A distance is a non-decreasing transform of a reduced distance, such as the square root of a sum
// of squares. Comparisons need only the reduced distance.
struct Metric {
  enum class Source : uint8_t { kNumbers, kBits, kJaccard, kMatrix };
  enum class Transform : uint8_t { kDivide, kRoot, kArc };

  Source source = Source::kNumbers;
  Term term = Term::kAbsolute;
  Transform transform = Transform::kDivide;
  double constant = 1;  // the divisor of kDivide, or the sphere's radius for kArc
  size_t width = 0;
  bool normalizes_rows = false;
  bool is_scale_invariant = false;  // positive multiples of a row are the same point
  PrecomputedMatrix matrix = {};

  static Metric from_name(const std::string& name, size_t width);
  bool operator==(const Metric&) const = default;

  double to_distance(double reduced) const {
    if (transform == Transform::kDivide) return reduced / constant;
    if (transform == Transform::kRoot) return std::sqrt(reduced);
    return constant * (2 * std::asin(std::min(1.0, 0.5 * std::sqrt(reduced))));
  }
  // The inverse of `to_distance`, to within rounding.
  double to_reduced(double distance) const;

  bool is_squared() const { return term == Term::kSquare; }
  bool is_binary() const { return source == Source::kBits || source == Source::kJaccard; }
  // Whether the kd-trees and the packed prefilters support this metric.
  bool has_axes() const {
    return source == Source::kNumbers && (term == Term::kSquare || term == Term::kAbsolute);
  }
  // The estimated cycles per exact reduced distance.
  double cost() const;
};

// Converts between reduced distances and lengths, which obey the triangle inequality.
struct LengthConverter {
  bool is_squared;

  double to_length(double reduced) const { return is_squared ? std::sqrt(reduced) : reduced; }
  double to_reduced(double length) const { return is_squared ? length * length : length; }
};

// Reduced distances that differ in their last bits can round to the same distance. Those that tie
// with `reduced` are between these bounds.
inline double get_min_tied_reduced(double reduced) { return reduced * (1 - 1e-12) - 1e-300; }
inline double get_max_tied_reduced(double reduced) { return reduced * (1 + 1e-12) + 1e-300; }

// The fairness test: the computed ratio is at most `alpha`, with 0/0 as 0.
inline bool is_covered(double distance, double radius, double alpha) {
  return distance == 0 || (radius > 0 && distance / radius <= alpha);
}

}  // namespace fairspread
