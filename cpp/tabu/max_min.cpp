#include "tabu/score_tables.hpp"

namespace fairspread {

// Max-min as a sequence of independent-set problems with edge weighting. Picks nearer than a
// target, just above the best value so far, are in conflict. A candidate's insertion score is minus
// the weight of its conflicts, and the weight of a persistent conflict increases. Pairs of fixed
// picks do not count.
class MaxMin final : public Objective {
 public:
  explicit MaxMin(SearchState state)
      : state_(state),
        nearest_distances_(state, state.fixed_count),
        fixed_distances_(state.distances.length(), kUnbounded),
        conflicts_(state.distances),
        edge_weights_(state.distances.length()),
        vertex_weights_(state.distances.length()),
        target_rank_(1 + (state.picks.size() - state.fixed_count) / kPicksPerTargetRank) {
    for (const Id pick : std::span(state.picks).first(state.fixed_count)) {
      state.executor.check_interrupt();
      kernels->update_top2(state.distances[pick], 1, fixed_distances_.size(), 0,
                           {fixed_distances_.data(), nullptr, nullptr}, nullptr);
    }
    set_target_above(std::nextafter(static_cast<float>(value()), 0.0F));
  }

  double value() const override {
    return *std::min_element(nearest_distances_.all().begin() + state_.fixed_count,
                             nearest_distances_.all().end());
  }
  double noise() const override { return 0.05; }
  double get_stall_limit() const override { return 10; }

  void compute_removal_scores(std::span<float> scores) const override {
    for (Id slot = state_.fixed_count; slot < scores.size(); ++slot)
      scores[slot] = get_conflict_weight(slot);
  }

  Move find_best_move(Id slot, MoveInputs& inputs) override {
    const Id pick = state_.picks[slot];
    const Hinge removed_conflicts = negate(make_conflict_hinge(pick));
    inputs.base = conflicts_.data();
    inputs.shift = get_conflict_weight(slot);
    inputs.hinges = &removed_conflicts;
    inputs.hinge_count = 1;
    add_edge_weights(pick, -1);
    const Move move = kernels->find_best_move(inputs);
    add_edge_weights(pick, 1);
    return move;
  }

  void apply_swap(Id slot, Id removed) override {
    const Id pick = state_.picks[slot];
    conflicts_.add(negate(make_conflict_hinge(removed)));
    add_edge_weights(removed, -1);
    conflicts_.add(make_conflict_hinge(pick));
    add_edge_weights(pick, 1);
    nearest_distances_.apply_swap(slot, [](Id, float) {});
    list_conflicts();
  }

  bool find_conflict(Random& random, Ids& slots) const override {
    if (conflicting_slots_.empty()) return false;
    const Id slot = random.draw_from(conflicting_slots_);
    slots.insert(slots.end(), {slot, nearest_distances_.get_neighbor(slot)});
    return true;
  }

  void update_weights(std::optional<double> best, Random& random) override {
    const size_t k = state_.picks.size() - state_.fixed_count;
    ++steps_;
    if (has_fixed_target_) best.reset();
    if (best && (*best >= target_ || !has_best_)) {
      // A new target costs k distance rows, so it is set to put `target_rank_` picks in conflict.
      std::vector<float> nearest_distances = nearest_distances_.all();
      std::ranges::nth_element(
          nearest_distances, nearest_distances.begin() + static_cast<ptrdiff_t>(target_rank_ - 1));
      has_best_ = true;
      return set_target_above(
          std::max(nearest_distances[target_rank_ - 1], static_cast<float>(*best)));
    }
    if (best && target_rank_ > 1 && steps_ > kStepsPerTargetRank * target_rank_ + k) {
      target_rank_ /= 2;
      const auto best_value = static_cast<float>(*best);
      return set_target_above(target_rank_ == 1 ? best_value : (best_value + target_) / 2);
    }
    for (size_t i = 0; i < std::min<size_t>(conflicting_slots_.size() / 2, 2); ++i) {
      const Id slot = random.draw_from(conflicting_slots_);
      increase_edge_weight(state_.picks[slot], state_.picks[nearest_distances_.get_neighbor(slot)]);
      increase_vertex_weight(state_.picks[slot]);
    }
    if (edge_update_count_ > 2 * edge_weights_.size()) decay_weights();
  }

  void set_sufficient_value(double value) override {
    has_fixed_target_ = true;
    set_target_above(static_cast<float>(value));
  }

  void verify() override {
    const HingeSums incremental = conflicts_;
    rebuild();
    check_consistent(conflicts_.is_close_to(incremental, 1) &&
                     nearest_distances_.all() == NearestPicks(state_, state_.fixed_count).all());
  }

