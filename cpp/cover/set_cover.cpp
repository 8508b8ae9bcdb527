// Greedy set cover (Chvátal 1979), then row-weighting local search (Gao et al. 2015).
//
// The search repeats one cycle: tighten a constraint by removing a pick from the cover, and swap
// picks until every client is covered again. The constraint is the size or the minimum distance.
#include "cover/set_cover.hpp"

#include <chrono>
#include <limits>
#include <queue>

#include "cover/cover_state.hpp"
#include "runtime/random.hpp"

namespace fairspread {
namespace {

using Clock = std::chrono::steady_clock;
constexpr Id kNoRow = CoverState::kNoRow;
constexpr double kUnbounded = std::numeric_limits<double>::infinity();

// The budget at effort 1, in visited list entries: a base, and a multiple of the row count.
constexpr double kBaseWork = 6e7, kWorkPerRow = 600;
// One cycle fails after this fraction of the budget.
constexpr double kStallFraction = 0.1;
// The number of moves for which a removed pick may not return.
constexpr uint32_t kEntryTenure = 4;
// New picks keep these multiples of the current minimum distance, each until a cycle fails.
constexpr double kDistanceFactors[] = {1.1, 1.03, 1};

class SetCoverSearch {
 public:
  SetCoverSearch(const CoverTask& task, Executor& executor)
      : task_(task),
        executor_(executor),
        state_(task, executor),
        random_(task.seed),
        budget_(task.effort * (kBaseWork + kWorkPerRow * static_cast<double>(task.row_count))) {}

  std::optional<Ids> run() {
    if (!construct_greedily()) return std::nullopt;
    budget_end_ = state_.work() + budget_;
    if (!reduce_size(task_.quotas.k)) return std::nullopt;
    if (task_.goal == CoverTask::Goal::kMinSize) reduce_size(0);
    if (task_.goal == CoverTask::Goal::kMaxMinDistance) maximize_min_distance();
    Ids picks;
    for (Id row = 0; row < task_.row_count; ++row) {
      if (state_.is_picked(row)) picks.push_back(row);
    }
    return picks;
  }

 private:
  // The number of picks once every group has its minimum.
  size_t get_size() const { return state_.group_counts().committed_count(); }

  // Gains only decrease, so a row is evaluated lazily, when its bucket is the highest.
  bool construct_greedily() {
    for (size_t i = 0; i < task_.start.size(); ++i)
      state_.add_pick(task_.start[i], i < task_.fixed_count);
    std::vector<Ids> buckets;
    for (Id row = 0; row < task_.row_count; ++row) {
      if (!task_.is_candidate[row]) continue;
      buckets.resize(std::max<size_t>(buckets.size(), state_.gain(row) + 1));
      buckets[state_.gain(row)].push_back(row);
    }
    for (auto gain = static_cast<int32_t>(buckets.size()) - 1; gain > 0; --gain) {
      executor_.check_interrupt();
      for (const Id row : buckets[gain]) {
        state_.gain(row) == gain ? state_.add_pick(row) : buckets[state_.gain(row)].push_back(row);
      }
    }
    return state_.uncovered().empty();
  }

  // Lowers each group's size to its maximum, and then the total to `target`.
  bool reduce_size(size_t target) {
    group_limits_.resize(task_.quotas.group_count());
    for (Id group = 0; group < group_limits_.size(); ++group)
      group_limits_[group] =
          std::max<size_t>(state_.group_counts().count(group), task_.quotas.high[group]);
    size_limit_ = task_.row_count;
    for (Id group = 0; group < group_limits_.size(); ++group) {
      while (group_limits_[group] > task_.quotas.high[group]) {
        --group_limits_[group];
        if (state_.group_counts().count(group) > group_limits_[group] &&
            !remove_and_recover(state_.find_min_loss(group, kNoRow)))
          return false;
      }
    }
    const size_t initial_size = get_size();
    const double initial_work = state_.work();
    while (get_size() > target) {
      size_limit_ = get_size() - 1;
      if (!remove_and_recover(state_.find_min_loss_surplus(kNoRow))) return false;
      // Cycles get longer, so their mean so far shows when `target` is out of reach.
      const double mean_work =
          (state_.work() - initial_work) / static_cast<double>(initial_size - get_size());
      const auto remaining = static_cast<double>(get_size()) - static_cast<double>(target);
      if (target > 0 && state_.work() + remaining * mean_work > budget_end_) return false;
    }
    return true;
  }

  void maximize_min_distance() {
    size_limit_ = task_.quotas.k;
    for (const double factor : kDistanceFactors) {
      closest_pairs_ = {};
      for (Id row = 0; row < task_.row_count; ++row) {
        if (state_.is_picked(row)) push_closest_pair(row);
      }
      while (!closest_pairs_.empty()) {
        const auto [distance, first, second] = closest_pairs_.top();
        closest_pairs_.pop();
        if (!state_.is_picked(first)) continue;
        if (state_.is_picked(second)) {
          const bool keeps_first =
              state_.is_fixed(first) ||
              (!state_.is_fixed(second) && state_.loss(first) > state_.loss(second));
          min_distance_ = distance * factor;
          if (!remove_and_recover(keeps_first ? second : first)) break;
          for (const Id row : moves_) {
            if (state_.is_picked(row)) push_closest_pair(row);
          }
        }
        if (state_.is_picked(first)) push_closest_pair(first);
      }
    }
  }

