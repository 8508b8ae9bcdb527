#include "tabu/score_tables.hpp"

namespace fairspread {

// A candidate's insertion score is its nearest distance, minus the decrease in those of the picks.
class SumMin final : public Objective {
 public:
  explicit SumMin(SearchState state)
      : state_(state),
        nearest_distances_(state),
        distance_losses_(state.distances),
        first_(state.distances.length(), kUnbounded),
        second_(first_),
        first_index_(first_.size(), 0) {
    for (Id slot = 0; slot < state.picks.size(); ++slot) {
      state.executor.check_interrupt();
      distance_losses_.add(make_loss_hinge(state.picks[slot], nearest_distances_[slot]));
      add_to_top2(slot);
    }
  }

  double value() const override {
    return std::accumulate(nearest_distances_.all().begin(), nearest_distances_.all().end(), 0.0);
  }
  double unit() const override { return value() / static_cast<double>(2 * state_.picks.size()); }
  double noise() const override { return 0; }

  // Omits the increase in the nearest distances of the removed pick's neighbors.
  void compute_removal_scores(std::span<float> scores) const override {
    for (Id slot = 0; slot < scores.size(); ++slot) scores[slot] = -nearest_distances_[slot];
  }

  Move find_best_move(Id slot, MoveInputs& inputs) override {
    hinges_ = {negate(make_loss_hinge(state_.picks[slot], nearest_distances_[slot]))};
    inputs.shift = -nearest_distances_[slot];
    for (Id other = 0;
         other < state_.picks.size() && hinges_.size() < DistanceCache::kMinValidRows / 2;
         ++other) {
      if (nearest_distances_.get_neighbor(other) != slot) continue;
      const Id pick = state_.picks[other];
      const float next_distance = nearest_distances_.find_nearest(other, slot).first;
      hinges_.push_back(negate(make_loss_hinge(pick, nearest_distances_[other])));
      // With k = 2 there is no third pick, and the nearest distance is that to the candidate.
      const bool has_no_neighbor = next_distance == kUnbounded;
      hinges_.push_back(
          {state_.distances[pick], next_distance, 1, has_no_neighbor ? 0 : -next_distance});
      inputs.shift += (has_no_neighbor ? 0 : next_distance) - nearest_distances_[other];
    }
    inputs.base = distance_losses_.data();
    inputs.hinges = hinges_.data();
    inputs.hinge_count = hinges_.size();
    inputs.top2 = top2();
    inputs.slot = static_cast<int32_t>(slot);
    return kernels->find_best_move(inputs);
  }

  void apply_swap(Id slot, Id removed) override {
    distance_losses_.add(negate(make_loss_hinge(removed, nearest_distances_[slot])));
    nearest_distances_.apply_swap(slot, [&](Id other, float before) {
      distance_losses_.add(negate(make_loss_hinge(state_.picks[other], before)));
      distance_losses_.add(make_loss_hinge(state_.picks[other], nearest_distances_[other]));
    });
    distance_losses_.add(make_loss_hinge(state_.picks[slot], nearest_distances_[slot]));
    replace_in_top2(slot, removed);
  }

  // A pick gains nothing until the last neighbor in its cluster is removed. Of a sample of picks,
  // this selects the one with the largest gain per removed neighbor.
  RemovalMove find_removal_move(Random& random) const override {
    const Ids& picks = state_.picks;
    // Too many trials would always find the same one of few picks, and are slow with many.
    constexpr size_t kPicksPerTrial = 3, kMaxTrialDistances = 2048;
    const size_t trial_count =
        std::min(1 + picks.size() / kPicksPerTrial, 2 + kMaxTrialDistances / picks.size());
    std::vector<std::pair<float, Id>> neighbors(picks.size());

    RemovalMove removal;
    float best_gain = 0, new_distance = 0;
    Id center = 0;
    for (size_t trial = 0; trial < trial_count; ++trial) {
      const Id pick = random.draw_from(picks);
      const float* row = state_.distances[pick];
      for (Id slot = 0; slot < picks.size(); ++slot) neighbors[slot] = {row[picks[slot]], slot};
      std::ranges::sort(neighbors);
      for (size_t first_kept = 2; first_kept < picks.size(); ++first_kept) {
        const float gain =
            (neighbors[first_kept].first - neighbors[1].first) / static_cast<float>(first_kept - 1);
        if (gain <= best_gain) continue;
        std::tie(best_gain, new_distance, center) =
            std::tie(gain, neighbors[first_kept].first, pick);
        removal.slots.clear();
        for (size_t i = 1; i < first_kept; ++i) removal.slots.push_back(neighbors[i].second);
      }
    }
    const float* row = state_.distances[center];
    for (Id v = 0; v < state_.distances.count(); ++v) {
      if (row[v] < kTabuRadiusFraction * new_distance) removal.candidates.push_back(v);
    }
    return removal;
  }

