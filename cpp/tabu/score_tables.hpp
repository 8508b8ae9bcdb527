// Incremental score tables, from which the objectives are built.
#pragma once

#include "tabu/objective.hpp"

namespace fairspread {

constexpr float kUnbounded = std::numeric_limits<float>::infinity();

template <class ConcreteObjective>
std::unique_ptr<Objective> create_objective(SearchState state) {
  return std::make_unique<ConcreteObjective>(state);
}

inline Hinge negate(Hinge hinge) { return {hinge.row, hinge.cap, -hinge.slope, -hinge.offset}; }

// For each candidate, a sum of hinges.
class HingeSums {
 public:
  explicit HingeSums(DistanceCache& distances)
      : distances_(distances), values_(distances.length(), 0) {}

  double& operator[](size_t candidate) { return values_[candidate]; }
  double operator[](size_t candidate) const { return values_[candidate]; }
  const double* data() const { return values_.data(); }

  void add(Hinge hinge) {
    kernels->add_hinge(hinge, values_.size(), values_.data());
    distances_.add_cost(kCyclesPerDistance);
  }
  bool is_close_to(const HingeSums& other, double scale) const {
    return std::ranges::equal(values_, other.values_,
                              [&](double a, double b) { return std::abs(a - b) <= 1e-6 * scale; });
  }

 private:
  static constexpr double kCyclesPerDistance = 0.4;

  DistanceCache& distances_;
  Buffer<double> values_;
};

// The nearest other pick of each slot from `first_slot`. Earlier slots are at infinite distance.
class NearestPicks {
 public:
  explicit NearestPicks(SearchState state, size_t first_slot = 0)
      : state_(state),
        first_slot_(static_cast<Id>(first_slot)),
        nearest_distances_(state.picks.size(), kUnbounded),
        neighbors_(nearest_distances_.size()) {
    for (Id slot = first_slot_; slot < nearest_distances_.size(); ++slot) {
      state.executor.check_interrupt();
      std::tie(nearest_distances_[slot], neighbors_[slot]) = find_nearest(slot, slot);
    }
  }

  float operator[](Id slot) const { return nearest_distances_[slot]; }
  const std::vector<float>& all() const { return nearest_distances_; }
  Id get_neighbor(Id slot) const { return neighbors_[slot]; }

  // The nearest distance and neighbor of `slot` without the pick in `ignored`.
  std::pair<float, Id> find_nearest(Id slot, Id ignored) const {
    const float* row = state_.distances[state_.picks[slot]];
    std::pair<float, Id> best{kUnbounded, slot};
    for (Id other = 0; other < nearest_distances_.size(); ++other) {
      const float distance = row[state_.picks[other]];
      if (distance < best.first && other != slot && other != ignored) best = {distance, other};
    }
    return best;
  }

  // Calls changed(other, old distance) for each other slot whose nearest distance changes.
  template <class Changed>
  void apply_swap(Id slot, Changed changed) {
    const float* row = state_.distances[state_.picks[slot]];
    affected_.clear();
    for (Id other = first_slot_; other < nearest_distances_.size(); ++other) {
      if (other == slot) continue;
      if (row[state_.picks[other]] < nearest_distances_[other] || neighbors_[other] == slot)
        affected_.push_back(other);
    }
    std::tie(nearest_distances_[slot], neighbors_[slot]) = find_nearest(slot, slot);
    for (const Id other : affected_) {
      const float before = nearest_distances_[other];
      std::tie(nearest_distances_[other], neighbors_[other]) = find_nearest(other, other);
      if (nearest_distances_[other] != before) changed(other, before);
    }
  }

 private:
  SearchState state_;
  Id first_slot_;
  std::vector<float> nearest_distances_;
  Ids neighbors_, affected_;
};

}  // namespace fairspread
