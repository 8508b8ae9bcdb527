// Greedy completion for sum-min.
//
// A row's gain is its distance to the nearest pick, minus its loss: the total by which it would
// lower the picks' nearest distances. Only the rows in a pick's ball lower its distance, so losses
// are updated ball by ball, through a kd-tree in low dimension. That rounds differently from the
// sequential sum that defines the objective, which therefore decides among near ties.
#include <array>
#include <mutex>

#include "index/kd_tree.hpp"
#include "index/nearest_centers.hpp"
#include "solvers/distance_bounds.hpp"

namespace fairspread {
namespace {

// The nearest distance of `pick` changes from `old_radius`, which is 0 for a new pick.
struct BallUpdate {
  Id pick;
  double old_radius, new_radius;
};

class SumMinGreedy {
 public:
  // `picks` has at least two rows.
  SumMinGreedy(const SolverContext& context, Ids picks, size_t k)
      : context_(context),
        metric_(context.points.metric()),
        picks_(std::move(picks)),
        rows_(context.size()) {
    std::vector<double> nearest(context.size());
    find_nearest(context.prefilter, context.points, context.points, list_rows(picks_),
                 context.executor, Buffer<int64_t>(context.size()).data(), nearest.data());
    for (size_t row = 0; row < rows_.size(); ++row) rows_[row].nearest = nearest[row];
    max_total_ = std::ranges::max(nearest);
    nearest = compute_nearest_distances(context, picks_);
    std::vector<BallUpdate> updates;
    for (size_t slot = 0; slot < picks_.size(); ++slot) {
      rows_[picks_[slot]] = {nearest[slot], kInfiniteDistance};
      updates.push_back({picks_[slot], 0, nearest[slot]});
      max_total_ += nearest[slot];
    }
    if (should_use_kd_tree(metric_, context.size(), k)) build_tree();
    if (DistanceBounds::is_worthwhile(context, k)) bounds_.emplace(context);
    update_balls(updates, false);
  }

  Ids run(size_t k) {
    while (true) {
      const Id pick = find_best_row();
      picks_.push_back(pick);
      if (picks_.size() == k) return picks_;
      rows_[pick].loss = kInfiniteDistance;
      max_total_ += rows_[pick].nearest;
      update_balls({{pick, 0, rows_[pick].nearest}}, true);
      update_balls(std::exchange(shrunk_balls_, {}), false);
      context_.executor.report_progress(static_cast<double>(picks_.size()) /
                                        static_cast<double>(k));
    }
  }

 private:
  struct RowState {
    double nearest = 0;  // the distance to the nearest other pick
    double loss = 0;     // infinite for a pick
    int32_t ball_count = 0;

    double get_gain() const { return nearest - loss; }
  };
  struct NodeMaxima {
    double nearest, gain;
  };

  void build_tree() {
    constexpr size_t kLeafSize = 32;
    tree_.emplace(context_.points, list_all_rows(context_.points), kLeafSize, context_.executor);
    maxima_.resize(tree_->node_count());
    for (size_t node = maxima_.size() - 1; node >= KdTree::kRoot; --node)
      update_maxima(static_cast<Id>(node));
  }

  std::span<const Id> get_ids(const KdTree::Node& node) const {
    return tree_->list_indices().subspan(node.begin, node.end - node.begin);
  }

  void update_maxima(Id index) {
    const KdTree::Node& node = tree_->get_node(index);
    NodeMaxima maxima{0, -kInfiniteDistance};
    const auto merge_maxima = [&](NodeMaxima other) {
      maxima = {std::max(maxima.nearest, other.nearest), std::max(maxima.gain, other.gain)};
    };
    if (node.is_leaf()) {
      for (const Id id : get_ids(node)) merge_maxima({rows_[id].nearest, rows_[id].get_gain()});
    } else {
      for (const Id child : {node.first_child, node.first_child + 1}) merge_maxima(maxima_[child]);
    }
    maxima_[index] = maxima;
  }

  // A new pick also lowers nearest distances, and lists the balls that shrink in `shrunk_balls_`.
  void update_balls(const std::vector<BallUpdate>& updates, bool is_new_pick) {
    update_count_ += updates.size();
    if (tree_) {
      DistanceComputer computer;
      std::array<double, kMaxAxes> center{};
      for (const BallUpdate& update : updates) {
        context_.points.copy_coordinates(update.pick, center.data());
        update_node(KdTree::kRoot, center.data(), computer.set_query(context_.points, update.pick),
                    update, is_new_pick);
        context_.executor.check_interrupt();
      }
      return;
    }
    if (bounds_) return update_filtered_rows(updates, is_new_pick);
    constexpr size_t kBlockRows = 64;
    const double cost = static_cast<double>(updates.size()) * metric_.cost();
    context_.executor.parallel_for_ranges(
        rows_.size(), cost, kBlockRows, [&](size_t begin, size_t end) {
          DistanceComputer computer;
          for (const BallUpdate& update : updates) {
            update_rows({nullptr, begin, end - begin},
                        computer.set_query(context_.points, update.pick), update, is_new_pick);
          }
        });
  }

