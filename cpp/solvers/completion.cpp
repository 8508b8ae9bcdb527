// Farthest-first completion of a selection within quotas.
#include <stdexcept>

#include "solvers/greedy.hpp"

namespace fairspread {
namespace {

constexpr const char* kExhaustedMessage = "No allowed row is left in a group that the quotas need.";

// Calls add_picks(accepts_group, count) for each group below its quota, and then for all groups. It
// adds between 1 and `count` picks to `picks` and to `group_counts`.
template <class AddPicks>
void fill_quotas(const Quotas& quotas, const Ids& picks, const GroupCounts& group_counts,
                 AddPicks add_picks) {
  for (Id group = 0; group < quotas.group_count(); ++group) {
    while (group_counts.get_deficit(group) > 0)
      add_picks([&](Id other) { return other == group; }, group_counts.get_deficit(group));
  }
  while (picks.size() < quotas.k)
    add_picks([&](Id group) { return group_counts.has_capacity(group); }, quotas.k - picks.size());
}

// One traversal for each set of eligible groups.
Ids complete_by_traversals(const SolverContext& context, const Quotas& quotas, Ids picks,
                           std::span<const uint8_t> allowed) {
  GroupCounts group_counts(quotas, picks);
  fill_quotas(quotas, picks, group_counts, [&](auto accepts_group, size_t count) {
    std::vector<bool> is_picked(context.size());
    for (const Id pick : picks) is_picked[pick] = true;
    Ids ids = picks;
    for (Id id = 0; id < context.size(); ++id) {
      if (!is_picked[id] && (allowed.empty() || allowed[id] != 0) &&
          accepts_group(quotas.group_of[id]))
        ids.push_back(id);
    }
    if (ids.size() < picks.size() + count) throw std::logic_error(kExhaustedMessage);
    const Ids order = traverse_farthest_first(context, list_rows(ids),
                                              make_id_range(std::max<size_t>(picks.size(), 1)),
                                              picks.size() + count, 0)
                          .picks;
    // The traversal is valid up to its first pick from a group that has become full.
    for (const Id index : std::span(order).subspan(picks.size())) {
      if (!accepts_group(quotas.group_of[ids[index]])) break;
      picks.push_back(ids[index]);
      group_counts.add(ids[index]);
    }
  });
  return picks;
}

}  // namespace

Ids complete_selection(const SolverContext& context, const Quotas& quotas, Ids picks,
                       std::span<const uint8_t> allowed) {
  // A traversal costs about as much as this many passes of exact distances.
  constexpr size_t kMinPicksPerGroup = 128;
  if (quotas.k >= kMinPicksPerGroup * quotas.group_count())
    return complete_by_traversals(context, quotas, std::move(picks), allowed);
  ExactDistanceCache cache(context, 0);
  return complete_selection_cached(cache, context, quotas, std::move(picks), allowed);
}

Ids complete_selection_cached(ExactDistanceCache& cache, const SolverContext& context,
                              const Quotas& quotas, Ids picks, std::span<const uint8_t> allowed) {
  MinDistances min_distances(context, list_all_rows(context.points));
  GroupCounts group_counts(quotas);
  const auto record_pick = [&](Id pick) {
    min_distances.add(cache[pick]);
    min_distances.exclude(pick);
    group_counts.add(pick);
  };
  // Excluding the disallowed points here keeps the test out of the scan for the farthest.
  for (Id i = 0; i < allowed.size(); ++i) {
    if (allowed[i] == 0) min_distances.exclude(i);
  }
  std::ranges::for_each(picks, record_pick);
  fill_quotas(quotas, picks, group_counts, [&](auto accepts_group, size_t /*count*/) {
    const auto farthest = find_argmax(min_distances.distances(),
                                      [&](Id i) { return accepts_group(quotas.group_of[i]); });
    if (!farthest) throw std::logic_error(kExhaustedMessage);
    picks.push_back(*farthest);
    record_pick(*farthest);
    context.executor.report_progress(static_cast<double>(picks.size()) /
                                     static_cast<double>(quotas.k));
  });
  return picks;
}

}  // namespace fairspread