 private:
  // A conflict weighs 1 at the target, and this much more at distance 0.
  static constexpr float kOverlapWeight = 4;
  static constexpr float kEdgeIncrement = 0.5;  // added to an edge per update

  static constexpr double kVertexIncrement = 0.1, kDiversifyingVertexIncrement = 0.7;
  static constexpr size_t kPicksPerTargetRank = 8;   // sets the initial `target_rank_`
  static constexpr size_t kStepsPerTargetRank = 30;  // before `target_rank_` is halved

  Hinge make_conflict_hinge(Id pick) { return make_conflict_hinge(state_.distances[pick]); }
  Hinge make_conflict_hinge(const float* distances) const {
    return {distances, target_, kOverlapWeight / target_, -1 - kOverlapWeight};
  }
  // The weight of a pick's conflicts, other than with itself.
  float get_conflict_weight(Id slot) const {
    return static_cast<float>(-conflicts_[state_.picks[slot]] - 1 - kOverlapWeight);
  }

  void set_target_above(float value) {
    target_ = std::max(std::nextafter(value, kUnbounded), 1e-30F);
    steps_ = 0;
    rebuild();
  }

  void rebuild() {
    for (size_t v = 0; v < vertex_weights_.size(); ++v) conflicts_[v] = -vertex_weights_[v];
    if (state_.fixed_count > 0) conflicts_.add(make_conflict_hinge(fixed_distances_.data()));
    for (const Id pick : std::span(state_.picks).subspan(state_.fixed_count)) {
      state_.executor.check_interrupt();
      conflicts_.add(make_conflict_hinge(pick));
    }
    for (const Id pick : state_.picks) add_edge_weights(pick, 1);
    list_conflicts();
  }

  void list_conflicts() {
    conflicting_slots_.clear();
    for (Id slot = state_.fixed_count; slot < state_.picks.size(); ++slot) {
      if (nearest_distances_[slot] < target_) conflicting_slots_.push_back(slot);
    }
  }

  void add_edge_weights(Id pick, double sign) {
    for (const WeightedEdge& edge : edge_weights_[pick]) {
      if (edge.distance < target_) conflicts_[edge.neighbor] -= sign * edge.weight;
    }
  }

  void increase_edge_weight(Id a, Id b) {
    const float distance = state_.distances[a][b];
    for (const auto& [one, other] : {std::pair(a, b), std::pair(b, a)}) {
      auto& edges = edge_weights_[one];
      auto edge = std::ranges::find(edges, other, &WeightedEdge::neighbor);
      if (edge == edges.end()) edge = edges.insert(edge, {other, distance, 0});
      edge->weight += kEdgeIncrement;
      conflicts_[other] -= kEdgeIncrement;
    }
    ++edge_update_count_;
  }

  // Edge weights alone do not remove a high-loss pick, since its conflicting neighbor changes.
  void increase_vertex_weight(Id pick) {
    const double amount = state_.diversify ? kDiversifyingVertexIncrement : kVertexIncrement;
    vertex_weights_[pick] += amount;
    conflicts_[pick] -= amount;
  }

  void decay_weights() {
    for (const Id pick : state_.picks) add_edge_weights(pick, -1);
    for (auto& edges : edge_weights_) {
      for (WeightedEdge& edge : edges) edge.weight /= 2;
      std::erase_if(edges,
                    [](const WeightedEdge& edge) { return edge.weight < kEdgeIncrement / 3; });
    }
    for (const Id pick : state_.picks) add_edge_weights(pick, 1);
    for (size_t v = 0; v < vertex_weights_.size(); ++v) {
      vertex_weights_[v] /= 2;
      conflicts_[v] += vertex_weights_[v];
    }
    edge_update_count_ /= 2;
  }

  // Extra weight on the conflict between two candidates.
  struct WeightedEdge {
    Id neighbor;
    float distance, weight;
  };

  SearchState state_;
  NearestPicks nearest_distances_;
  Buffer<float> fixed_distances_;  // of each candidate, to the nearest fixed pick
  HingeSums conflicts_;
  std::vector<std::vector<WeightedEdge>> edge_weights_;
  std::vector<double> vertex_weights_;
  size_t target_rank_;
  float target_ = 0;
  Ids conflicting_slots_;
  size_t edge_update_count_ = 0, steps_ = 0;
  bool has_best_ = false, has_fixed_target_ = false;
};

template std::unique_ptr<Objective> create_objective<MaxMin>(SearchState);

}  // namespace fairspread
