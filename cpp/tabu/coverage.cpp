#include "tabu/coverage.hpp"

#include <stdexcept>

#include "simd/dispatch.hpp"

namespace fairspread {

namespace {

// Estimated cycles, which make the budget deterministic.
constexpr size_t kChangedClientCycles = 15, kScatterCycles = 30, kScatterChunkCycles = 3,
                 kRebuildClientCycles = 3;
constexpr double kClearedWeightsPerCycle = 12;

}  // namespace

Coverage::Coverage(const CoverMatrix& cover_matrix, const Ids& picks, size_t fixed_count,
                   double& cycle_count)
    : cover_matrix_(cover_matrix),
      cycle_count_(cycle_count),
      counts_(PackedMatrix::pad_to_panels(cover_matrix.covering_candidates.size()), 0),
      owners_(counts_),
      weights_(counts_),
      singly_covered_(picks.size()),
      list_indices_(counts_.size()),
      loss_(picks.size()),
      gains_(PackedMatrix::pad_to_panels(cover_matrix.clients.size()), 0),
      recovered_weights_(gains_),
      changed_(counts_.size() + kPanelRows) {
  for (Id client = 0; client < cover_matrix.covering_candidates.size(); ++client)
    insert_client(get_violation_list(client), client);
  for (Id slot = fixed_count; slot < picks.size(); ++slot) update_counts(slot, picks[slot], 1);
}

void Coverage::swap(Id slot, Id leaving, Id entering) {
  // In this order, a client of both candidates never becomes uncovered.
  update_counts(slot, entering, 1);
  update_counts(slot, leaving, -1);
}

void Coverage::update_counts(Id slot, Id candidate, int32_t change) {
  const ChunkList clients = cover_matrix_.clients[candidate];
  const size_t count =
      kernels->update_cover_counts(clients, change, static_cast<int32_t>(slot), counts_.data(),
                                   owners_.data(), weights_.data(), changed_.data());
  cycle_count_ += static_cast<double>(kTabuParameters.chunk_cycles * clients.count +
                                      kChangedClientCycles * count);
  for (const Id client : std::span(changed_.data(), count)) {
    const int32_t weight = weights_[client];
    const int32_t after = counts_[client];
    const int32_t before = after - change;
    if (before == 0) {
      erase_client(get_violation_list(client), client);
      add_to_covering(client, -weight, gains_);
    } else if (before == 1 && weight > 0) {
      const Id owner = owners_[client] ^ slot;
      erase_client(singly_covered_[owner], client);
      loss_[owner] -= weight;
    }
    if (after == 0) {
      insert_client(get_violation_list(client), client);
      add_to_covering(client, weight, gains_);
    } else if (after == 1 && weight > 0) {
      insert_client(singly_covered_[owners_[client]], client);
      loss_[owners_[client]] += weight;
    }
  }
}

const int32_t* Coverage::compute_recovered_weights(Id slot) {
  if (!are_recovered_weights_zero_) {
    std::ranges::fill(recovered_weights_, 0);
    cycle_count_ += static_cast<double>(recovered_weights_.size()) / kClearedWeightsPerCycle;
  }
  for (const Id client : singly_covered_[slot])
    add_to_covering(client, weights_[client], recovered_weights_);
  are_recovered_weights_zero_ = singly_covered_[slot].empty();
  return recovered_weights_.data();
}

std::optional<Id> Coverage::find_sole_covering_slot(Id client) const {
  return counts_[client] == 1 ? std::optional<Id>(owners_[client]) : std::nullopt;
}

Id Coverage::draw_hard_client(size_t draws, Random& random) const {
  Id hardest = random.draw_from(uncovered_);
  while (--draws > 0) {
    const Id other = random.draw_from(uncovered_);
    if (cover_matrix_.covering_counts[other] < cover_matrix_.covering_counts[hardest])
      hardest = other;
  }
  return hardest;
}

void Coverage::increase_weight(Id client, int32_t amount) {
  weights_[client] += amount;
  total_weight_ += amount;
  add_to_covering(client, amount, gains_);
}

void Coverage::halve_weights() {
  for (int32_t& weight : weights_) weight /= 2;

  rebuild_scores();
}

void Coverage::set_weights_from(Id first_client, int32_t weight) {
  std::fill(weights_.begin() + first_client, weights_.end(), weight);
  rebuild_scores();
}

void Coverage::rebuild_scores() {
  for (Ids& clients : singly_covered_) clients.clear();
  std::ranges::fill(loss_, 0);
  std::ranges::fill(gains_, 0);
  total_weight_ = 0;
  for (Id client = 0; client < cover_matrix_.covering_candidates.size(); ++client) {
    const int32_t weight = weights_[client];
    if (weight == 0) continue;
    total_weight_ += weight;
    if (counts_[client] == 0) add_to_covering(client, weight, gains_);
    if (counts_[client] != 1) continue;
    insert_client(singly_covered_[owners_[client]], client);
    loss_[owners_[client]] += weight;
  }
  cycle_count_ += static_cast<double>(kRebuildClientCycles * weights_.size());
}

void Coverage::verify(const Ids& picks, size_t fixed_count) const {
  double unused = 0;
  Coverage rebuilt(cover_matrix_, picks, fixed_count, unused);
  rebuilt.weights_ = weights_;

  rebuilt.rebuild_scores();
  bool same = rebuilt.counts_ == counts_ && rebuilt.owners_ == owners_ && rebuilt.loss_ == loss_ &&
              rebuilt.gains_ == gains_ &&
              std::ranges::is_permutation(rebuilt.uncovered_, uncovered_) &&
              std::ranges::is_permutation(rebuilt.margin_violations_, margin_violations_);
  for (size_t slot = 0; slot < picks.size(); ++slot) {
    same =
        same && std::ranges::is_permutation(rebuilt.singly_covered_[slot], singly_covered_[slot]);
  }
  if (!same)
    throw std::logic_error("The incremental coverage state differs from its recomputation.");
}

void Coverage::insert_client(Ids& list, Id client) {
  list_indices_[client] = static_cast<Id>(list.size());
  list.push_back(client);
}

void Coverage::erase_client(Ids& list, Id client) {
  list[list_indices_[client]] = list.back();
  list_indices_[list.back()] = list_indices_[client];
  list.pop_back();
}

void Coverage::add_to_covering(Id client, int32_t amount, Buffer<int32_t>& totals) {
  if (amount == 0) return;
  const ChunkList covering_candidates = cover_matrix_.covering_candidates[client];
  kernels->add_to_members(covering_candidates, amount, totals.data());
  cycle_count_ +=
      static_cast<double>(kScatterCycles + kScatterChunkCycles * covering_candidates.count);
}

}  // namespace fairspread
