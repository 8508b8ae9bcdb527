#include "index/pivot_filter.hpp"

#include <bit>
#include <limits>

#include "runtime/random.hpp"
#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

constexpr size_t kSampledRows = 1024, kMaxPivots = 256;
constexpr size_t kQueriesPerPivot = 400;
constexpr size_t kMinPivots = 48, kPairsPerPivot = 100'000;
// Pruning is abandoned if its cost, relative to no pruning, exceeds these: as estimated from the
// trial pivots, after the queries are assigned, and for one group.
constexpr double kMaxTrialCost = 0.8, kMaxPlanCost = 0.9, kMaxGroupFraction = 0.6;
constexpr double kPackCost = 50;  // cost of packing one row, in pairs
constexpr double kMargin = 1 + 1e-9;
// An unknown radius is estimated as the pivot's plus this fraction of the distance to the pivot. 1
// is a proved bound, but far too large in high dimension.
constexpr double kRadiusGrowth = 0.5;
constexpr double kClusterGap =
    1.3;  // ratio of consecutive sorted distances that marks the edge of a cluster

// Lengths are in the prefilter's unit.
class PivotPlanner : public LengthConverter {
 public:
  struct Member {
    double outer_radius,
        pivot_distance;  // from the pivot: to the far side of the query's ball, and to the query
    Id query;
  };
  struct Group {
    Id pivot;  // a row of the queries
    double radius;
    std::vector<float> sample;  // approximate values from the pivot to the sampled rows
    std::vector<Member> members = {};
    double fraction = 1;  // of the rows that the members need
  };

  PivotPlanner(const Prefilter& prefilter, const RangeQueries& range_queries, Executor& executor)
      : LengthConverter{range_queries.rows.metric().is_squared()},
        prefilter_(prefilter),
        range_queries_(range_queries),
        executor_(executor) {}

  // The groups that save work, the most expensive first.
  std::vector<Group> plan_groups(size_t trial_count) const {
    std::vector<Group> groups = choose_pivots(trial_count);
    if (groups.empty()) return {};
    assign_queries(groups);
    const auto all = static_cast<double>(range_queries_.query_ids.size());
    std::vector<double> savings(groups.size());
    executor_.parallel_for_ranges(groups.size(), 200 * all / static_cast<double>(groups.size()), 1,
                                  [&](size_t begin, size_t end) {
                                    for (size_t i = begin; i < end; ++i)
                                      savings[i] = trim_group(groups[i]);
                                  });
    const double saved = std::accumulate(savings.begin(), savings.end(), 0.0);
    if (all - saved + kPackCost > kMaxPlanCost * range_queries_.unfiltered_cost * all) return {};
    std::erase_if(groups, [](const Group& group) { return group.members.empty(); });
    std::ranges::sort(groups, std::greater(), [](const Group& group) {
      return group.fraction * static_cast<double>(group.members.size());
    });
    return groups;
  }

  static Ids list_pivots(const std::vector<Group>& groups) {
    Ids ids;
    for (const Group& group : groups) ids.push_back(group.pivot);
    return ids;
  }

 private:
  double get_known_radius(Id query) const {
    return to_length(range_queries_.reduced_radii[query] * prefilter_.reduced_scale);
  }

  double estimate_fraction_within(const Group& group, double outer_radius) const {
    const float limit = ErrorBound::to_float(to_reduced(outer_radius));
    uint32_t within = 1;
    for (const float reduced : group.sample) within += static_cast<uint32_t>(reduced <= limit);
    return static_cast<double>(within) / kSampledRows;
  }

  // An upper estimate from the sampled rows. An optimistic estimate stops at a cluster gap.
  double estimate_radius(WeightedValues<float> sample, double total, double* scratch) const {
    const double error = 2 * std::sqrt(range_queries_.fraction / kSampledRows);
    const auto get_quantile = [&](double fraction) {
      return to_length(
          kernels->select_float(sample, std::ceil(total * std::min(fraction, 1.0)), scratch));
    };
    const double high = get_quantile(range_queries_.fraction + error);
    const double min_fraction = std::max(range_queries_.fraction - 2 * error, 4.0 / kSampledRows);
    if (!range_queries_.optimistic || min_fraction > range_queries_.fraction) return high;
    const double low = get_quantile(min_fraction);
    if (high < kClusterGap * low) return high;
    std::vector<double> between;
    for (const float reduced : std::span(sample.values, sample.count)) {
      if (reduced <= to_reduced(high) * kMargin && to_length(reduced) >= low)
        between.push_back(to_length(reduced));
    }
    std::ranges::sort(between);
    const auto edge = std::ranges::adjacent_find(
        between, [](double inner, double outer) { return outer > kClusterGap * inner; });
    return edge == between.end() ? high : *edge;
  }

