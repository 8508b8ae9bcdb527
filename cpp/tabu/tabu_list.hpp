// Tabu and quota state: which candidates may enter, and which picks may be removed.
#pragma once

#include <limits>

#include "tabu/search.hpp"

namespace fairspread {

class TabuList {
 public:
  static constexpr int32_t kPermanent = std::numeric_limits<int32_t>::max();

  TabuList(const SearchTask& task, size_t length)
      : quotas_(task.quotas),
        group_counts_(task.quotas, task.start),
        members_(task.quotas.list_members()),
        entry_tabu_until_(length, 0),
        exit_tabu_until_(task.start.size(), 0),
        groups_(length, 0),
        group_has_capacity_(length, 0) {
    for (const Id pick : task.start) entry_tabu_until_[pick] = kPermanent;
    std::fill_n(exit_tabu_until_.begin(), task.fixed_count, kPermanent);
    std::ranges::copy(quotas_.group_of, groups_.begin());
    for (Id group = 0; group < quotas_.group_count(); ++group) update_capacity(group);
  }

  bool can_remove(Id slot) const { return exit_tabu_until_[slot] < iteration_; }

  void set_constraints(Id leaving, MoveInputs& inputs) const {
    inputs.entry_tabu_until = entry_tabu_until_.data();
    inputs.iteration = iteration_;
    if (quotas_.group_count() == 1) return;
    inputs.groups = groups_.data();
    inputs.group = groups_[leaving];
    inputs.group_has_capacity =
        group_counts_.has_surplus(groups_[leaving]) ? group_has_capacity_.data() : nullptr;
  }

  void swap(Id slot, Id leaving, Id entering, Id entry_tenure, Id exit_tenure) {
    entry_tabu_until_[entering] = kPermanent;
    entry_tabu_until_[leaving] = iteration_ + static_cast<int32_t>(entry_tenure);
    exit_tabu_until_[slot] = iteration_ + static_cast<int32_t>(exit_tenure);
    group_counts_.remove(leaving);
    group_counts_.add(entering);
    for (const Id candidate : {leaving, entering}) {
      if (group_counts_.has_capacity(groups_[candidate]) != (group_has_capacity_[candidate] != 0))
        update_capacity(groups_[candidate]);
    }
  }

  void forbid_entry(const Ids& candidates, size_t steps) {
    for (const Id candidate : candidates) {
      entry_tabu_until_[candidate] =
          std::max(entry_tabu_until_[candidate], iteration_ + static_cast<int32_t>(steps));
    }
  }

  void advance_iteration() { ++iteration_; }

 private:
  void update_capacity(Id group) {
    for (const Id member : members_[group])
      group_has_capacity_[member] = group_counts_.has_capacity(group) ? -1 : 0;
  }

  const Quotas& quotas_;
  GroupCounts group_counts_;
  std::vector<Ids> members_;
  Buffer<int32_t> entry_tabu_until_, exit_tabu_until_, groups_, group_has_capacity_;
  int32_t iteration_ = 1;
};

}  // namespace fairspread
