// Farthest-first traversal in low dimension, where a pick updates only nearby kd-tree nodes.
#include <array>
#include <cmath>

#include "index/kd_search.hpp"
#include "simd/dispatch.hpp"
#include "solvers/solvers.hpp"

namespace fairspread {
namespace {

constexpr double kPicked = -1;

class KdTreeTraversal {
 public:
  KdTreeTraversal(const SolverContext& context, RowList row_list, size_t leaf_size)
      : context_(context),
        metric_(context.points.metric()),
        row_list_(row_list),
        tree_(context.points, row_list, leaf_size, context.executor),
        values_(row_list.count + kPanelRows, kInfiniteDistance),
        max_values_(tree_.node_count(), kInfiniteDistance) {}

  Traversal run(const Ids& start, size_t k, double min_distance) {
    add_start(start);
    while (result_.picks.size() < k) {
      const double distance = metric_.to_distance(max_values_[KdTree::kRoot]);
      if (distance < min_distance) break;
      tied_.clear();
      list_ties(KdTree::kRoot, get_min_tied_reduced(max_values_[KdTree::kRoot]), distance);
      std::ranges::sort(tied_, {}, [&](Id tree_index) { return tree_.get_list_index(tree_index); });
      for (const Id tree_index : tied_) {
        if (result_.picks.size() < k && metric_.to_distance(values_[tree_index]) == distance)
          add_pick(tree_index);
      }
      context_.executor.report_progress(static_cast<double>(result_.picks.size()) /
                                        static_cast<double>(k));
    }
    return result_;
  }

 private:
  void add_start(const Ids& start) {
    Buffer<Id> tree_indices(tree_.size());
    for (Id i = 0; i < tree_.size(); ++i) tree_indices[tree_.get_list_index(i)] = i;
    if (!should_search_kd_tree(metric_, start.size(), 1)) {
      for (const Id list_index : start) add_pick(tree_indices[list_index]);
      return;
    }
    // Adding a long start pick by pick would be serial, and quadratic if it is spatially sorted.
    Executor& executor = context_.executor;
    const Ids start_ids = get_row_ids(row_list_, start);
    const KdTree start_tree(context_.points, list_rows(start_ids), kSearchLeafSize, executor);
    result_ = {start, std::vector<double>(start.size(), kInfiniteDistance)};
    search_neighbors(start_tree, {context_.points, list_rows(start_ids), 1, nullptr, true},
                     executor, [&](size_t i, auto neighbors) {
                       if (i > 0) result_.distances[i] = metric_.to_distance(neighbors[0].reduced);
                     });
    const Ids sorted_ids = get_row_ids(row_list_, tree_.list_indices());
    search_neighbors(start_tree, {context_.points, list_rows(sorted_ids), 1}, executor,
                     [&](size_t i, auto neighbors) { values_[i] = neighbors[0].reduced; });
    for (const Id list_index : start) values_[tree_indices[list_index]] = kPicked;
    for (auto index = static_cast<Id>(tree_.node_count() - 1); index >= KdTree::kRoot; --index) {
      const KdTree::Node& node = tree_.get_node(index);
      max_values_[index] =
          node.is_leaf()
              ? *std::max_element(&values_[node.begin], &values_[node.end])
              : std::max(max_values_[node.first_child], max_values_[node.first_child + 1]);
    }
  }

  void add_pick(size_t tree_index) {
    const Id list_index = tree_.get_list_index(tree_index);
    result_.picks.push_back(list_index);
    result_.distances.push_back(values_[tree_index] == kInfiniteDistance
                                    ? kInfiniteDistance
                                    : metric_.to_distance(values_[tree_index]));
    values_[tree_index] = kPicked;
    if (max_values_[KdTree::kRoot] == 0)
      return;  // only copies of picks are left, and all are listed
    context_.points.copy_coordinates(get_row_id(row_list_, list_index), pick_coordinates_.data());
    update_node(KdTree::kRoot);
    context_.executor.check_interrupt();
  }

  void update_node(Id node) {
    const Id left = tree_.get_node(node).first_child, right = left + 1;
    if (tree_.get_node(node).is_leaf()) {
      max_values_[node] = kernels->update_min_distances(metric_.term, pick_coordinates_.data(),
                                                        tree_.get_leaf_points(node),
                                                        &values_[tree_.get_node(node).begin]);
      return;
    }
    for (const Id child : {left, right}) {
      if (tree_.get_min_reduced(child, pick_coordinates_.data()) <= max_values_[child])
        update_node(child);
    }
    max_values_[node] = std::max(max_values_[left], max_values_[right]);
  }

  void list_ties(Id node, double min_reduced, double distance) {
    if (max_values_[node] < min_reduced) return;
    const KdTree::Node& subtree = tree_.get_node(node);
    if (!subtree.is_leaf()) {
      list_ties(subtree.first_child, min_reduced, distance);
      return list_ties(subtree.first_child + 1, min_reduced, distance);
    }
    for (Id tree_index = subtree.begin; tree_index < subtree.end; ++tree_index) {
      if (values_[tree_index] >= min_reduced &&
          metric_.to_distance(values_[tree_index]) == distance)
        tied_.push_back(tree_index);
    }
  }

  const SolverContext& context_;
  const Metric& metric_;
  RowList row_list_;
  KdTree tree_;
  Buffer<double> values_;      // exact reduced distance to the nearest pick
  Buffer<double> max_values_;  // per node
  std::array<double, kMaxAxes> pick_coordinates_{};
  Ids tied_;
  Traversal result_;
};

}  // namespace

bool should_use_kd_tree(const Metric& metric, size_t n, size_t k) {
  constexpr size_t kMinRows = 400, kMinPicksPerOrthant = 16;
  return KdTree::supports_metric(metric) && n >= kMinRows &&
         k >= kMinPicksPerOrthant << metric.width;
}

Traversal traverse_with_kd_tree(const SolverContext& context, RowList row_list, const Ids& start,
                                size_t k, double min_distance) {
  // More leaves cost more to build, and fewer make each pick visit more points.
  constexpr double kLeafSizeFactor = 32;
  const double rows_per_pick = static_cast<double>(row_list.count) / static_cast<double>(k);
  const auto leaf_size = static_cast<size_t>(kLeafSizeFactor * std::sqrt(rows_per_pick));
  return KdTreeTraversal(context, row_list, leaf_size).run(start, k, min_distance);
}

}  // namespace fairspread
