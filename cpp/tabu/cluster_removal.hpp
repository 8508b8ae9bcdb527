// Ruin and recreate: when to apply a removal move, and whether to keep its result.
#pragma once

#include "tabu/objective.hpp"
#include "tabu/tabu_list.hpp"

namespace fairspread {

// A removal is pending until `stall_limit_` steps pass without progress. One that brought no
// progress is undone, and delays the next.
class ClusterRemoval {
 public:
  ClusterRemoval(const Ids& picks, const Objective& objective, TabuList& tabu_list)
      : picks_(picks),
        objective_(objective),
        tabu_list_(tabu_list),
        stall_limit_(std::min<size_t>(picks.size(), kTabuParameters.max_removal_stall_steps)) {}

  bool is_pending() const { return !saved_picks_.empty(); }
  bool is_removing() const { return !slots_.empty(); }
  Id pop_slot() {
    const Id slot = slots_.back();
    slots_.pop_back();
    return slot;
  }

  // Called after each step. Returns the picks to restore, if any.
  Ids advance(size_t step, size_t last_progress_step, Random& random) {
    const size_t stalled_steps = step - std::max(last_action_step_, last_progress_step);

    const size_t delay = is_pending() ? stall_limit_
                                      : stall_limit_ * failure_count_ * failure_count_ /
                                            kTabuParameters.removal_backoff_divisor;
    if (!is_removing() && stalled_steps <= delay) return {};
    const bool has_improved = last_progress_step > std::exchange(last_action_step_, step);
    if (is_removing()) return {};
    if (!is_pending()) {
      begin_removal(objective_.find_removal_move(random));
      return {};
    }
    failure_count_ = has_improved ? 0 : failure_count_ + 1;
    if (has_improved) saved_picks_.clear();
    return std::exchange(saved_picks_, {});
  }

 private:
  void begin_removal(RemovalMove removal) {
    slots_ = std::move(removal.slots);
    tabu_list_.forbid_entry(removal.candidates, slots_.size() + stall_limit_ / 2);
    if (is_removing()) {
      saved_picks_ = picks_;
    } else {
      ++failure_count_;
    }
  }

  const Ids& picks_;
  const Objective& objective_;
  TabuList& tabu_list_;
  size_t stall_limit_;
  Ids slots_, saved_picks_;
  size_t last_action_step_ = 0;
  size_t failure_count_ = kTabuParameters.initial_removal_failures;  // consecutive
};

}  // namespace fairspread