  void update_filtered_rows(const std::vector<BallUpdate>& updates, bool is_new_pick) {
    if (updates.empty()) return;
    Ids centers;
    for (const BallUpdate& update : updates) centers.push_back(update.pick);
    bounds_->scan_bounds<false>(
        list_rows(centers), [&](size_t index, size_t first, std::span<const double> bounds) {
          const BallUpdate& update = updates[index];
          const double radius = std::max(update.old_radius, update.new_radius);
          Ids ids;
          for (size_t i = 0; i < bounds.size(); ++i) {
            if (bounds[i] <= radius || (is_new_pick && bounds[i] <= rows_[first + i].nearest))
              ids.push_back(static_cast<Id>(first + i));
          }
          if (ids.empty()) return;
          update_rows(list_rows(ids), DistanceComputer().set_query(context_.points, update.pick),
                      update, is_new_pick);
        });
  }

  void update_node(Id index, const double* center, DistanceComputer& computer,
                   const BallUpdate& update, bool is_new_pick) {
    const double distance = metric_.to_distance(tree_->get_min_reduced(index, center));
    const double reach = std::max(
        {update.old_radius, update.new_radius, is_new_pick ? maxima_[index].nearest : 0.0});
    if (distance > reach) return;
    const KdTree::Node& node = tree_->get_node(index);
    if (node.is_leaf()) {
      update_rows(list_rows(get_ids(node)), computer, update, is_new_pick);
    } else {
      for (const Id child : {node.first_child, node.first_child + 1})
        update_node(child, center, computer, update, is_new_pick);
    }
    update_maxima(index);
  }

  void update_rows(RowList list, DistanceComputer& computer, const BallUpdate& update,
                   bool is_new_pick) {
    const auto distances = computer.compute_distances(context_.points, list);
    for (size_t i = 0; i < list.count; ++i) {
      const Id id = get_row_id(list, i);
      const double distance = distances[i];
      RowState& row = rows_[id];
      if (distance < std::max(update.old_radius, update.new_radius)) {
        row.loss += std::max(update.new_radius, distance) - std::max(update.old_radius, distance);
        row.ball_count += int{distance < update.new_radius} - int{distance < update.old_radius};
      }
      if (!is_new_pick || distance >= row.nearest || id == update.pick) continue;
      if (row.loss == kInfiniteDistance) {
        const std::scoped_lock lock(mutex_);
        shrunk_balls_.push_back({id, row.nearest, distance});
      }
      row.nearest = distance;
    }
  }

  // The rows, ascending, whose gain is within the rounding error of the highest.
  Ids list_near_ties() const {
    const double tolerance = 4 * std::numeric_limits<double>::epsilon() * max_total_ *
                             static_cast<double>(update_count_ + 2);
    Ids ids;
    if (tree_) {
      list_gains_from(KdTree::kRoot, maxima_[KdTree::kRoot].gain - tolerance, ids);
      std::ranges::sort(ids);
      return ids;
    }
    double min_gain = std::numeric_limits<double>::lowest();
    for (Id id = 0; id < rows_.size(); ++id) {
      if (rows_[id].get_gain() < min_gain) continue;
      min_gain = std::max(min_gain, rows_[id].get_gain() - tolerance);
      ids.push_back(id);
    }
    std::erase_if(ids, [&](Id id) { return rows_[id].get_gain() < min_gain; });
    return ids;
  }

  void list_gains_from(Id index, double min_gain, Ids& ids) const {
    if (maxima_[index].gain < min_gain) return;
    const KdTree::Node& node = tree_->get_node(index);
    if (!node.is_leaf()) {
      list_gains_from(node.first_child, min_gain, ids);
      return list_gains_from(node.first_child + 1, min_gain, ids);
    }
    for (const Id id : get_ids(node)) {
      if (rows_[id].get_gain() < min_gain) continue;
      ids.push_back(id);
      if (node.is_point) return;  // the others are equal, with higher ids
    }
  }

  Id find_best_row() const {
    const Ids ids = list_near_ties();
    if (ids.size() == 1) return ids[0];
    std::vector<double> radii, values(ids.size());
    for (const Id pick : picks_) radii.push_back(rows_[pick].nearest);
    const double total = std::accumulate(radii.begin(), radii.end(), 0.0);
    const double cost = static_cast<double>(picks_.size()) * metric_.cost();
    context_.executor.parallel_for_ranges(ids.size(), cost, 1, [&](size_t begin, size_t end) {
      DistanceComputer computer;
      for (size_t i = begin; i < end; ++i) {
        double sum = total;
        if (rows_[ids[i]].ball_count > 0) {
          const auto distances = computer.set_query(context_.points, ids[i])
                                     .compute_distances(context_.points, list_rows(picks_));
          sum = 0;
          for (size_t slot = 0; slot < radii.size(); ++slot)
            sum += std::min(radii[slot], distances[slot]);
        }
        values[i] = sum + rows_[ids[i]].nearest;
      }
    });
    return ids[std::ranges::max_element(values) - values.begin()];
  }

  const SolverContext& context_;
  const Metric& metric_;
  Ids picks_;
  std::vector<RowState> rows_;
  std::optional<KdTree> tree_;
  std::vector<NodeMaxima> maxima_;
  std::optional<DistanceBounds> bounds_;
  std::vector<BallUpdate> shrunk_balls_;
  std::mutex mutex_;
  // Every sum so far had at most `update_count_` terms, and was at most `max_total_`.
  size_t update_count_ = 0;
  double max_total_ = 0;
};

}  // namespace

Ids complete_sum_min(const SolverContext& context, Ids picks, size_t k) {
  // A single pick has no nearest distance, and the best pair with it has the farthest row.
  if (picks.size() == 1 && k > 1)
    picks = traverse_farthest_first(context, list_all_rows(context.points), picks, 2, 0).picks;
  return picks.size() >= k ? picks : SumMinGreedy(context, std::move(picks), k).run(k);
}

}  // namespace fairspread
