// The tuning constants of the tabu search. Penalties are multiples of `Objective::unit()`.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fairspread {

struct TabuParameters {
  // Budget and stopping.
  size_t run_count = 2;                   // independent seeded runs; odd ones diversify
  double cycles_per_effort = 1.2e8;       // estimated cycles at effort 1
  double steps_per_pick = 10;             // minimum steps at effort 1, while there is progress
  double base_stall_steps = 300;          // added to every stall limit
  double infeasible_stall_limit = 2;      // steps per pick, while no feasible solution is known
  double stall_steps_per_move = 2;        // stall limit per possible swap, at effort 1
  double small_neighborhood_size = 1000;  // possible swaps over this caps the previous field
  double poll_cycles = 1e6;               // between checks of the time limit
  double rounding_tolerance = 1e-13;      // relative change that counts as none
  double min_progress = 1e-7;             // relative improvement that resets the stall count
  double max_float_table_cycles = 1e8;    // cheaper distance tables use float32, not 16 bits

  // Neighborhood.
  size_t max_entry_tenure = 6;        // steps before a removed pick may return
  size_t max_exit_tenure = 3;         // steps before a new pick may be removed
  size_t noise_period = 1024;         // random offsets into the noise table
  double repair_probability = 0.7;    // of a step that targets an uncovered client
  size_t repair_tournament_size = 3;  // uncovered clients drawn to choose that target
  size_t neighbor_trials = 12;        // draws of picks near the target
  size_t max_neighbor_slots = 4;      // such picks that are evaluated
  size_t best_removal_count = 2;      // picks with the best removal score that are evaluated

  // Perturbation and cluster removal.
  size_t perturbation_stall_limit = 30;         // steps per pick without a new best
  size_t picks_per_perturbation = 20;           // k over this is the largest number of random swaps
  size_t perturbation_tournament_percent = 30;  // of k, drawn to find a high-loss pick
  size_t removal_backoff_divisor = 10;  // the delay is the stall limit times failures^2 over this
  size_t perturbation_tenure = 20;      // entry tenure per pick after a random swap
  size_t max_removal_stall_steps = 20;  // without progress before a removal is judged
  size_t initial_removal_failures = 4;  // delays the first removal until the first descent ends

  // Constraint weighting.
  double min_increment = 0.02;            // penalty that one step adds to an uncovered client
  double feasible_start_increment = 0.5;  // the same, initially, if the start is feasible
  double improvement_decay = 0.0006;      // of penalties per infeasible step, with an objective
  double feasibility_decay = 0.001;       // the same without an objective
  double decay_pick_scale = 20;           // both are divided by 1 + k over this
  double feasible_decay = 0.996;          // factor on penalties per feasible step
  double increment_decay = 0.97;          // factor on the increment per feasible step
  double infeasible_growth_rate = 0.01;   // of the increment, while no feasible solution is known
  double stalled_growth_rate = 0.005;     // the same, after a long infeasible period
  double infeasible_periods = 25;         // the budget over this is a long period
  double min_unit_growth = 1.5;  // of the objective's unit, before the increment's cap follows it
  size_t picks_per_weight_update = 10;  // k over this many weights increase per step
  size_t weight_tournament_size = 4;    // uncovered clients drawn for each increase
  double margin_penalty = 0.03;         // initial penalty of a margin violation
  double min_margin_scale = 1e-6;       // lower bound on the penalty scale with a margin
  double margin_growth = 1.02;          // factor on that scale while the minimum diversity holds
  double margin_decay = 0.98;           // the same while it does not
  size_t picks_per_margin_update = 8;   // k over this many weights increase per step with a margin

  // Estimated cycles, which make the budget deterministic.
  double step_cycles = 300;          // per step
  double step_cycles_per_pick = 25;  // per step and pick
  size_t scan_cycles = 100;          // per evaluated slot
  size_t chunk_cycles = 6;           // per panel of candidates or clients
  size_t hinge_cycles = 3;           // per panel and hinge
};

inline constexpr TabuParameters kTabuParameters;

}  // namespace fairspread
