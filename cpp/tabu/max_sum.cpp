#include "tabu/score_tables.hpp"

namespace fairspread {

// A candidate's insertion score is its total distance to the other picks.
class MaxSum final : public Objective {
 public:
  explicit MaxSum(SearchState state) : state_(state), totals_(state.distances) {
    for (size_t slot = 0; slot < state.picks.size(); ++slot) {
      state.executor.check_interrupt();
      totals_.add({state.distances[state.picks[slot]], kUnbounded,
                   static_cast<float>(get_weight(slot)), 0});
    }
  }

  double value() const override {
    double sum = 0;
    for (size_t slot = 0; slot < state_.picks.size(); ++slot)
      sum += get_weight(slot) * totals_[state_.picks[slot]];
    return sum / 2;
  }
  double unit() const override {
    return value() / (2 * (static_cast<double>(state_.picks.size()) +
                           (state_.fixed_weight - 1) * static_cast<double>(state_.fixed_count)));
  }
  double noise() const override { return 0; }
  double get_stall_limit() const override { return 0.02; }

  void compute_removal_scores(std::span<float> scores) const override {
    // Relative to one pick, so that float32 keeps the differences.
    for (Id slot = 0; slot < scores.size(); ++slot) {
      scores[slot] = static_cast<float>(totals_[state_.picks[0]] - totals_[state_.picks[slot]]);
    }
  }

  Move find_best_move(Id slot, MoveInputs& inputs) override {
    const Hinge removed_distances = negate(make_distance_hinge(state_.picks[slot]));
    inputs.base = totals_.data();
    inputs.shift = -totals_[state_.picks[slot]];
    inputs.hinges = &removed_distances;
    inputs.hinge_count = 1;
    return kernels->find_best_move(inputs);
  }

  void apply_swap(Id slot, Id removed) override {
    totals_.add(negate(make_distance_hinge(removed)));
    totals_.add(make_distance_hinge(state_.picks[slot]));
  }

  void verify() override {
    check_consistent(totals_.is_close_to(MaxSum(state_).totals_, value() + 1));
  }

 private:
  double get_weight(size_t slot) const {
    return slot < state_.fixed_count ? state_.fixed_weight : 1;
  }
  Hinge make_distance_hinge(Id pick) { return {state_.distances[pick], kUnbounded, 1, 0}; }

  SearchState state_;
  HingeSums totals_;
};

template std::unique_ptr<Objective> create_objective<MaxSum>(SearchState);

}  // namespace fairspread
