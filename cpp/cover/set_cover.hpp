// Set cover on a nearest-neighbor graph, for large k. docs/search.md explains it.
#pragma once

#include <optional>
#include <span>

#include "runtime/parallel.hpp"
#include "solvers/quotas.hpp"

namespace fairspread {

// Row i is covered by those of its neighbors whose ratio is at most `alpha`.
struct CoverTask {
  const Id* neighbors;  // row_count by neighbor_count
  const float* ratios;  // of distance to radius, ascending in each row
  size_t row_count, neighbor_count;
  std::span<const double> radii;
  std::span<const uint8_t> is_client, is_candidate;
  const Quotas& quotas;
  double alpha;
  Ids start;
  size_t fixed_count;  // this many, from the front of `start`, are never removed
  enum class Goal : uint8_t { kFeasible, kMinSize, kMaxMinDistance } goal;
  double effort, time_limit;
  uint64_t seed;
};

// Returns a cover that the quotas allow to complete to k picks, if one is found.
std::optional<Ids> solve_set_cover(const CoverTask& task, Executor& executor);

}  // namespace fairspread
