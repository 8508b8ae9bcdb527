// Bounds on how many picks each group supplies.
#pragma once

#include <algorithm>
#include <numeric>
#include <vector>

#include "runtime/buffer.hpp"

namespace fairspread {

struct Quotas {
  size_t k;
  Ids group_of, low, high;

  size_t group_count() const { return low.size(); }

  std::vector<Ids> list_members() const {
    std::vector<Ids> result(group_count());
    for (Id i = 0; i < group_of.size(); ++i) result[group_of[i]].push_back(i);
    return result;
  }
};

// The number of picks in each group.
class GroupCounts {
 public:
  explicit GroupCounts(const Quotas& quotas, const Ids& picks = {})
      : quotas_(&quotas),
        counts_(quotas.group_count()),
        committed_count_(std::reduce(quotas.low.begin(), quotas.low.end(), size_t{0})) {
    for (const Id pick : picks) add(pick);
  }

  void add(Id point) {
    const Id group = quotas_->group_of[point];
    committed_count_ += counts_[group] >= quotas_->low[group] ? 1 : 0;
    excess_ += counts_[group] >= quotas_->high[group] ? 1 : 0;
    ++counts_[group];
  }
  void remove(Id point) {
    const Id group = quotas_->group_of[point];
    --counts_[group];
    committed_count_ -= counts_[group] >= quotas_->low[group] ? 1 : 0;
    excess_ -= counts_[group] >= quotas_->high[group] ? 1 : 0;
  }

  size_t count(Id group) const { return counts_[group]; }
  size_t committed_count() const { return committed_count_; }
  size_t get_deficit(Id group) const {
    return std::max(quotas_->low[group], counts_[group]) - counts_[group];
  }
  bool has_capacity(Id group) const { return counts_[group] < quotas_->high[group]; }
  bool has_surplus(Id group) const { return counts_[group] > quotas_->low[group]; }

  // Whether the picks can be completed within the quotas, as they are or with one more.
  bool is_extendable() const { return excess_ == 0 && committed_count_ <= quotas_->k; }
  bool can_add(Id group) const {
    return has_capacity(group) && committed_count_ + (get_deficit(group) > 0 ? 0 : 1) <= quotas_->k;
  }

 private:
  const Quotas* quotas_;
  Ids counts_;
  size_t committed_count_;  // the picks, plus the deficits of all groups
  size_t excess_ = 0;
};

}  // namespace fairspread
