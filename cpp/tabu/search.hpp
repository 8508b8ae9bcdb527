// Tabu search over swaps under coverage constraints. docs/search.md explains it.
#pragma once

#include <span>
#include <string>
#include <tuple>

#include "distance/prefilter.hpp"
#include "solvers/quotas.hpp"
#include "tabu/parameters.hpp"

namespace fairspread {

struct SearchOptions {
  double alpha;
  std::string objective;
  Ids start;  // k candidates within the quotas
  // Fixed picks count in the objective, but cover no client.
  size_t fixed_count;       // this many, from the front of `start`, are never removed
  double fixed_weight;      // of a distance to a fixed pick, in a sum over all pairs
  bool optimize_objective;  // false ignores the objective
  double effort;
  double improvement_budget;  // fraction of the effort to spend once a feasible solution is known
  // If `margin_alpha` is positive, the goal is to cover as many clients as possible at that
  // stricter alpha too, while the value stays at least `min_diversity_ratio` times that of `start`.
  double margin_alpha, min_diversity_ratio;
  double time_limit;
  uint64_t seed;
  bool verify;  // compare the incremental state with a rebuild after every swap
};

struct SearchTask : SearchOptions {
  const RowMatrix& candidates;
  const Quotas& quotas;
  const RowMatrix& clients;
  std::span<const double> radii;
};

struct SearchResult {
  Ids picks;
  size_t uncovered_count;
  double value;  // with a margin, capped at the minimum diversity
  size_t margin_violations;

  bool is_better_than(const SearchResult& other) const {
    return std::tuple(uncovered_count, -value, margin_violations) <
           std::tuple(other.uncovered_count, -other.value, other.margin_violations);
  }
};

SearchResult run_tabu_search(const Prefilter& prefilter, const SearchTask& task,
                             Executor& executor);

}  // namespace fairspread
