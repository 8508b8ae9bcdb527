// One tabu search for every objective, with uncovered clients as weighted penalties.
#include "tabu/search.hpp"

#include <chrono>
#include <limits>
#include <stdexcept>

#include "tabu/cluster_removal.hpp"
#include "tabu/coverage.hpp"
#include "tabu/objective.hpp"
#include "tabu/penalties.hpp"
#include "tabu/tabu_list.hpp"

namespace fairspread {
namespace {

using Clock = std::chrono::steady_clock;

// Saturated distances are all equal. That is harmless unless the picks can consist of outliers
// alone.
Prefilter choose_scale(const Prefilter& prefilter, const SearchTask& task, Executor& executor) {
  if (prefilter.scale == prefilter.full_range_scale) return prefilter;
  const PackedMatrix candidates(prefilter, task.candidates, list_all_rows(task.candidates),
                                executor);
  Buffer<float> values(candidates.padded_size());
  constexpr size_t kProbeCount = 5;  // a probe that is itself an outlier sees only saturated values
  size_t outlier_count = candidates.size();
  for (size_t i = 0; i < kProbeCount; ++i) {
    candidates.compute_tile(i * candidates.size() / kProbeCount, 1, candidates, 0,
                            candidates.size(), values.data());
    outlier_count = std::min<size_t>(
        outlier_count, std::count(values.begin(), values.begin() + candidates.size(), kSaturation));
  }
  if (outlier_count + 1 < task.quotas.k) return prefilter;
  return prefilter.with_scale(task.candidates.metric(), prefilter.full_range_scale);
}

class TabuSearch {
 public:
  TabuSearch(const SearchTask& task, const CoverMatrix& cover_matrix,
             const PackedMatrix& candidates, size_t run_index, Executor& executor)
      : task_(task),
        cover_matrix_(cover_matrix),
        executor_(executor),
        random_(mix_bits(task.seed) + run_index),
        picks_(task.start),
        distances_(candidates, cycle_count_),
        tabu_list_(task, distances_.length()),
        coverage_(cover_matrix, picks_, task.fixed_count, cycle_count_),
        objective_(task.optimize_objective
                       ? find_objective(task.objective)
                             .create({picks_, task.fixed_count, task.fixed_weight, distances_,
                                      executor, run_index % 2 == 1})
                       : std::make_unique<Objective>()),
        unit_(objective_->unit() > 0 ? objective_->unit() : 1),
        penalties_(task, cover_matrix, coverage_, unit_),
        cluster_removal_(picks_, *objective_, tabu_list_),
        noise_(distances_.length() + kTabuParameters.noise_period),
        removal_scores_(picks_.size()),
        sufficient_value_(has_margin() ? task.min_diversity_ratio * objective_->value()
                                       : kInfiniteDistance),
        best_(get_current_result()),
        last_feasible_cycles_(cycle_count_) {
    best_.picks = picks_;
    for (float& noise : noise_) noise = static_cast<float>(random_.draw_uniform());
    if (has_margin()) objective_->set_sufficient_value(sufficient_value_);
  }

  SearchResult run(Clock::time_point start) {
    const auto k = static_cast<double>(get_free_count());
    const auto n = static_cast<double>(distances_.count());
    const double stall_limit =
        task_.effort * (kTabuParameters.base_stall_steps +
                        n * k *
                            std::min(n * k / kTabuParameters.small_neighborhood_size,
                                     kTabuParameters.stall_steps_per_move));
    const double setup_cycles = cycle_count_;
    double end = 1;
    double next_check = 0;
    while (task_.fixed_count < picks_.size() && steps_ < TabuList::kPermanent / 2) {
      const double spent_fraction =
          (cycle_count_ - setup_cycles) / (task_.effort * kTabuParameters.cycles_per_effort);
      const double done =
          std::min(spent_fraction, static_cast<double>(steps_) /
                                       (task_.effort * kTabuParameters.steps_per_pick * k));
      if (best_.uncovered_count == 0 && (!has_margin() || best_.value >= sufficient_value_)) {
        end = std::min(
            end,
            done + (has_margin() && best_.margin_violations == 0 ? 0 : task_.improvement_budget));
      }
      const auto stalled_steps = static_cast<double>(steps_ - last_progress_step_);
      const double min_stall_steps =
          k * (best_.uncovered_count == 0 ? objective_->get_stall_limit()
                                          : kTabuParameters.infeasible_stall_limit);
      if (done >= end || stalled_steps > stall_limit ||
          (spent_fraction >= end &&
           stalled_steps > kTabuParameters.base_stall_steps + min_stall_steps))
        break;
      if (cycle_count_ >= next_check) {
        if (std::chrono::duration<double>(Clock::now() - start).count() >= task_.time_limit) break;
        executor_.report_progress(done);
        executor_.check_interrupt();
        next_check = cycle_count_ + kTabuParameters.poll_cycles;
      }
      run_step();
    }
    return best_;
  }