  void verify() override {
    const SumMin rebuilt(state_);
    const double scale = std::ranges::max(first_) + value() + 1;
    check_consistent(nearest_distances_.all() == rebuilt.nearest_distances_.all() &&
                     distance_losses_.is_close_to(rebuilt.distance_losses_, scale) &&
                     first_ == rebuilt.first_ && second_ == rebuilt.second_);
    for (size_t v = 0; v < first_.size(); ++v)
      check_consistent(first_index_[v] == rebuilt.first_index_[v] || first_[v] == second_[v]);
  }

 private:
  // Candidates within this fraction of the new nearest distance are tabu during a removal move.
  static constexpr float kTabuRadiusFraction = 0.8F;
  static constexpr double kRowCycles = 0.5, kStaleScanCycles = 2;  // per distance

  Hinge make_loss_hinge(Id pick, float nearest_distance) {
    return {state_.distances[pick], nearest_distance, 1, -nearest_distance};
  }
  Top2 top2() { return {first_.data(), second_.data(), first_index_.data()}; }

  void add_to_top2(Id slot) {
    kernels->update_top2(state_.distances[state_.picks[slot]], 1, first_.size(), slot, top2(),
                         nullptr);
  }

  void replace_in_top2(Id slot, Id removed) {
    const Ids& picks = state_.picks;
    add_to_top2(slot);
    if (state_.distances.can_hold(picks.size() + 1)) {
      pick_rows_.clear();
      for (const Id pick : picks) pick_rows_.push_back(state_.distances[pick]);
      kernels->recompute_top2(pick_rows_.data(), picks.size(), first_.size(),
                              state_.distances[removed], top2());
      constexpr double kPicksPerCycle = 6, kMaxRecomputeCycles = 6;
      return state_.distances.add_cost(
          kRowCycles +
          std::min(static_cast<double>(picks.size()) / kPicksPerCycle, kMaxRecomputeCycles));
    }
    // With many picks, the removed pick is in the top 2 of few candidates.
    const float* removed_row = state_.distances[removed];
    Ids stale;
    for (Id v = 0; v < state_.distances.count(); ++v) {
      if (removed_row[v] <= second_[v]) stale.push_back(v);
    }
    for (const Id v : stale) {
      state_.executor.check_interrupt();
      const float* row = state_.distances[v];
      first_[v] = second_[v] = kUnbounded;
      for (Id other = 0; other < picks.size(); ++other) {
        const float distance = row[picks[other]];
        if (distance >= second_[v]) continue;
        if (distance < first_[v]) first_index_[v] = static_cast<int32_t>(other);
        std::tie(first_[v], second_[v]) =
            std::pair(std::min(first_[v], distance), std::max(first_[v], distance));
      }
    }
    state_.distances.add_cost(kStaleScanCycles + kRowCycles * static_cast<double>(stale.size()));
  }

  SearchState state_;
  NearestPicks nearest_distances_;
  HingeSums distance_losses_;
  Buffer<float> first_, second_;
  Buffer<int32_t> first_index_;
  std::vector<Hinge> hinges_;
  std::vector<const float*> pick_rows_;
};

template std::unique_ptr<Objective> create_objective<SumMin>(SearchState);

}  // namespace fairspread
