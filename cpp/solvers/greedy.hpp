// Data structures of the greedy solvers.
#pragma once

#include <optional>

#include "distance/row_cache.hpp"
#include "solvers/solvers.hpp"

namespace fairspread {

// The first index with the highest score among those that are eligible.
template <class Eligible>
std::optional<Id> find_argmax(std::span<const double> scores, Eligible eligible) {
  std::optional<Id> best;
  double highest = -kInfiniteDistance;
  for (Id i = 0; i < scores.size(); ++i) {
    if (scores[i] > highest && eligible(i)) {
      highest = scores[i];
      best = i;
    }
  }
  return best;
}

// The distance from each of some points to the nearest pick so far.
class MinDistances {
 public:
  MinDistances(const SolverContext& context, RowList points)
      : context_(context), points_(points), nearest_(points.count, kInfiniteDistance) {}

  void add(Id pick) {
    context_.compute_distances(pick, points_, ensure_size(row_distances_, points_.count));
    add(row_distances_);
  }
  void add(std::span<const double> row_distances) {
    for (size_t i = 0; i < row_distances.size(); ++i)
      nearest_[i] = std::min(nearest_[i], row_distances[i]);
  }
  // Excludes `index` from later calls of `find_argmax`.
  void exclude(size_t index) { nearest_[index] = -kInfiniteDistance; }

  std::span<const double> distances() const { return nearest_; }

 private:
  const SolverContext& context_;
  RowList points_;
  Buffer<double> nearest_, row_distances_;
};

// Rows of the exact distance matrix, cached up to `max_values` distances.
class ExactDistanceCache {
 public:
  explicit ExactDistanceCache(const SolverContext& context, size_t max_values = size_t{1} << 24)
      : context_(context),
        cache_(context.size(), context.size(), max_values / context.size() + 1) {}

  // Valid until the next call.
  std::span<const double> operator[](Id point) {
    context_.executor.check_interrupt();
    const auto compute_row = [&](double* out) {
      context_.compute_distances(point, list_all_rows(context_.points), out);
    };
    return {cache_.get_row(point, compute_row), context_.size()};
  }

  // For a caller whose set of frequently used rows changes.
  void clear_if_full() { cache_.clear_if_full(); }

 private:
  const SolverContext& context_;
  RowCache<double, Eviction::kLastSlot> cache_;
};

// The same as in solvers.hpp, with a cache that several calls share.
Ids complete_selection_cached(ExactDistanceCache& cache, const SolverContext& context,
                              const Quotas& quotas, Ids picks, std::span<const uint8_t> allowed);

}  // namespace fairspread
