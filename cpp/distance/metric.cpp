#include "distance/metric.hpp"

#include <algorithm>
#include <numbers>
#include <stdexcept>

namespace fairspread {

Metric Metric::from_name(const std::string& name, size_t width) {
  using enum Source;
  using enum Transform;
  using enum Term;
  constexpr double kEarthRadiusKm = 6371.0088;
  const auto column_count = static_cast<double>(width);
  const std::pair<const char*, Metric> metrics[] = {
      {"euclidean", {kNumbers, kSquare, kRoot, 1, width}},
      {"manhattan", {kNumbers, kAbsolute, kDivide, 1, width}},
      {"cosine", {kNumbers, kSquare, kDivide, 2, width, true, true}},
      {"chord", {kNumbers, kSquare, kRoot, 1, width, true, true}},
      {"angular", {kNumbers, kSquare, kArc, 1, width, true, true}},
      {"haversine", {kNumbers, kSquare, kArc, kEarthRadiusKm, 3, true}},
      {"hamming", {kNumbers, kUnequal, kDivide, column_count, width}},
      {"bit-hamming", {kBits, kUnequal, kDivide, column_count, width}},
      {"jaccard", {kJaccard, kUnequal, kDivide, 1, width}},
      {"precomputed", {kMatrix, kAbsolute, kDivide, 1, 1}},
  };
  for (const auto& [metric_name, metric] : metrics) {
    if (name == metric_name) return metric;
  }
  throw std::invalid_argument("Unknown metric formula '" + name + "'.");
}

double Metric::to_reduced(double distance) const {
  if (transform == Transform::kDivide) return distance * constant;
  if (transform == Transform::kRoot) return distance * distance;
  const double chord = 2 * std::sin(std::min(distance / constant, std::numbers::pi) / 2);
  return chord * chord;
}

double Metric::cost() const {
  constexpr double kOverheadCycles = 4, kNumbersPerCycle = 2, kBitsPerCycle = 64;
  return kOverheadCycles + static_cast<double>(width) /
                               (source == Source::kNumbers ? kNumbersPerCycle : kBitsPerCycle);
}

}  // namespace fairspread