 private:
  bool has_margin() const { return task_.margin_alpha > 0; }

  // The picks are omitted, and copied only for a new best.
  SearchResult get_current_result() const {
    return {{},
            coverage_.uncovered().size(),
            std::min(objective_->value(), sufficient_value_),
            coverage_.margin_violations().size()};
  }

  void run_step() {
    ++steps_;
    cycle_count_ += kTabuParameters.step_cycles +
                    kTabuParameters.step_cycles_per_pick * static_cast<double>(get_free_count());
    const bool is_removing = cluster_removal_.is_removing();
    const bool is_perturbing = pending_perturbations_ > 0 && !is_removing;
    const ChunkList entering_candidates = select_neighborhood();
    Id best_slot = 0;
    Move best{-std::numeric_limits<float>::infinity(), -1};
    for (const Id slot : slots_) {
      const Move move = evaluate_slot(slot, entering_candidates, is_perturbing);
      if (move.candidate >= 0 && move.score > best.score)
        std::tie(best_slot, best) = std::tie(slot, move);
    }
    if (best.candidate >= 0) swap(best_slot, best.candidate, is_perturbing || is_removing);
    tabu_list_.advance_iteration();
    record_best();
    if (task_.optimize_objective && !has_margin() && best_.uncovered_count == 0) {
      const Ids earlier = cluster_removal_.advance(steps_, last_progress_step_, random_);
      if (!earlier.empty()) restore_picks(earlier);
    }
    update_penalties();
    objective_->update_weights(
        best_.uncovered_count == 0 ? std::optional(best_.value) : std::nullopt, random_);
    if (task_.verify) {
      coverage_.verify(picks_, task_.fixed_count);
      objective_->verify();
    }
  }

  // Lists the slots whose pick may be replaced in this step, and returns the candidates that may
  // enter.
  ChunkList select_neighborhood() {
    slots_.clear();
    ChunkList entering_candidates = cover_matrix_.all_candidates[0];
    const Ids& uncovered = coverage_.uncovered();
    const size_t k = picks_.size();
    if (cluster_removal_.is_removing()) {
      if (const Id slot = cluster_removal_.pop_slot(); slot >= task_.fixed_count)
        slots_.push_back(slot);
      return entering_candidates;
    }
    if (pending_perturbations_ > 0) {
      --pending_perturbations_;
      Id slot = draw_free_slot();
      for (size_t i = 0;
           100 * i < kTabuParameters.perturbation_tournament_percent * get_free_count(); ++i) {
        const Id other = draw_free_slot();
        if (coverage_.loss(other) > coverage_.loss(slot)) slot = other;
      }
      add_slot(slot);
      return entering_candidates;
    }
    const bool repair = (!uncovered.empty() || !coverage_.margin_violations().empty()) &&
                        random_.draw_uniform() < kTabuParameters.repair_probability;
    Ids& conflict = scratch_;
    conflict.clear();
    if (!repair && objective_->find_conflict(random_, conflict)) {
      for (const Id slot : conflict) add_slot(slot);
      if (!slots_.empty()) return entering_candidates;
    }
    if (repair) {
      entering_candidates =
          cover_matrix_
              .covering_candidates[uncovered.empty()
                                       ? random_.draw_from(coverage_.margin_violations())
                                       : coverage_.draw_hard_client(
                                             kTabuParameters.repair_tournament_size, random_)];
      // A pick that covers the client's neighbors may have a replacement that covers both.
      for (size_t trial = 0;
           trial < kTabuParameters.neighbor_trials && entering_candidates.count > 0 &&
           slots_.size() < kTabuParameters.max_neighbor_slots;
           ++trial) {
        const ChunkList neighbors =
            cover_matrix_.clients[draw_member(entering_candidates, random_)];
        if (const auto slot = coverage_.find_sole_covering_slot(draw_member(neighbors, random_)))
          add_slot(*slot);
      }
    }
    objective_->compute_removal_scores(removal_scores_);
    for (Id slot = task_.fixed_count; slot < k; ++slot) {
      removal_scores_[slot] +=
          static_cast<float>(objective_->noise() * unit_) *
              noise_[(slot + steps_) % kTabuParameters.noise_period] -
          static_cast<float>(penalties_.penalty_scale()) * static_cast<float>(coverage_.loss(slot));
      if (!tabu_list_.can_remove(slot))
        removal_scores_[slot] = std::numeric_limits<float>::lowest();
    }
    for (size_t i = 0; i < kTabuParameters.best_removal_count; ++i) {
      const auto best_removal =
          std::max_element(removal_scores_.begin() + task_.fixed_count, removal_scores_.end());
      add_slot(static_cast<Id>(best_removal - removal_scores_.begin()));
      *best_removal = std::numeric_limits<float>::lowest();
    }
    add_slot(draw_free_slot());
    return entering_candidates;
  }

