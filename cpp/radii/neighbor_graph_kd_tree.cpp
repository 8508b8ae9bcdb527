// The neighbor graph in low dimension: one exact kd-tree search per row.
#include "index/kd_search.hpp"
#include "radii/neighbor_graph.hpp"
#include "radii/radii.hpp"

namespace fairspread {

void find_graph_with_kd_tree(const Prefilter& prefilter, const RowMatrix& rows,
                             std::span<const double> weights, double target_weight,
                             Executor& executor, const NeighborGraph& graph) {
  constexpr double kUnresolved = -1;  // the neighbors weigh less than `target_weight`
  const Metric& metric = rows.metric();
  const auto find_radius = [&](std::span<const KdNeighbor> neighbors) {
    double total_weight = 0;
    for (const KdNeighbor& neighbor : neighbors) {
      total_weight += weights.empty() ? 1 : weights[neighbor.list_index];
      if (total_weight >= target_weight) return metric.to_distance(neighbor.reduced);
    }
    return kUnresolved;
  };
  {
    const KdTree tree(rows, list_all_rows(rows), kSearchLeafSize, executor);
    // In tree order, consecutive queries read the same leaves.
    const KdQueries queries{rows, list_rows(tree.list_indices()), graph.count};
    search_neighbors(tree, queries, executor, [&](size_t tree_index, auto neighbors) {
      const size_t row = tree.get_list_index(tree_index);
      const double radius = graph.radii[row] = find_radius(neighbors);
      for (size_t i = 0; i < graph.count; ++i)
        graph.indices[row * graph.count + i] = static_cast<int32_t>(neighbors[i].list_index);
      for (size_t i = 0; radius != kUnresolved && i < graph.count; ++i) {
        graph.ratios[row * graph.count + i] =
            compute_ratio_bound(metric.to_distance(neighbors[i].reduced), radius);
      }
    });
  }

  Ids unresolved;
  for (Id row = 0; row < rows.size(); ++row) {
    if (graph.radii[row] == kUnresolved) unresolved.push_back(row);
  }
  if (unresolved.empty()) return;
  executor.set_progress_range(1, 0);
  find_kth_distances(prefilter, rows, unresolved, rows, weights, target_weight, executor,
                     graph.radii);
  const double row_cost = 4 * metric.cost() * static_cast<double>(graph.count);
  executor.parallel_for_ranges(unresolved.size(), row_cost, 1, [&](size_t begin, size_t end) {
    DistanceComputer computer;
    for (const size_t row : std::span(unresolved).subspan(begin, end - begin)) {
      const RowList neighbors{reinterpret_cast<Id*>(graph.indices) + row * graph.count, 0,
                              graph.count};
      std::ranges::transform(computer.set_query(rows, row).compute_distances(rows, neighbors),
                             graph.ratios + row * graph.count, [&](double distance) {
                               return compute_ratio_bound(distance, graph.radii[row]);
                             });
    }
  });
}

}  // namespace fairspread
