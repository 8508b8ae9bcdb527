// Max-sum: greedy pairs and the local search.
#include <queue>

#include "distance/distance_sums.hpp"
#include "radii/radii.hpp"
#include "solvers/greedy.hpp"

namespace fairspread {
namespace {

// Pairs by descending distance, with lazy evaluation: each point is queued under an upper bound on
// its farthest distance, which is recomputed when it reaches the top.
class FarthestPairs {
 public:
  explicit FarthestPairs(const SolverContext& context)
      : context_(context), row_distances_(context.size()) {
    find_kth_distances(context.prefilter, context.points, context.points, {},
                       static_cast<double>(context.size()), context.executor,
                       row_distances_.data());
    for (Id i = 0; i < context.size(); ++i) queue_.emplace(row_distances_[i], ~i);
  }

  // The lexicographically first of the farthest allowed pairs. `allowed` must never accept a pair
  // that it has rejected.
  template <class Allowed>
  std::pair<Id, Id> pop_pair(const std::vector<bool>& excluded, Allowed allowed) {
    while (true) {
      const auto [bound, inverted_id] = queue_.top();
      queue_.pop();
      const Id i = ~inverted_id;
      if (excluded[i]) continue;
      context_.compute_distances(i, list_all_rows(context_.points), row_distances_.data());
      const auto j = find_argmax(row_distances_,
                                 [&](Id j) { return j != i && !excluded[j] && allowed(i, j); });
      if (!j) continue;
      if (row_distances_[*j] == bound) return {i, *j};
      queue_.emplace(row_distances_[*j], inverted_id);
    }
  }

 private:
  const SolverContext& context_;
  std::vector<double> row_distances_;
  std::priority_queue<std::pair<double, Id>> queue_;  // ids inverted, so the lowest wins ties
};

void add_to_totals(std::vector<double>& totals, std::span<const double> row_distances) {
  for (size_t i = 0; i < totals.size(); ++i) totals[i] += row_distances[i];
}

}  // namespace

Ids select_greedy_pairs(const SolverContext& context, size_t k) {
  FarthestPairs pairs(context);
  std::vector<bool> picked(context.size());
  Ids picks;
  while (picks.size() + 2 <= k) {
    const auto [i, j] = pairs.pop_pair(picked, [](Id, Id) { return true; });
    picks.insert(picks.end(), {i, j});
    picked[i] = picked[j] = true;
  }
  return picks.empty() ? Ids{0} : complete_max_sum(context, picks, k);
}

Ids solve_max_sum_local_search(const SolverContext& context, const Quotas& quotas, double eps) {
  const size_t n = context.size();
  GroupCounts group_counts(quotas);
  std::vector<bool> excluded(n);
  for (Id i = 0; i < n; ++i) excluded[i] = !group_counts.can_add(quotas.group_of[i]);
  const auto [first, second] = FarthestPairs(context).pop_pair(excluded, [&](Id i, Id j) {
    group_counts.add(i);
    const bool is_extendable = group_counts.can_add(quotas.group_of[j]);
    group_counts.remove(i);
    return is_extendable;
  });
  Ids picks = complete_selection(context, quotas, {first, second}, {});

  ExactDistanceCache cache(context);
  while (true) {
    std::ranges::sort(picks);
    group_counts = GroupCounts(quotas, picks);
    std::vector<double> totals(n);
    for (const Id pick : picks) add_to_totals(totals, cache[pick]);
    std::vector<double> entering = totals;
    for (const Id pick : picks) entering[pick] = -kInfiniteDistance;

    double best_gain = eps / static_cast<double>(n) *
                       sum_pair_distances(context.points, list_rows(picks), context.executor);
    std::optional<std::pair<size_t, Id>> best;
    for (size_t slot = 0; slot < picks.size(); ++slot) {
      const auto row_distances = cache[picks[slot]];
      const double leaving = totals[picks[slot]];
      const Id group = quotas.group_of[picks[slot]];
      for (Id v = 0; v < n; ++v) {
        const double gain = (entering[v] - row_distances[v]) - leaving;
        if (gain <= best_gain) continue;
        const Id other = quotas.group_of[v];
        if (other != group &&
            !(group_counts.has_surplus(group) && group_counts.has_capacity(other)))
          continue;
        best_gain = gain;
        best = {slot, v};
      }
    }
    if (!best) return picks;
    picks[best->first] = best->second;
  }
}

}  // namespace fairspread
