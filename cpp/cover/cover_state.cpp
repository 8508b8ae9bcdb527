#include "cover/cover_state.hpp"

namespace fairspread {

CoverState::CoverState(const CoverTask& task, Executor& executor)
    : task_(task),
      cover_counts_(task.row_count),
      client_offsets_(task.row_count + 1),
      client_states_(task.row_count),
      status_(task.row_count),
      gains_(task.row_count),
      losses_(task.row_count),
      timestamps_(task.row_count),
      heap_indices_(task.row_count),
      is_stale_(task.row_count),
      heaps_(task.quotas.group_count(), IndexedHeap<uint64_t>(heap_indices_)),
      group_counts_(task.quotas) {
  // A parallel counting sort transposes the lists. Each part has its own cursor in each list.
  const size_t n = task.row_count;
  const size_t part_count = std::min(executor.thread_count(), task.neighbor_count);
  std::vector<Ids> cursors(part_count);
  const auto for_each_client = [&](const auto& visit) {
    executor.parallel_for(part_count, [&](size_t part) {
      cursors[part].resize(n);
      for (size_t client = n * part / part_count; client < n * (part + 1) / part_count; ++client)
        visit(static_cast<Id>(client), cursors[part]);
    });
  };
  for_each_client([&](Id client, Ids& counts) {
    const std::span ratios(task.ratios + client * task.neighbor_count, task.neighbor_count);
    const auto count = std::ranges::upper_bound(ratios, task.alpha) - ratios.begin();
    cover_counts_[client] = task.is_client[client] ? static_cast<uint16_t>(count) : 0;
    for (const Id row : get_covering_rows(client)) ++counts[row];
  });
  for (Id row = 0; row < n; ++row) {
    for (Ids& counts : cursors)
      gains_[row] += static_cast<int32_t>(std::exchange(counts[row], gains_[row]));
    client_offsets_[row + 1] = client_offsets_[row] + gains_[row];
    if (!task.is_client[row]) continue;
    client_states_[row].uncovered_index = static_cast<Id>(uncovered_.size());
    uncovered_.push_back(row);
  }
  clients_.resize(client_offsets_[n]);
  for_each_client([&](Id client, Ids& offsets) {
    for (const Id row : get_covering_rows(client))
      clients_[client_offsets_[row] + offsets[row]++] = client;
  });
}

void CoverState::add_pick(Id row, bool is_fixed) {
  status_[row] = is_fixed ? Status::kFixed : Status::kPicked;
  timestamps_[row] = ++move_count_;
  losses_[row] = gains_[row];
  for (const Id client : get_clients(row)) {
    Client& state = client_states_[client];
    if (state.pick_count == 0) {
      add_to_gains(client, -state.weight);
      uncovered_[state.uncovered_index] = uncovered_.back();
      client_states_[uncovered_.back()].uncovered_index = state.uncovered_index;
      uncovered_.pop_back();
    } else if (state.pick_count == 1) {
      add_to_loss(state.owner, -state.weight);
    }
    ++state.pick_count;
    state.owner ^= row;
  }
  work_ += static_cast<double>(get_clients(row).size());
  group_counts_.add(row);
  if (!is_fixed) heaps_[task_.quotas.group_of[row]].insert(row, get_key(row));
}

void CoverState::remove_pick(Id row) {
  status_[row] = Status::kUnpicked;
  timestamps_[row] = ++move_count_;
  for (const Id client : get_clients(row)) {
    Client& state = client_states_[client];
    --state.pick_count;
    state.owner ^= row;
    if (state.pick_count == 0) {
      add_to_gains(client, state.weight);
      state.uncovered_index = static_cast<Id>(uncovered_.size());
      uncovered_.push_back(client);
    } else if (state.pick_count == 1) {
      add_to_loss(state.owner, state.weight);
    }
  }
  work_ += static_cast<double>(get_clients(row).size());
  group_counts_.remove(row);
  heaps_[task_.quotas.group_of[row]].erase(row);
}

void CoverState::increase_weights() {
  added_weight_ += uncovered_.size();
  for (const Id client : uncovered_) {
    ++client_states_[client].weight;
    add_to_gains(client, 1);
  }
}

int32_t CoverState::compute_recovered_weight(Id row, const Ids& picks) {
  int32_t weight = 0;
  for (const Id client : get_clients(row)) {
    const Client& state = client_states_[client];
    if (state.pick_count == 1 && std::ranges::find(picks, state.owner) != picks.end())
      weight += state.weight;
  }
  work_ += static_cast<double>(get_clients(row).size());
  return weight;
}

Id CoverState::find_min_loss(Id group, Id excluded) {
  update_heaps();
  const auto entry = heaps_[group].find_min(excluded);
  return entry ? entry->id : kNoRow;
}

Id CoverState::find_min_loss_surplus(Id excluded) {
  Id best = kNoRow;
  for (Id group = 0; group < heaps_.size(); ++group) {
    if (!group_counts_.has_surplus(group)) continue;
    const Id pick = find_min_loss(group, excluded);
    if (pick != kNoRow && (best == kNoRow || get_key(pick) < get_key(best))) best = pick;
  }
  work_ += static_cast<double>(heaps_.size());
  return best;
}

void CoverState::add_to_gains(Id client, int32_t amount) {
  int32_t* gains = gains_.data();
  for (const Id row : get_covering_rows(client)) gains[row] += amount;
  work_ += cover_counts_[client];
}

void CoverState::add_to_loss(Id pick, int32_t amount) {
  losses_[pick] += amount;
  if (!std::exchange(is_stale_[pick], true)) stale_picks_.push_back(pick);
}

void CoverState::update_heaps() {
  for (const Id pick : stale_picks_) {
    is_stale_[pick] = false;
    if (status_[pick] == Status::kPicked)
      heaps_[task_.quotas.group_of[pick]].update(pick, get_key(pick));
  }
  stale_picks_.clear();
}

}  // namespace fairspread
