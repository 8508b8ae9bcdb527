// The interface between the tabu search and an objective.
#pragma once

#include <memory>
#include <stdexcept>

#include "runtime/random.hpp"
#include "simd/dispatch.hpp"
#include "solvers/solvers.hpp"
#include "tabu/distance_cache.hpp"

namespace fairspread {

// The search updates `picks` before it calls `apply_swap`.
struct SearchState {
  const Ids& picks;
  size_t fixed_count;
  double fixed_weight;
  DistanceCache& distances;
  Executor& executor;
  bool diversify;  // this run favors diversification over intensification
};

// A compound move: the picks in `slots` are replaced while `candidates` are tabu.
struct RemovalMove {
  Ids slots, candidates;
};

// The score of a swap is the slot's removal score plus the candidate's insertion score. The base
// class is the constant objective, for a search for feasibility alone.
class Objective {
 public:
  virtual ~Objective() = default;

  virtual double value() const { return 0; }
  // The typical size of a significant change in score.
  virtual double unit() const { return 1; }
  // The maximum random term in a candidate's score, in units.
  virtual double noise() const { return 1e-3; }
  // The steps per pick without progress that are allowed once the cycle budget is spent.
  virtual double get_stall_limit() const { return 2; }

  virtual void compute_removal_scores(std::span<float> scores) const {
    std::ranges::fill(scores, 0);
  }
  // Sets the objective's terms in `inputs`, and finds the best candidate for the slot.
  virtual Move find_best_move(Id /*slot*/, MoveInputs& inputs) {
    return kernels->find_best_move(inputs);
  }
  virtual void apply_swap(Id /*slot*/, Id /*removed*/) {}

  // An objective may express its target as constraints. Appends the slots of a violated one.
  virtual bool find_conflict(Random& /*random*/, Ids& /*slots*/) const { return false; }
  // A promising removal move, or else one without slots.
  virtual RemovalMove find_removal_move(Random& /*random*/) const { return {}; }
  // Called after each step, with the best value of a feasible solution so far, if there is one.
  virtual void update_weights(std::optional<double> /*best*/, Random& /*random*/) {}
  // Stops the objective from aiming above `value`.
  virtual void set_sufficient_value(double /*value*/) {}

  // Throws unless the incremental state equals its recomputation from the picks.
  virtual void verify() {}

 protected:
  static void check_consistent(bool is_consistent) {
    if (!is_consistent)
      throw std::logic_error("The incremental objective state differs from its recomputation.");
  }
};

// Defined in score_tables.hpp, and explicitly instantiated in the file of each objective.
template <class ConcreteObjective>
std::unique_ptr<Objective> create_objective(SearchState state);

struct ObjectiveSpec {
  const char* name;
  std::unique_ptr<Objective> (*create)(SearchState);
  Ids (*complete_greedily)(const SolverContext&, Ids picks, size_t k);  // null if there is none
};

const ObjectiveSpec& find_objective(const std::string& name);

}  // namespace fairspread