  size_t get_free_count() const { return picks_.size() - task_.fixed_count; }
  Id draw_free_slot() {
    return static_cast<Id>(task_.fixed_count) + random_.draw_below(get_free_count());
  }

  void add_slot(Id slot) {
    if (tabu_list_.can_remove(slot) && std::ranges::find(slots_, slot) == slots_.end())
      slots_.push_back(slot);
  }

  Move evaluate_slot(Id slot, ChunkList entering_candidates, bool is_random) {
    MoveInputs inputs{};
    inputs.entering_candidates = entering_candidates;
    inputs.gain = coverage_.gains();
    inputs.recovered_weight = coverage_.compute_recovered_weights(slot);
    inputs.penalty_scale = static_cast<float>(penalties_.penalty_scale());
    inputs.noise = &noise_[random_.draw_below(kTabuParameters.noise_period)];
    inputs.noise_scale = static_cast<float>(unit_ * (is_random ? 1 : objective_->noise()));
    tabu_list_.set_constraints(picks_[slot], inputs);
    Move move = objective_->find_best_move(slot, inputs);
    move.score -= static_cast<float>(penalties_.penalty_scale() * coverage_.loss(slot));
    cycle_count_ += static_cast<double>(
        kTabuParameters.scan_cycles +
        entering_candidates.count *
            (kTabuParameters.chunk_cycles + kTabuParameters.hinge_cycles * inputs.hinge_count));
    return move;
  }

  void swap(Id slot, Id entering, bool is_perturbing) {
    const Id leaving = std::exchange(picks_[slot], entering);
    size_t max_tenure =
        std::min(kTabuParameters.max_entry_tenure, (distances_.count() - picks_.size()) / 2 + 1);
    // A long tenure keeps the next steps from undoing a perturbation.
    if (is_perturbing && max_tenure == kTabuParameters.max_entry_tenure)
      max_tenure = 1 + kTabuParameters.perturbation_tenure * picks_.size();
    const Id entry_tenure = 1 + random_.draw_below(max_tenure);
    tabu_list_.swap(
        slot, leaving, entering, entry_tenure,
        random_.draw_below(std::min(kTabuParameters.max_exit_tenure, get_free_count() / 2 + 1)));
    coverage_.swap(slot, leaving, entering);
    objective_->apply_swap(slot, leaving);
  }

