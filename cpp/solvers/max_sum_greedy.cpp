// Greedy completion for max-sum.
//
// A frontier of rows keeps their exact total distances to the picks. In low dimension a row may
// stand for a whole kd-tree node, whose totals the triangle inequality bounds. A node is expanded
// only when its bound reaches the best total, so the interior of the data is never evaluated.
// In high dimension the prefilter bounds each row's total instead.
#include "distance/distance_sums.hpp"
#include "index/kd_tree.hpp"
#include "solvers/distance_bounds.hpp"

namespace fairspread {
namespace {

constexpr double kMargin = 1 + 1e-6;  // for rounding in the sums, and in arcs near an antipode

// Rows and their total distances to the picks.
struct RowTotals {
  Ids ids;
  std::vector<double> totals;
};

class MaxSumGreedy {
 public:
  MaxSumGreedy(const SolverContext& context, Ids picks, size_t k)
      : context_(context),
        metric_(context.points.metric()),
        picks_(std::move(picks)),
        is_picked_(context.size()) {
    constexpr size_t kLeafSize = 16;
    for (const Id pick : picks_) is_picked_[pick] = true;
    if (should_use_kd_tree(metric_, context.size(), k)) {
      tree_.emplace(context.points, list_all_rows(context.points), kLeafSize, context.executor);
      append_nodes({KdTree::kRoot});
    } else if (DistanceBounds::is_worthwhile(context, k)) {
      bounds_.emplace(context);
      upper_totals_.resize(context.size());
      add_upper_bounds(0);
    } else {
      append_rows(make_id_range(context.size()));
    }
  }

  Ids run(size_t k) {
    while (picks_.size() < k) {
      size_t best = 0;
      for (bool is_expanded = true; is_expanded;) {
        best = find_best_row();
        const double total = rows_.ids.empty() ? -kInfiniteDistance : rows_.totals[best];
        is_expanded = bounds_ ? expand_rows(total) : expand_nodes(total);
      }
      picks_.push_back(rows_.ids[best]);
      is_picked_[picks_.back()] = true;
      rows_.totals[best] = -kInfiniteDistance;
      if (picks_.size() == k) break;
      for (RowTotals* part : {&rows_, &representatives_}) add_picks(*part, 0, picks_.size() - 1);
      if (bounds_) add_upper_bounds(picks_.size() - 1);
      context_.executor.report_progress(static_cast<double>(picks_.size()) /
                                        static_cast<double>(k));
    }
    return picks_;
  }

 private:
  struct BoundedNode {
    Id node;
    double radius;  // no row of the node is farther from its representative
  };

  void add_picks(RowTotals& part, size_t first_row, size_t first_pick) {
    part.totals.resize(part.ids.size());
    add_distances(context_.points, slice_rows(list_rows(part.ids), first_row, part.ids.size()),
                  slice_rows(list_rows(picks_), first_pick, picks_.size()), context_.executor,
                  part.totals.data() + first_row);
  }

  void append_rows(const Ids& ids) {
    const size_t first = rows_.ids.size();
    std::ranges::copy_if(ids, std::back_inserter(rows_.ids),
                         [&](Id id) { return !is_picked_[id]; });
    add_picks(rows_, first, 0);
  }

  void add_upper_bounds(size_t first_pick) {
    bounds_->scan_bounds<true>(slice_rows(list_rows(picks_), first_pick, picks_.size()),
                               [&](size_t /*pick*/, size_t first, std::span<const double> bounds) {
                                 for (size_t i = 0; i < bounds.size(); ++i)
                                   upper_totals_[first + i] += bounds[i];
                               });
  }

  // If any row outside the frontier may reach `best_total`, appends the best ones and returns true.
  bool expand_rows(double best_total) {
    Ids ids;
    for (Id id = 0; id < upper_totals_.size(); ++id) {
      if (upper_totals_[id] * kMargin >= best_total) ids.push_back(id);
    }
    if (ids.empty()) return false;
    const size_t batch_size = std::min(ids.size(), kPanelRows + rows_.ids.size() / 4);
    std::ranges::nth_element(ids, ids.begin() + static_cast<ptrdiff_t>(batch_size), std::greater(),
                             [&](Id id) { return upper_totals_[id]; });
    ids.resize(batch_size);
    for (const Id id : ids) upper_totals_[id] = std::numeric_limits<double>::quiet_NaN();
    append_rows(ids);
    return true;
  }

