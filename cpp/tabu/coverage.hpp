// Cover counts of the current picks, and the change in uncovered weight of each swap.
#pragma once

#include "tabu/cover_matrix.hpp"

namespace fairspread {

// A client's weight starts at 0, where it costs nothing to track, and increases while it is
// uncovered.
class Coverage {
 public:
  Coverage(const CoverMatrix& cover_matrix, const Ids& picks, size_t fixed_count,
           double& cycle_count);

  void swap(Id slot, Id leaving, Id entering);

  const Ids& uncovered() const { return uncovered_; }
  // The margin clients that are uncovered.
  const Ids& margin_violations() const { return margin_violations_; }
  // The weight of the clients that only this slot covers.
  int32_t loss(Id slot) const { return loss_[slot]; }
  // For each candidate, the weight of the uncovered clients that it covers.
  const int32_t* gains() const { return gains_.data(); }
  // For each candidate, the part of the slot's loss that it covers. Valid until the next call.
  const int32_t* compute_recovered_weights(Id slot);
  // The slot that covers `client`, if exactly one does.
  std::optional<Id> find_sole_covering_slot(Id client) const;

  // Of `draws` uncovered clients, the one with the fewest covering candidates. Covering it tends to
  // cover others, which then never need a weight.
  Id draw_hard_client(size_t draws, Random& random) const;

  void increase_weight(Id client, int32_t amount);
  double total_weight() const { return total_weight_; }
  void halve_weights();
  void set_weights_from(Id first_client, int32_t weight);

  // Throws unless the state is what these picks and the weights imply.
  void verify(const Ids& picks, size_t fixed_count) const;

 private:
  void update_counts(Id slot, Id candidate, int32_t change);
  Ids& get_violation_list(Id client) {
    return client < cover_matrix_.required_count ? uncovered_ : margin_violations_;
  }
  void insert_client(Ids& list, Id client);
  void erase_client(Ids& list, Id client);
  void add_to_covering(Id client, int32_t amount, Buffer<int32_t>& totals);
  void rebuild_scores();

  const CoverMatrix& cover_matrix_;
  double& cycle_count_;
  Buffer<int32_t> counts_, owners_,
      weights_;  // by client; an owner is the XOR of the covering slots
  Ids uncovered_, margin_violations_;
  std::vector<Ids> singly_covered_;  // by slot: the clients of positive weight that only it covers
  Ids list_indices_;                 // of each client in whichever of those lists holds it
  std::vector<int32_t> loss_;
  Buffer<int32_t> gains_, recovered_weights_;
  bool are_recovered_weights_zero_ = true;
  Buffer<Id> changed_;
  double total_weight_ = 0;
};

}  // namespace fairspread
