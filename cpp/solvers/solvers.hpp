// Li and Wang's algorithms and their baselines. docs/algorithms.md states each, with its guarantee.
#pragma once

#include <span>
#include <vector>

#include "distance/prefilter.hpp"
#include "solvers/quotas.hpp"

namespace fairspread {

// The points that a solver selects from, with its prefilter and executor.
struct SolverContext {
  const Prefilter& prefilter;
  const RowMatrix& points;
  Executor& executor;

  size_t size() const { return points.size(); }
  // Exact distances or reduced distances from one point to `others`, in parallel.
  void compute_distances(Id from, RowList others, double* out) const;
  void compute_reduced(Id from, RowList others, double* out) const;
};

struct Traversal {
  Ids picks;
  std::vector<double> distances;  // from each pick to the nearest earlier pick
};

// Gonzalez's farthest-first traversal (GMM). `start` and the result are indices into `row_list`.
Traversal traverse_farthest_first(const SolverContext& context, RowList row_list, const Ids& start,
                                  size_t k, double min_distance);

// The same with a kd-tree, which is faster for large k in low dimension.
bool should_use_kd_tree(const Metric& metric, size_t n, size_t k);
Traversal traverse_with_kd_tree(const SolverContext& context, RowList row_list, const Ids& start,
                                size_t k, double min_distance);

Ids find_region_centers(const SolverContext& context, std::span<const double> radii,
                        const Ids& order, double radius_factor);
void assign_regions(const SolverContext& context, const Ids& centers, std::span<const double> radii,
                    double alpha, int64_t* regions);

// An empty `allowed` allows every point.
Ids complete_selection(const SolverContext& context, const Quotas& quotas, Ids picks,
                       std::span<const uint8_t> allowed);

// Greedily add the point that maximizes the objective, up to `k` picks.
Ids complete_max_sum(const SolverContext& context, Ids picks, size_t k);
Ids complete_sum_min(const SolverContext& context, Ids picks, size_t k);

Ids select_greedy_pairs(const SolverContext& context, size_t k);
Ids solve_max_sum_local_search(const SolverContext& context, const Quotas& quotas, double eps);

// The picks, and whether no branch and bound reached its limit of nodes.
std::pair<Ids, bool> solve_fmmd_s(const SolverContext& context, const Quotas& quotas,
                                  const Ids& fallback, double eps);

Ids complete_outside_balls(const SolverContext& context, const Quotas& quotas, const Ids& centers,
                           std::span<const double> radii);
Ids solve_sum_min_coreset(const SolverContext& context, const Quotas& quotas, const Ids& fallback);

// Each pick's distance to the nearest other.
std::vector<double> compute_nearest_distances(const SolverContext& context, const Ids& picks);

}  // namespace fairspread