  void append_nodes(const Ids& nodes) {
    const size_t first = nodes_.size();
    for (const Id node : nodes) {
      const auto [id, reduced_radius] = choose_representative(node);
      // The margin covers normalized rows that are off the sphere by rounding, and underflow.
      const double margin = metric_.normalizes_rows ? 1e-20 : 1e-300;
      representatives_.ids.push_back(id);
      nodes_.push_back({node, metric_.to_distance(reduced_radius + margin)});
    }
    add_picks(representatives_, first, 0);
  }

  // Of some rows of the node, the one whose farthest corner is nearest, and that reduced distance.
  std::pair<Id, double> choose_representative(Id node) const {
    constexpr size_t kSampleSize = 16;
    const KdTree::Node& subtree = tree_->get_node(node);
    const double* corners = tree_->get_corners(node);
    const size_t step = (subtree.end - subtree.begin - 1) / kSampleSize + 1;
    std::pair<Id, double> best{tree_->get_list_index(subtree.begin), kInfiniteDistance};
    for (size_t i = subtree.begin; i < subtree.end; i += step) {
      double reduced = 0;
      for (size_t j = 0; j < metric_.width; ++j) {
        const double x = tree_->get_axis(j)[i];
        reduced += LengthConverter{metric_.is_squared()}.to_reduced(
            std::max(x - corners[j], corners[metric_.width + j] - x));
      }
      if (reduced < best.second) best = {tree_->get_list_index(i), reduced};
    }
    return best;
  }

  size_t find_best_row() const {
    size_t best = 0;
    double highest = -kInfiniteDistance;
    for (size_t i = 0; i < rows_.ids.size(); ++i) {
      if (rows_.totals[i] < highest) [[likely]]
        continue;
      if (rows_.totals[i] > highest || rows_.ids[i] < rows_.ids[best]) best = i;
      highest = rows_.totals[i];
    }
    return best;
  }

  double get_upper_total(size_t index) const {
    const double total = representatives_.totals[index];
    const double shift = static_cast<double>(picks_.size()) * nodes_[index].radius;
    // Cosine distances are squares, for which Minkowski's inequality bounds the root of the total.
    const bool is_square = metric_.is_squared() && metric_.transform == Metric::Transform::kDivide;
    return (total + shift + (is_square ? 2 * std::sqrt(total * shift) : 0)) * kMargin;
  }

  // If any node may reach `best_total`, replaces a batch by their children or rows and returns
  // true.
  bool expand_nodes(double best_total) {
    size_t reaching_count = 0;
    for (size_t i = 0; i < nodes_.size(); ++i)
      reaching_count += get_upper_total(i) >= best_total ? 1 : 0;
    if (reaching_count == 0) return false;
    // Best first, since the most promising nodes may rule out the others. A minimum batch amortizes
    // the pass over the picks.
    constexpr size_t kMinBatchSize = 64;
    const size_t batch_size = std::min(nodes_.size(), kMinBatchSize + reaching_count / 4);
    Ids batch = make_id_range(nodes_.size());
    std::ranges::nth_element(batch, batch.begin() + static_cast<ptrdiff_t>(batch_size),
                             std::greater(), [&](Id i) { return get_upper_total(i); });
    batch.resize(batch_size);
    std::ranges::sort(batch, std::greater());
    Ids children, ids;
    for (const Id i : batch) {
      const KdTree::Node& node = tree_->get_node(nodes_[i].node);
      if (node.is_leaf()) {
        ids.insert(ids.end(), tree_->list_indices().begin() + node.begin,
                   tree_->list_indices().begin() + node.end);
      } else {
        children.insert(children.end(), {node.first_child, node.first_child + 1});
      }
      const auto remove_entry = [i](auto& values) {
        values[i] = values.back();
        values.pop_back();
      };
      remove_entry(nodes_);
      remove_entry(representatives_.ids);
      remove_entry(representatives_.totals);
    }
    append_rows(ids);
    append_nodes(children);
    return true;
  }

  const SolverContext& context_;
  const Metric& metric_;
  Ids picks_;
  std::vector<bool> is_picked_;
  std::optional<KdTree> tree_;
  std::optional<DistanceBounds> bounds_;
  std::vector<double> upper_totals_;  // by id; NaN once the row is in the frontier
  RowTotals rows_;
  std::vector<BoundedNode> nodes_;
  RowTotals representatives_;  // one row of each of `nodes_`
};

}  // namespace

Ids complete_max_sum(const SolverContext& context, Ids picks, size_t k) {
  return picks.size() >= k ? picks : MaxSumGreedy(context, std::move(picks), k).run(k);
}

}  // namespace fairspread
