// A set of picks, with the weighted gain or loss of adding or removing each row.
#pragma once

#include "cover/indexed_heap.hpp"
#include "cover/set_cover.hpp"

namespace fairspread {

class CoverState {
 public:
  static constexpr Id kNoRow = ~Id{0};

  CoverState(const CoverTask& task, Executor& executor);

  std::span<const Id> get_covering_rows(Id client) const {
    return {task_.neighbors + client * task_.neighbor_count, cover_counts_[client]};
  }
  std::span<const Id> get_clients(Id row) const {
    return {clients_.data() + client_offsets_[row], clients_.data() + client_offsets_[row + 1]};
  }

  void add_pick(Id row, bool is_fixed = false);
  void remove_pick(Id row);
  // Adds 1 to the weight of each uncovered client.
  void increase_weights();
  // Whether gains and losses are certain to fit in 32 bits for another step.
  bool has_weight_capacity() const { return added_weight_ < size_t{1} << 30; }

  bool is_picked(Id row) const { return status_[row] != Status::kUnpicked; }
  bool is_fixed(Id row) const { return status_[row] == Status::kFixed; }
  const Ids& uncovered() const { return uncovered_; }
  // The weight of the uncovered clients of `row`.
  int32_t gain(Id row) const { return gains_[row]; }
  // The weight of the clients that only `pick` covers.
  int32_t loss(Id pick) const { return losses_[pick]; }
  // The weight of the clients of `row` that only one of `picks` covers.
  int32_t compute_recovered_weight(Id row, const Ids& picks);
  // The value of `move_count` when `row` was last added or removed.
  uint32_t timestamp(Id row) const { return timestamps_[row]; }
  uint32_t move_count() const { return move_count_; }

  const GroupCounts& group_counts() const { return group_counts_; }
  // The removable pick with the lowest loss, and of those the oldest, or kNoRow.
  Id find_min_loss(Id group, Id excluded);
  // The same among all groups that are above their minimum.
  Id find_min_loss_surplus(Id excluded);

  // The list entries visited so far, which is the unit of the budget.
  double work() const { return work_; }

 private:
  enum class Status : uint8_t { kUnpicked, kPicked, kFixed };
  struct Client {
    int32_t pick_count = 0, weight = 1;
    Id owner = 0;  // the XOR of the picks that cover it
    Id uncovered_index = 0;
  };

  uint64_t get_key(Id pick) const {
    return static_cast<uint64_t>(losses_[pick]) << 32 | timestamps_[pick];
  }
  void add_to_gains(Id client, int32_t amount);
  void add_to_loss(Id pick, int32_t amount);
  void update_heaps();

  const CoverTask& task_;
  Buffer<uint16_t> cover_counts_;
  std::vector<size_t> client_offsets_;
  Buffer<Id> clients_;
  std::vector<Client> client_states_;
  std::vector<Status> status_;
  std::vector<int32_t> gains_, losses_;
  std::vector<uint32_t> timestamps_;
  Ids uncovered_, heap_indices_, stale_picks_;
  std::vector<uint8_t> is_stale_;             // the pick's loss differs from its key in the heap
  std::vector<IndexedHeap<uint64_t>> heaps_;  // by group
  GroupCounts group_counts_;
  size_t added_weight_ = 0;
  uint32_t move_count_ = 0;
  double work_ = 0;
};

}  // namespace fairspread
