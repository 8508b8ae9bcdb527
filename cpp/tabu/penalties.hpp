// Constraint weighting: an uncovered client costs `penalty_scale` times its weight, in the
// objective's unit.
#pragma once

#include "tabu/coverage.hpp"

namespace fairspread {

class Penalties {
 public:
  Penalties(const SearchTask& task, const CoverMatrix& cover_matrix, Coverage& coverage,
            double unit)
      : coverage_(coverage),
        k_(task.start.size() - task.fixed_count),
        unit_(unit),
        decay_rate_((task.optimize_objective ? kTabuParameters.improvement_decay
                                             : kTabuParameters.feasibility_decay) /
                    (1 + static_cast<double>(k_) / kTabuParameters.decay_pick_scale)),
        increment_(unit * (coverage.uncovered().empty() ? kTabuParameters.feasible_start_increment
                                                        : kTabuParameters.min_increment)),
        penalty_scale_(
            (task.margin_alpha > 0 ? unit * kTabuParameters.margin_penalty : increment_) /
            kWeightStep) {
    if (task.margin_alpha > 0)
      coverage.set_weights_from(static_cast<Id>(cover_matrix.required_count), kWeightStep);
  }

  double penalty_scale() const { return penalty_scale_; }

  // Called after a feasible step.
  void decay_penalty() {
    penalty_scale_ *= kTabuParameters.feasible_decay;
    increment_ = std::max(increment_ * kTabuParameters.increment_decay,
                          unit_ * kTabuParameters.min_increment);
    rescale();
  }

  // Called after an infeasible step. The increment grows by a factor 1 + `growth_rate`, up to
  // `max_increment` units.
  void increase_weights(double growth_rate, double max_increment, Random& random) {
    increment_ = std::min(increment_ * (1 + growth_rate), max_increment * unit_);
    penalty_scale_ = std::min(penalty_scale_ * (1 - decay_rate_), increment_);
    const auto amount = static_cast<int32_t>(std::ceil(increment_ / penalty_scale_));
    for (size_t i = std::min(coverage_.uncovered().size(),
                             1 + k_ / kTabuParameters.picks_per_weight_update);
         i > 0; --i) {
      coverage_.increase_weight(
          coverage_.draw_hard_client(kTabuParameters.weight_tournament_size, random), amount);
    }
    rescale();
  }

  // Margin clients have constant weights, and the scale converges to where the minimum diversity
  // just holds.
  void enforce_min_diversity(bool is_satisfied, Random& random) {
    penalty_scale_ =
        std::clamp(penalty_scale_ * (is_satisfied ? kTabuParameters.margin_growth
                                                  : kTabuParameters.margin_decay),
                   unit_ * kTabuParameters.min_margin_scale, unit_ * kTabuParameters.min_increment);
    for (size_t i = std::min(coverage_.uncovered().size(),
                             1 + k_ / kTabuParameters.picks_per_margin_update);
         i > 0; --i) {
      if (coverage_.total_weight() > kMaxTotalWeight) break;
      coverage_.increase_weight(random.draw_from(coverage_.uncovered()), 2 * kWeightStep);
    }
  }

 private:
  static constexpr int32_t kWeightStep = 16;  // weights are integers
  static constexpr double kMaxTotalWeight = 1e9;

  void rescale() {
    while (increment_ > 2 * kWeightStep * penalty_scale_ ||
           coverage_.total_weight() > kMaxTotalWeight) {
      coverage_.halve_weights();
      penalty_scale_ *= 2;
    }
  }

  Coverage& coverage_;
  size_t k_;
  double unit_, decay_rate_;
  double increment_;  // what one step adds to the penalty of an uncovered client
  double penalty_scale_;
};

}  // namespace fairspread