  // Greedily selects queries as pivots, by ascending radius: none within another's radius, then
  // closer ones while there are more than kQueriesPerPivot queries per pivot.
  std::vector<Group> choose_pivots(size_t trial_count) const {
    const Ids trial_indices =
        Random(1).draw_stratified(range_queries_.query_ids.size(), trial_count);
    const Ids sampled = Random(2).draw_stratified(range_queries_.row_ids.size(), kSampledRows);
    const Ids trial_ids = gather(range_queries_.query_ids, trial_indices);
    const Ids sampled_ids = gather(range_queries_.row_ids, sampled);
    const PackedMatrix pivots(prefilter_, range_queries_.queries, list_rows(trial_ids), executor_);
    const PackedMatrix sample(prefilter_, range_queries_.rows, list_rows(sampled_ids), executor_);
    Buffer<float> table(trial_count * kSampledRows + kPanelRows),
        between(trial_count * pivots.padded_size());
    const auto get_table_row = [&](size_t i) {
      return std::span(&table[i * kSampledRows], kSampledRows);
    };

    const bool weighted = !range_queries_.weights.empty();
    std::vector<double> weights = gather(range_queries_.weights, weighted ? sampled : Ids());
    const double total = weighted ? std::reduce(weights.begin(), weights.end()) : kSampledRows;
    weights.resize(kSampledRows + kPanelRows);
    Buffer<double> radii(trial_count);
    std::atomic<size_t> near = 0;
    executor_.parallel_for_ranges(
        trial_count, kSampledRows * (pivots.cost() + 8), 8, [&](size_t begin, size_t end) {
          pivots.compute_tile(begin, end - begin, sample, 0, kSampledRows,
                              get_table_row(begin).data());
          pivots.compute_tile(begin, end - begin, pivots, 0, trial_count,
                              &between[begin * pivots.padded_size()]);
          Buffer<double> scratch(4 * weights.size());
          for (size_t i = begin; i < end; ++i) {
            const WeightedValues<float> values{get_table_row(i).data(),
                                               weighted ? weights.data() : nullptr, kSampledRows};
            radii[i] = range_queries_.reduced_radii.empty()
                           ? estimate_radius(values, total, scratch.data())
                           : get_known_radius(trial_indices[i]);
            float* others = &between[i * pivots.padded_size()];
            others[i] = std::numeric_limits<float>::max();
            const double pivot_distance =
                to_length(*std::min_element(others, others + trial_count));
            const float limit =
                ErrorBound::to_float(to_reduced(radii[i] + std::min(radii[i], 3 * pivot_distance)));
            near += std::ranges::count_if(get_table_row(i),
                                          [&](float reduced) { return reduced <= limit; });
          }
        });
    if (static_cast<double>(near) >
        kMaxTrialCost * range_queries_.unfiltered_cost * trial_count * kSampledRows)
      return {};

    Ids order = make_id_range(trial_count), chosen;
    std::ranges::sort(order, {}, [&](Id i) { return std::pair(radii[i], i); });
    std::vector<Group> groups;
    for (const double separation : {1.0, 0.5, 0.25}) {
      for (const Id i : order) {
        if (separation < 1 && chosen.size() * kQueriesPerPivot >= range_queries_.query_ids.size())
          break;
        const auto is_close = [&](Id j) {
          return j == i ||
                 to_length(between[i * pivots.padded_size() + j]) <= separation * radii[i];
        };
        if (std::ranges::any_of(chosen, is_close)) continue;
        chosen.push_back(i);

        groups.push_back(
            {trial_ids[i], radii[i], {get_table_row(i).begin(), get_table_row(i).end()}});
      }
    }
    return groups;
  }

  void assign_queries(std::vector<Group>& groups) const {
    const Ids pivot_ids = list_pivots(groups);
    const PackedMatrix pivots(prefilter_, range_queries_.queries, list_rows(pivot_ids), executor_);
    const size_t count = range_queries_.query_ids.size();
    Buffer<Member> members(count);
    Ids nearest(count);
    const double cost = (kPackCost + static_cast<double>(groups.size())) * pivots.cost();
    executor_.parallel_for_ranges(count, cost, 192, [&](size_t begin, size_t end) {
      const PackedMatrix block(prefilter_, range_queries_.queries,
                               slice_rows(list_rows(range_queries_.query_ids), begin, end),
                               executor_);
      block.scan_rows(
          0, block.size(), pivots, executor_, [&](size_t i, size_t first, float* values, size_t n) {
            const float* min_value = std::min_element(values, values + n);
            const double pivot_distance =
                to_length(block.get_error_bound(i, pivots).get_upper(*min_value));
            const auto query = static_cast<Id>(begin + i);
            if (first > 0 && pivot_distance >= members[query].pivot_distance) return;
            nearest[query] = static_cast<Id>(first + (min_value - values));
            const double radius =
                range_queries_.reduced_radii.empty()
                    ? groups[nearest[query]].radius + kRadiusGrowth * pivot_distance
                    : get_known_radius(query);
            members[query] = {(pivot_distance + radius) * kMargin * kMargin, pivot_distance, query};
          });
    });
    for (size_t i = 0; i < count; ++i) groups[nearest[i]].members.push_back(members[i]);
  }

