#include "index/nearest_centers.hpp"

#include "index/kd_search.hpp"

namespace fairspread {
namespace {

// Building a tree costs as much as scanning the centers for this many rows.
constexpr size_t kMinTreeRows = 256;

bool should_find_nearest_in_tree(const RowMatrix& rows, size_t center_count) {
  return rows.size() >= kMinTreeRows && should_search_kd_tree(rows.metric(), center_count, 1);
}

}  // namespace

void find_nearest(const Prefilter& prefilter, const RowMatrix& rows, const RowMatrix& centers,
                  RowList center_list, Executor& executor, int64_t* indices, double* distances) {
  if (!should_find_nearest_in_tree(rows, center_list.count))
    return scan_nearest(prefilter, rows, centers, center_list, executor, indices, distances);
  const KdTree tree(centers, center_list, kSearchLeafSize, executor);
  search_neighbors(tree, {rows, list_all_rows(rows), 1}, executor, [&](size_t row, auto neighbors) {
    indices[row] = neighbors[0].list_index;
    distances[row] = rows.metric().to_distance(neighbors[0].reduced);
  });
}

UncoveredRows find_uncovered(const Prefilter& prefilter, const RowMatrix& rows,
                             const RowMatrix& centers, const double* radii, double alpha,
                             Executor& executor) {
  if (!should_find_nearest_in_tree(rows, centers.size()))
    return scan_uncovered(prefilter, rows, centers, radii, alpha, executor);
  const Metric& metric = rows.metric();
  const auto get_covered_reduced = [&](size_t row) {
    return metric.to_reduced(alpha * radii[row]) * (1 - 1e-9);
  };
  const KdTree tree(centers, list_all_rows(centers), kSearchLeafSize, executor);
  constexpr double kCovered = -1;
  Buffer<double> distances(rows.size());
  search_neighbors(tree, {rows, list_all_rows(rows), 1, get_covered_reduced}, executor,
                   [&](size_t row, auto neighbors) {
                     const double distance = metric.to_distance(neighbors[0].reduced);
                     distances[row] =
                         reaches_ratio(distance, radii[row], alpha) ? distance : kCovered;
                   });
  UncoveredRows uncovered;
  for (Id row = 0; row < rows.size(); ++row) {
    if (distances[row] == kCovered) continue;
    uncovered.ids.push_back(row);
    uncovered.distances.push_back(distances[row]);
  }
  return uncovered;
}

void estimate_top2(const Prefilter& prefilter, const RowMatrix& rows, const RowMatrix& centers,
                   bool summed, Executor& executor, int64_t* indices, double* nearest_distances,
                   double* others) {
  // The two algorithms round differently, so the choice must not depend on `rows`.
  const Metric& metric = rows.metric();
  if (summed || !should_search_kd_tree(metric, centers.size(), 2)) {
    return scan_top2(prefilter, rows, centers, summed, executor, indices, nearest_distances,
                     others);
  }
  const KdTree tree(centers, list_all_rows(centers), kSearchLeafSize, executor);
  search_neighbors(tree, {rows, list_all_rows(rows), 2}, executor, [&](size_t row, auto neighbors) {
    indices[row] = neighbors[0].list_index;
    nearest_distances[row] = metric.to_distance(neighbors[0].reduced);
    others[row] = metric.to_distance(neighbors[1].reduced);
  });
}

}  // namespace fairspread
