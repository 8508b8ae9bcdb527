// FMMD-S (Wang, Mathioudakis, Li and Fabbri), with a branch and bound in place of its integer
// program.
#include <bit>
#include <stdexcept>

#include "solvers/greedy.hpp"

namespace fairspread {
namespace {

constexpr size_t kNodeLimit = 20'000;
constexpr size_t kMaxPicks = 2'000;  // the conflict graph is dense, and the recursion k deep

class Bitset {
 public:
  static constexpr Id kEnd = ~Id{0};

  explicit Bitset(size_t size) : words_((size + 63) / 64) {}

  void set(Id i) { words_[i / 64] |= uint64_t{1} << i % 64; }
  void clear(Id i) { words_[i / 64] &= ~(uint64_t{1} << i % 64); }

  Bitset& intersect(const Bitset& other) {
    for (size_t w = 0; w < words_.size(); ++w) words_[w] &= other.words_[w];
    return *this;
  }
  Bitset& subtract(const Bitset& other) {
    for (size_t w = 0; w < words_.size(); ++w) words_[w] &= ~other.words_[w];
    return *this;
  }

  Id find_first() const {
    for (Id w = 0; w < words_.size(); ++w) {
      if (words_[w] != 0) return w * 64 + std::countr_zero(words_[w]);
    }
    return kEnd;
  }
  size_t count_intersection(const Bitset& other) const {
    size_t count = 0;
    for (size_t w = 0; w < words_.size(); ++w) count += std::popcount(words_[w] & other.words_[w]);
    return count;
  }

 private:
  std::vector<uint64_t> words_;
};

// Searches `pool` for an independent set of k points that satisfies the quotas.
class BranchAndBound {
 public:
  BranchAndBound(const SolverContext& context, const Quotas& quotas, const Ids& pool,
                 double min_distance)
      : quotas_(quotas),
        pool_(pool),
        executor_(context.executor),
        group_counts_(quotas),
        conflicts_(pool.size(), Bitset(pool.size())),
        groups_(quotas.group_count(), Bitset(pool.size())) {
    std::vector<double> row_distances(pool.size());
    for (Id i = 0; i < pool.size(); ++i) {
      groups_[quotas.group_of[pool[i]]].set(i);
      context.compute_distances(pool[i], slice_rows(list_rows(pool), 0, i), row_distances.data());
      for (Id j = 0; j < i; ++j) {
        if (row_distances[j] >= min_distance) continue;
        conflicts_[i].set(j);
        conflicts_[j].set(i);
      }
    }
  }

  std::optional<Ids> solve() {
    Bitset all(pool_.size());
    for (Id i = 0; i < pool_.size(); ++i) all.set(i);
    return extend_solution(all) ? std::optional(chosen_) : std::nullopt;
  }
  bool reached_node_limit() const { return node_count_ > kNodeLimit; }

 private:
  bool extend_solution(Bitset candidates) {
    if (++node_count_ > kNodeLimit || !group_counts_.is_extendable()) return false;
    if (chosen_.size() == quotas_.k) return true;
    executor_.check_interrupt();
    const Bitset* smallest_group = nullptr;
    size_t min_available = pool_.size() + 1;
    for (Id group = 0; group < groups_.size(); ++group) {
      if (!group_counts_.can_add(group)) candidates.subtract(groups_[group]);
      if (group_counts_.get_deficit(group) == 0) continue;
      const size_t available = candidates.count_intersection(groups_[group]);
      if (available < group_counts_.get_deficit(group)) return false;
      if (available < min_available)
        std::tie(smallest_group, min_available) = std::pair(&groups_[group], available);
    }
    if (!passes_clique_bound(candidates, quotas_.k - chosen_.size())) return false;

    Bitset branches = candidates;
    if (smallest_group != nullptr) branches.intersect(*smallest_group);
    for (Id v = branches.find_first(); v != Bitset::kEnd && !reached_node_limit();
         v = branches.find_first()) {
      branches.clear(v);
      candidates.clear(v);
      chosen_.push_back(pool_[v]);
      group_counts_.add(pool_[v]);
      if (extend_solution(Bitset(candidates).subtract(conflicts_[v]))) return true;
      group_counts_.remove(pool_[v]);
      chosen_.pop_back();
    }
    return false;
  }

  // A solution takes at most one point from each clique of conflicts.
  bool passes_clique_bound(Bitset remaining, size_t needed) const {
    Bitset joinable = remaining;
    for (size_t cliques = 0; cliques < needed; ++cliques) {
      if (remaining.find_first() == Bitset::kEnd) return false;
      joinable = remaining;
      for (Id v = joinable.find_first(); v != Bitset::kEnd; v = joinable.find_first()) {
        remaining.clear(v);
        joinable.intersect(conflicts_[v]);
      }
    }
    return true;
  }

  const Quotas& quotas_;
  const Ids& pool_;
  Executor& executor_;
  GroupCounts group_counts_;
  std::vector<Bitset> conflicts_, groups_;
  Ids chosen_;
  size_t node_count_ = 0;
};

// One group's part of the pool, grown farthest-first.
class Coreset {
 public:
  Coreset(const SolverContext& context, const Ids& members, const std::vector<bool>& is_seed)
      : members_(members), min_distances_(context, list_rows(members)) {
    for (Id i = 0; i < members.size(); ++i) {
      if (is_seed[members[i]]) add(i);
    }
  }

  const Ids& grow(size_t max_size, double min_distance) {
    while (points_.size() < max_size) {
      const auto farthest = find_argmax(min_distances_.distances(), [](Id) { return true; });
      if (!farthest || min_distances_.distances()[*farthest] < min_distance) break;
      add(*farthest);
    }
    return points_;
  }

 private:
  void add(Id index) {
    points_.push_back(members_[index]);
    min_distances_.add(members_[index]);
    min_distances_.exclude(index);
  }

  const Ids& members_;
  MinDistances min_distances_;
  Ids points_;
};

}  // namespace

std::pair<Ids, bool> solve_fmmd_s(const SolverContext& context, const Quotas& quotas,
                                  const Ids& fallback, double eps) {
  if (quotas.k > kMaxPicks) {
    throw std::length_error(
        "FMMD-S takes k up to 2,000; for more, use method='greedy' or 'search'.");
  }
  const Traversal traversal =
      traverse_farthest_first(context, list_all_rows(context.points), {0}, quotas.k, 0);
  const double fallback_diversity = std::ranges::min(compute_nearest_distances(context, fallback));
  if (traversal.distances.back() == 0 || fallback_diversity == 0) return {fallback, true};

  std::vector<bool> is_seed(context.size());
  for (const Id pick : traversal.picks) is_seed[pick] = true;
  const std::vector<Ids> members = quotas.list_members();
  std::vector<Coreset> coresets;
  for (size_t group = 0; group < members.size(); ++group) {
    if (quotas.high[group] > 0) coresets.emplace_back(context, members[group], is_seed);
  }

  bool finished = true;
  double threshold = 2 * traversal.distances.back();
  while (threshold >= 0.4 * (1 - eps) * fallback_diversity) {
    Ids pool;
    for (Coreset& coreset : coresets) {
      const Ids& points = coreset.grow(quotas.k, threshold);
      pool.insert(pool.end(), points.begin(), points.end());
    }
    std::ranges::sort(pool);
    BranchAndBound search(context, quotas, pool, threshold / 2);
    if (const auto picks = search.solve()) return {*picks, finished};
    finished = finished && !search.reached_node_limit();
    threshold *= 1 - eps;
  }
  return {fallback, finished};
}

}  // namespace fairspread