  // Removes the members whose outer radius is too large, and returns the saving, in queries.
  double trim_group(Group& group) const {
    std::ranges::sort(group.members, {}, &Member::outer_radius);
    double best = 0;
    size_t kept = 0;
    for (size_t count = group.members.size(); count > 0; count -= 1 + count / 64) {
      const double fraction =
          estimate_fraction_within(group, group.members[count - 1].outer_radius);
      const double saving = static_cast<double>(count) * (1 - fraction) - 2 - kPackCost * fraction;
      if (fraction < kMaxGroupFraction && saving > best)
        std::tie(best, kept, group.fraction) = std::tie(saving, count, fraction);
    }
    group.members.resize(kept);
    return best;
  }

  const Prefilter& prefilter_;
  const RangeQueries& range_queries_;
  Executor& executor_;
};

}  // namespace

Ids visit_neighborhoods(const Prefilter& prefilter, const RangeQueries& range_queries,
                        Executor& executor, const std::function<void(const Neighborhood&)>& visit) {
  const size_t query_count = range_queries.query_ids.size();
  const size_t row_count = range_queries.row_ids.size();
  Ids remaining = make_id_range(query_count);
  const size_t trial_count =
      std::min({kMaxPivots, query_count / 2, query_count * row_count / kPairsPerPivot});
  const bool is_metric = range_queries.rows.metric().source != Metric::Source::kMatrix;
  if (!is_metric || range_queries.unfiltered_cost == 0 || trial_count < kMinPivots ||
      row_count < 2 * kSampledRows)
    return remaining;
  const PivotPlanner planner(prefilter, range_queries, executor);
  const std::vector<PivotPlanner::Group> groups = planner.plan_groups(trial_count);
  if (groups.empty()) return remaining;

  const Ids pivot_ids = PivotPlanner::list_pivots(groups);
  const PackedMatrix pivots(prefilter, range_queries.queries, list_rows(pivot_ids), executor);
  const size_t panels = PackedMatrix::pad_to_panels(row_count) / kPanelRows;
  Buffer<uint16_t> near(groups.size() * panels);  // a bit for each pivot and row
  const double cost = (kPackCost + static_cast<double>(groups.size())) * pivots.cost();
  executor.parallel_for_ranges(row_count, cost, 768, [&](size_t begin, size_t end) {
    const PackedMatrix block(prefilter, range_queries.rows,
                             slice_rows(list_rows(range_queries.row_ids), begin, end), executor);
    pivots.scan_rows(
        0, groups.size(), block, executor, [&](size_t i, size_t first, float* values, size_t n) {
          std::fill(values + n, values + PackedMatrix::pad_to_panels(n),
                    std::numeric_limits<float>::infinity());
          const double limit = planner.to_reduced(groups[i].members.back().outer_radius);
          kernels->mark_at_most(
              values, n, ErrorBound::to_float(pivots.get_error_bound(i, block).get_upper(limit)),
              &near[i * panels + (begin + first) / kPanelRows]);
        });
  });

  std::atomic<size_t> done = 0;
  const auto visit_group = [&](size_t i) {
    Neighborhood neighborhood;
    const double outer_radius = groups[i].members.back().outer_radius / kMargin;
    for (const auto& member : groups[i].members) {
      neighborhood.queries.push_back(member.query);
      neighborhood.complete_up_to.push_back(
          planner.to_reduced(outer_radius - member.pivot_distance) / prefilter.reduced_scale);
      remaining[member.query] = std::numeric_limits<Id>::max();
    }
    for (size_t panel = 0; panel < panels; ++panel) {
      for (unsigned bits = near[i * panels + panel]; bits != 0; bits &= bits - 1) {
        neighborhood.rows.push_back(static_cast<Id>(panel * kPanelRows + std::countr_zero(bits)));
      }
    }
    visit(neighborhood);
    executor.set_progress_range(
        static_cast<double>(done += neighborhood.queries.size()) / query_count, 0);
  };
  // Small groups run in parallel. Large ones run in sequence, which bounds the packed copies.
  Ids small;
  executor.set_progress_range(0, 0);
  for (Id i = 0; i < groups.size(); ++i) {
    const double size = std::max(groups[i].fraction, 2.0 * groups[i].members.size() / query_count);
    if (size * static_cast<double>(executor.thread_count()) > 0.5) {
      visit_group(i);
    } else {
      small.push_back(i);
    }
  }
  executor.parallel_for(small.size(), [&](size_t task) { visit_group(small[task]); });
  const double start = static_cast<double>(done) / query_count;
  executor.set_progress_range(start, 1 - start);
  std::erase(remaining, std::numeric_limits<Id>::max());
  return remaining;
}

}  // namespace fairspread