  void record_best() {
    if (coverage_.uncovered().size() <= best_.uncovered_count) {
      SearchResult current = get_current_result();
      // A rounding error is not progress.
      if (std::abs(current.value - best_.value) <= kTabuParameters.rounding_tolerance * best_.value)
        current.value = best_.value;
      if (current.is_better_than(best_)) {
        const bool is_negligible = current.uncovered_count == best_.uncovered_count &&
                                   current.margin_violations == best_.margin_violations &&
                                   current.value < best_.value * (1 + kTabuParameters.min_progress);
        if (!is_negligible) last_progress_step_ = steps_;
        last_perturbation_step_ = steps_;
        best_ = std::move(current);
        best_.picks = picks_;
      }
    }
    const bool is_stalled = steps_ - last_perturbation_step_ >
                            static_cast<size_t>(kTabuParameters.base_stall_steps) +
                                kTabuParameters.perturbation_stall_limit * get_free_count();
    if (task_.optimize_objective && !has_margin() && is_stalled && !cluster_removal_.is_pending()) {
      pending_perturbations_ =
          1 + random_.draw_below(2 + get_free_count() / kTabuParameters.picks_per_perturbation);
      last_perturbation_step_ = steps_;
    }
  }

  void restore_picks(Ids target_picks) {
    Ids surplus;
    for (Id slot = 0; slot < picks_.size(); ++slot) {
      if (std::erase(target_picks, picks_[slot]) == 0) surplus.push_back(slot);
    }
    for (size_t i = 0; i < surplus.size(); ++i) swap(surplus[i], target_picks[i], false);
  }

  void update_penalties() {
    if (cover_matrix_.covering_candidates.size() == 0) return;
    if (has_margin())
      return penalties_.enforce_min_diversity(objective_->value() >= sufficient_value_, random_);
    if (coverage_.uncovered().empty()) {
      last_feasible_cycles_ = cycle_count_;
      return penalties_.decay_penalty();
    }
    double growth_rate = best_.uncovered_count > 0 ? kTabuParameters.infeasible_growth_rate : 0;
    if (best_.uncovered_count == 0 &&
        cycle_count_ - last_feasible_cycles_ >
            task_.effort * kTabuParameters.cycles_per_effort / kTabuParameters.infeasible_periods)
      growth_rate = kTabuParameters.stalled_growth_rate;
    // Outliers can multiply the value, and the penalties must then scale with it.
    const double growth = objective_->unit() / unit_;
    penalties_.increase_weights(task_.optimize_objective ? growth_rate : 0,
                                growth > kTabuParameters.min_unit_growth ? growth : 1, random_);
  }

  const SearchTask& task_;
  const CoverMatrix& cover_matrix_;
  Executor& executor_;
  Random random_;
  double cycle_count_ = 0;  // an estimate of cycles, the same on every machine
  Ids picks_;
  DistanceCache distances_;
  TabuList tabu_list_;
  Coverage coverage_;
  std::unique_ptr<Objective> objective_;
  double unit_;
  Penalties penalties_;
  ClusterRemoval cluster_removal_;
  Buffer<float> noise_;
  std::vector<float> removal_scores_;
  Ids slots_, scratch_;
  double sufficient_value_;
  SearchResult best_;
  double last_feasible_cycles_;  // `cycle_count_` when all clients were last covered
  size_t steps_ = 0, last_progress_step_ = 0, last_perturbation_step_ = 0,
         pending_perturbations_ = 0;
};

}  // namespace

SearchResult run_tabu_search(const Prefilter& prefilter, const SearchTask& task,
                             Executor& executor) {
  if (task.start.size() != task.quotas.k)
    throw std::invalid_argument("start must have k = " + std::to_string(task.quotas.k) +
                                " rows, got " + std::to_string(task.start.size()) + ".");
  const auto start = Clock::now();
  const CoverMatrix cover_matrix(prefilter, task, executor);
  // Quantization perturbs the objective, so it is used only where it saves much time.
  const Prefilter scaled = choose_scale(prefilter, task, executor);
  const Prefilter float_prefilter = scaled.with_float_precision();
  const double table_cost =
      std::pow(task.candidates.size(), 2) * float_prefilter.cost(task.candidates.metric());
  const PackedMatrix candidates(
      table_cost < kTabuParameters.max_float_table_cycles ? float_prefilter : scaled,
      task.candidates, list_all_rows(task.candidates), executor);
  std::vector<SearchResult> results(kTabuParameters.run_count);
  executor.parallel_for(kTabuParameters.run_count, [&](size_t run_index) {
    results[run_index] = TabuSearch(task, cover_matrix, candidates, run_index, executor).run(start);
  });
  return *std::ranges::min_element(results, &SearchResult::is_better_than);
}

}  // namespace fairspread