  // Calls visit(distance, other) for the picks in the list of `row`, up to `max_distance`, until it
  // returns false.
  template <class Visit>
  void visit_near_picks(Id row, double max_distance, Visit visit) const {
    const size_t offset = row * task_.neighbor_count;
    for (size_t i = offset; i < offset + task_.neighbor_count; ++i) {
      const double distance = task_.ratios[i] * task_.radii[row];  // NaN beyond a radius of 0
      if (!(distance <= max_distance)) return;
      const Id other = task_.neighbors[i];
      if (other != row && state_.is_picked(other) && !visit(distance, other)) return;
    }
  }

  void push_closest_pair(Id pick) {
    visit_near_picks(pick, kUnbounded, [&](double distance, Id other) {
      if (state_.is_fixed(pick) && state_.is_fixed(other)) return true;
      closest_pairs_.emplace(distance, pick, other);
      return false;
    });
  }

  // Lists in `conflicts_` the picks that are too close to `row`. Returns false if one is fixed.
  bool find_conflicts(Id row) {
    conflicts_.clear();
    visit_near_picks(row, min_distance_, [&](double, Id other) {
      conflicts_.push_back(other);
      return true;
    });
    return std::ranges::none_of(conflicts_, [&](Id other) { return state_.is_fixed(other); });
  }

  // One cycle. If it fails, the previous cover is restored.
  bool remove_and_recover(Id pick) {
    if (pick == kNoRow) return false;
    moves_.clear();
    apply_move(pick);
    const double end = std::min(budget_end_, state_.work() + kStallFraction * budget_);
    bool is_valid = true;
    while (is_valid && !state_.uncovered().empty()) is_valid = has_budget(end) && run_step();
    if (is_valid) return true;
    for (size_t i = moves_.size(); i-- > 0;) apply_move(moves_[i]);
    return false;
  }

  bool has_budget(double end) {
    executor_.report_progress(1 - (budget_end_ - state_.work()) / budget_);
    executor_.check_interrupt();
    const std::chrono::duration<double> elapsed = Clock::now() - start_time_;
    return state_.work() < end && state_.has_weight_capacity() &&
           elapsed.count() < task_.time_limit;
  }

  void apply_move(Id row) {
    state_.is_picked(row) ? state_.remove_pick(row) : state_.add_pick(row);
    moves_.push_back(row);
  }

  // Covers a random uncovered client, and removes picks until the limits hold. Returns false if
  // they cannot.
  bool run_step() {
    const Id entering = choose_entering(random_.draw_from(state_.uncovered()));
    if (entering != kNoRow) {
      find_conflicts(entering);
      apply_move(entering);
      for (const Id pick : conflicts_) apply_move(pick);
      const Id group = task_.quotas.group_of[entering];
      const bool is_group_full = state_.group_counts().count(group) > group_limits_[group];
      if (is_group_full || get_size() > size_limit_) {
        const Id leaving = is_group_full ? state_.find_min_loss(group, entering)
                                         : state_.find_min_loss_surplus(entering);
        if (leaving == kNoRow) return false;
        apply_move(leaving);
      }
    }
    state_.increase_weights();
    return true;
  }

  Id choose_entering(Id client) {
    const Id leaving = get_size() < size_limit_ ? kNoRow : state_.find_min_loss_surplus(kNoRow);
    const int32_t min_loss = leaving == kNoRow ? 0 : state_.loss(leaving);
    Id best = kNoRow;
    int32_t best_score = std::numeric_limits<int32_t>::min();
    for (const Id row : state_.get_covering_rows(client)) {
      if (state_.gain(row) < best_score || !task_.is_candidate[row]) continue;
      const uint32_t timestamp = state_.timestamp(row);
      const bool is_tabu = timestamp > 0 && timestamp + kEntryTenure > state_.move_count();
      if (is_tabu || !find_conflicts(row)) continue;
      int32_t score = state_.gain(row) - min_loss;
      if (!conflicts_.empty()) {
        score = state_.gain(row) + state_.compute_recovered_weight(row, conflicts_);
        for (const Id pick : conflicts_) score -= state_.loss(pick);
      }
      if (score > best_score || (score == best_score && timestamp < state_.timestamp(best)))
        std::tie(best, best_score) = std::tie(row, score);
    }
    return best;
  }

  using Pair = std::tuple<double, Id, Id>;

  const CoverTask& task_;
  Executor& executor_;
  Clock::time_point start_time_ = Clock::now();
  CoverState state_;
  Random random_;
  double budget_, budget_end_ = 0;
  size_t size_limit_ = 0;
  std::vector<size_t> group_limits_;
  double min_distance_ = -1;  // a new pick must be farther than this from the others
  std::priority_queue<Pair, std::vector<Pair>, std::greater<>> closest_pairs_;
  Ids moves_, conflicts_;
};

}  // namespace

std::optional<Ids> solve_set_cover(const CoverTask& task, Executor& executor) {
  return SetCoverSearch(task, executor).run();
}

}  // namespace fairspread
