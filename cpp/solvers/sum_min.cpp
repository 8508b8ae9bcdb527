// Sum-min: Protect and the coreset algorithm.
#include <limits>

#include "solvers/greedy.hpp"

namespace fairspread {
namespace {

// Balls that a completion must not pick from, with their number of points per group.
class ProtectedBalls {
 public:
  ProtectedBalls(const SolverContext& context, ExactDistanceCache& cache, const Quotas& quotas,
                 const Ids& centers, std::span<const double> radii)
      : quotas_(quotas),
        centers_(centers),
        radii_(radii),
        ball_of_(context.size(), kOutside),
        member_counts_(centers.size(), Ids(quotas.group_count())),
        sizes_(quotas.group_count()) {
    for (Id ball = 0; ball < centers.size(); ++ball) ball_of_[centers[ball]] = ball;
    for (Id ball = 0; ball < centers.size(); ++ball) {
      const auto row_distances = cache[centers[ball]];
      for (size_t i = 0; i < row_distances.size(); ++i) {
        if (row_distances[i] < radii[ball] && ball_of_[i] == kOutside) ball_of_[i] = ball;
      }
    }
    for (size_t i = 0; i < context.size(); ++i) {
      ++sizes_[quotas.group_of[i]];
      if (ball_of_[i] != kOutside) ++member_counts_[ball_of_[i]][quotas.group_of[i]];
    }
  }

  // The balls to keep: those left after removing the densest until feasible, else a pair, else one.
  Ids choose_balls() const {
    Ids kept = make_id_range(centers_.size());
    while (!kept.empty() && !is_feasible(kept)) kept.erase(kept.begin() + find_densest(kept));
    if (kept.size() >= 2) return kept;
    for (Id i = 0; i < centers_.size(); ++i) {
      for (Id j = i + 1; j < centers_.size(); ++j) {
        if (is_feasible({i, j})) return {i, j};
      }
    }
    for (Id i = 0; i < centers_.size(); ++i) {
      if (is_feasible({i})) return {i};
    }
    return {};
  }

  Ids list_centers(const Ids& kept) const {
    Ids centers;
    for (const Id ball : kept) centers.push_back(centers_[ball]);
    return centers;
  }

  std::vector<uint8_t> mark_free_points(const Ids& kept) const {
    std::vector<bool> is_kept(centers_.size());
    for (const Id ball : kept) is_kept[ball] = true;
    std::vector<uint8_t> free;
    for (const Id ball : ball_of_) free.push_back(ball == kOutside || !is_kept[ball] ? 1 : 0);
    return free;
  }

 private:
  static constexpr Id kOutside = std::numeric_limits<Id>::max();

  Ids count_free_points(const Ids& kept) const {
    Ids free = sizes_;
    for (const Id ball : kept) {
      for (size_t group = 0; group < free.size(); ++group)
        free[group] -= member_counts_[ball][group];
    }
    return free;
  }

  bool is_feasible(const Ids& kept) const {
    const GroupCounts group_counts(quotas_, list_centers(kept));
    const Ids free = count_free_points(kept);
    size_t capacity = 0;
    for (Id group = 0; group < free.size(); ++group) {
      if (free[group] < group_counts.get_deficit(group)) return false;
      capacity += std::min<size_t>(quotas_.high[group], group_counts.count(group) + free[group]);
    }
    return group_counts.is_extendable() && capacity >= quotas_.k;
  }

  // Density is points per unit radius: of the first group with too few free points, else of all
  // groups.
  Id find_densest(const Ids& kept) const {
    const GroupCounts group_counts(quotas_, list_centers(kept));
    const Ids free = count_free_points(kept);
    Id deficient_group = 0;
    while (deficient_group < free.size() &&
           free[deficient_group] >= group_counts.get_deficit(deficient_group))
      ++deficient_group;
    std::vector<double> densities;
    for (const Id ball : kept) {
      const Ids& member_counts = member_counts_[ball];
      const Id points = deficient_group < free.size()
                            ? member_counts[deficient_group]
                            : std::reduce(member_counts.begin(), member_counts.end());
      densities.push_back(points / radii_[ball]);
    }
    return find_argmax(densities, [](Id) { return true; }).value();
  }

  const Quotas& quotas_;
  const Ids& centers_;
  std::span<const double> radii_;
  Ids ball_of_;
  std::vector<Ids> member_counts_;
  Ids sizes_;
};

Ids complete_with_cache(const SolverContext& context, ExactDistanceCache& cache,
                        const Quotas& quotas, const Ids& centers, std::span<const double> radii) {
  const ProtectedBalls balls(context, cache, quotas, centers, radii);
  const Ids kept = balls.choose_balls();
  const Ids picks = balls.list_centers(kept);
  return picks.size() == quotas.k ? picks
                                  : complete_selection_cached(cache, context, quotas, picks,
                                                              balls.mark_free_points(kept));
}

double compute_sum_min(const SolverContext& context, Ids picks) {
  std::ranges::sort(picks);
  const std::vector<double> nearest_distances = compute_nearest_distances(context, picks);
  return std::accumulate(nearest_distances.begin(), nearest_distances.end(), 0.0);
}

}  // namespace

Ids complete_outside_balls(const SolverContext& context, const Quotas& quotas, const Ids& centers,
                           std::span<const double> radii) {
  ExactDistanceCache cache(context);
  return complete_with_cache(context, cache, quotas, centers, radii);
}

Ids solve_sum_min_coreset(const SolverContext& context, const Quotas& quotas, const Ids& fallback) {
  ExactDistanceCache cache(context);
  Ids best = fallback;
  double best_value = compute_sum_min(context, best);
  std::vector<Ids> sets = quotas.list_members();
  sets.push_back(make_id_range(context.size()));
  for (size_t set = 0; set < sets.size(); ++set) {
    const Ids& members = sets[set];
    if (members.size() < 2 || (set < quotas.group_count() && quotas.high[set] == 0)) continue;
    const auto [order, insertion_distances] = traverse_farthest_first(
        context, list_rows(members), {0}, std::min(quotas.k, members.size()),
        std::numeric_limits<double>::denorm_min());
    for (size_t j = 1, last = 0; j < order.size(); ++j) {
      const size_t previous = last;
      while (last + 1 < order.size() && insertion_distances[last + 1] >= insertion_distances[j] / 2)
        ++last;
      if (last == previous) continue;
      Ids centers;
      for (size_t i = 0; i <= last; ++i) centers.push_back(members[order[i]]);
      std::ranges::sort(centers);
      const std::vector<double> radii(centers.size(), insertion_distances[last] / 2);
      cache.clear_if_full();
      const Ids picks = complete_with_cache(context, cache, quotas, centers, radii);
      const double value = compute_sum_min(context, picks);
      if (value > best_value) std::tie(best, best_value) = std::tie(picks, value);
    }
    context.executor.report_progress(static_cast<double>(set + 1) /
                                     static_cast<double>(sets.size()));
  }
  return best;
}

}  // namespace fairspread
