// Li and Wang's regions, and the exact distances that the solvers share.
#include "radii/radii.hpp"
#include "solvers/greedy.hpp"

namespace fairspread {

void SolverContext::compute_reduced(Id from, RowList others, double* out) const {
  executor.parallel_for_ranges(
      others.count, points.metric().cost(), kPanelRows, [&](size_t begin, size_t end) {
        DistanceComputer()
            .set_query(points, from)
            .compute_reduced(points, slice_rows(others, begin, end), out + begin);
      });
}

void SolverContext::compute_distances(Id from, RowList others, double* out) const {
  executor.parallel_for_ranges(
      others.count, points.metric().cost(), kPanelRows, [&](size_t begin, size_t end) {
        DistanceComputer()
            .set_query(points, from)
            .compute_distances(points, slice_rows(others, begin, end), out + begin);
      });
}

std::vector<double> compute_nearest_distances(const SolverContext& context, const Ids& picks) {
  if (picks.size() < 2) return std::vector<double>(picks.size(), kInfiniteDistance);
  std::vector<double> weights(context.size()), radii(context.size());
  for (const Id pick : picks) weights[pick] = 1;
  find_kth_distances(context.prefilter, context.points, picks, context.points, weights, 2,
                     context.executor, radii.data());
  return gather(radii, picks);
}

namespace {

// The ball of `alpha` radii. `max_reduced` rejects most rows without a conversion to a distance.
struct CoverBall {
  double radius, alpha, max_reduced;

  CoverBall(const Metric& metric, double radius, double alpha)
      : radius(radius),
        alpha(alpha),
        max_reduced(metric.to_reduced(alpha * radius) * (1 + 1e-9) + 1e-300) {}

  bool contains(const Metric& metric, double reduced) const {
    return reduced <= max_reduced && is_covered(metric.to_distance(reduced), radius, alpha);
  }
};

}  // namespace

Ids find_region_centers(const SolverContext& context, std::span<const double> radii,
                        const Ids& order, double radius_factor) {
  const Metric& metric = context.points.metric();
  std::vector<CoverBall> balls;
  balls.reserve(radii.size());
  for (const double radius : radii) balls.emplace_back(metric, radius, radius_factor);
  Ids centers;
  Ids uncovered = order;
  std::vector<double> values(order.size());
  while (!uncovered.empty()) {
    centers.push_back(uncovered.front());
    context.compute_reduced(centers.back(), list_rows(uncovered), values.data());
    size_t remaining_count = 0;
    for (size_t i = 1; i < uncovered.size(); ++i) {
      if (!balls[uncovered[i]].contains(metric, values[i]))
        uncovered[remaining_count++] = uncovered[i];
    }
    uncovered.resize(remaining_count);
  }
  return centers;
}

void assign_regions(const SolverContext& context, const Ids& centers, std::span<const double> radii,
                    double alpha, int64_t* regions) {
  const Metric& metric = context.points.metric();
  std::fill_n(regions, context.size(), -1);
  std::vector<double> values(context.size());
  for (Id region = 0; region < centers.size(); ++region) {
    context.compute_reduced(centers[region], list_all_rows(context.points), values.data());
    const CoverBall ball(metric, radii[region], alpha);
    for (size_t i = 0; i < values.size(); ++i) {
      if (ball.contains(metric, values[i])) regions[i] = regions[i] == -1 ? int64_t{region} : -2;
    }
  }
}

}  // namespace fairspread
