#include "radii/radii.hpp"

#include <mutex>

#include "index/deduplication.hpp"
#include "index/pivot_filter.hpp"
#include "radii/kth_query.hpp"
#include "runtime/random.hpp"
#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

// Up to these sizes, brute force is faster than packing.
constexpr size_t kMaxBruteForceRows = 64, kMaxBruteForceQueries = 4;

// Estimates from a sample whether merging duplicates saves more than weights cost. One large set of
// duplicates suffices, since each member is a tie to refine. With fewer queries the set must be
// larger to matter, so a smaller sample detects it.
bool should_merge_duplicates(const RowMatrix& rows, size_t query_count, Executor& executor) {
  const auto n = static_cast<double>(rows.size());
  constexpr size_t kBaseSampleSize = 1000, kSamplesPerRootRow = 20;
  constexpr size_t kMinSampleSize = 200, kSamplesPerQuery = 8;
  constexpr double kTiedPairsPerRow = 0.3, kPairsPerTiedPair = 4000;  // either justifies merging
  const size_t count =
      std::min(static_cast<size_t>(kBaseSampleSize + kSamplesPerRootRow * std::sqrt(n)),
               kMinSampleSize + kSamplesPerQuery * query_count);
  const Ids sample = Random(0).draw_stratified(rows.size(), std::min(rows.size(), count));
  Ids copies(sample.size());
  double tied_pairs = 0;
  for (const Id first_occurrence : find_first_occurrences(rows, list_rows(sample), executor))
    tied_pairs += copies[first_occurrence]++;
  return tied_pairs * std::pow(n / static_cast<double>(sample.size()), 2) >
         std::min(kTiedPairsPerRow * n, n * n / kPairsPerTiedPair);
}

// For few rows or queries, or a precomputed matrix: all exact distances, then a selection.
void select_by_brute_force(const KthQuery& query, Executor& executor) {
  const size_t n = query.row_ids.size();
  const double cost = static_cast<double>(n) * (query.rows.metric().cost() + 2);
  const size_t alignment = query.query_ids.size() < 16 ? 1 : 8;
  const RowList rows =
      n == query.rows.size() ? list_all_rows(query.rows) : list_rows(query.row_ids);
  executor.parallel_for_ranges(
      query.query_ids.size(), cost, alignment, [&](size_t begin, size_t end) {
        DistanceComputer computer;
        Buffer<double> values(n + kPanelRows), scratch(4 * values.size());
        const double* weights = query.weights.empty() ? nullptr : query.weights.data();
        for (size_t i = begin; i < end; ++i) {
          const Id id = query.query_ids[i];
          computer.set_query(query.queries, id).compute_reduced(query.rows, rows, values.data());
          query.reduced_radii[id] = kernels->select_double({values.data(), weights, n},
                                                           query.target_weight, scratch.data());
        }
        executor.report_progress(static_cast<double>(end) /
                                 static_cast<double>(query.query_ids.size()));
      });
}

constexpr double kSymmetricCost = 0.6;  // of a symmetric scan, as a fraction of all pairs

KthQuery with_queries(const KthQuery& query, const Ids& query_ids) {
  return {query.queries, query_ids,           query.rows,         query.row_ids,
          query.weights, query.target_weight, query.reduced_radii};
}

// Solves the `pending` queries within their neighborhoods, and leaves in `pending` those whose
// radius exceeds it. Returns whether there were any neighborhoods.
bool select_in_neighborhoods(const Prefilter& prefilter, const KthQuery& all, bool optimistic,
                             Executor& executor, Ids& pending) {
  const KthQuery query = with_queries(all, pending);
  const auto sum_weights = [](const KthQuery& part) {
    if (part.weights.empty()) return static_cast<double>(part.row_ids.size());
    return std::reduce(part.weights.begin(), part.weights.end());
  };
  const RangeQueries range_queries{query.queries,
                                   query.query_ids,
                                   query.rows,
                                   query.row_ids,
                                   {},
                                   query.weights,
                                   query.target_weight / sum_weights(query),
                                   query.is_square() ? kSymmetricCost : 1,
                                   optimistic};
  Ids failed;
  std::mutex mutex;
  Ids remaining = visit_neighborhoods(
      prefilter, range_queries, executor, [&](const Neighborhood& neighborhood) {
        const Ids query_ids = gather(query.query_ids, neighborhood.queries);
        const Ids row_ids = gather(query.row_ids, neighborhood.rows);
        const auto weights =
            gather(query.weights, query.weights.empty() ? Ids() : neighborhood.rows);
        const KthQuery part{query.queries, query_ids,           query.rows,         row_ids,
                            weights,       query.target_weight, query.reduced_radii};
        const bool has_target_weight = sum_weights(part) >= query.target_weight;
        if (has_target_weight) select_by_intervals(prefilter, part, executor);
        const std::scoped_lock lock(mutex);
        for (size_t i = 0; i < query_ids.size(); ++i) {
          if (!has_target_weight ||
              query.reduced_radii[query_ids[i]] > neighborhood.complete_up_to[i])
            failed.push_back(neighborhood.queries[i]);
        }
      });
  if (remaining.size() == pending.size()) return false;
  remaining.insert(remaining.end(), failed.begin(), failed.end());
  std::ranges::sort(remaining);
  pending = gather(pending, remaining);
  return true;
}

// Solves each query among as few rows as suffice: its cluster, a wider neighborhood, or all.
void select_with_prefilter(const Prefilter& prefilter, const KthQuery& query, Executor& executor) {
  Ids remaining = query.query_ids;
  for (const bool optimistic : {true, false}) {
    // The wider neighborhoods save work only if the clusters did.
    if (remaining.empty() ||
        !select_in_neighborhoods(prefilter, query, optimistic, executor, remaining))
      break;
  }
  if (remaining.empty()) return;
  const bool has_most_queries = static_cast<double>(remaining.size()) >
                                kSymmetricCost * static_cast<double>(query.query_ids.size());
  select_by_intervals(
      prefilter, query.is_square() && has_most_queries ? query : with_queries(query, remaining),
      executor);
}

}  // namespace

void find_kth_distances(const Prefilter& prefilter, const RowMatrix& queries, const RowMatrix& rows,
                        std::span<const double> weights, double target_weight, Executor& executor,
                        double* out) {
  find_kth_distances(prefilter, queries, make_id_range(queries.size()), rows, weights,
                     target_weight, executor, out);
}

void find_kth_distances(const Prefilter& prefilter, const RowMatrix& queries, const Ids& query_ids,
                        const RowMatrix& rows, std::span<const double> weights,
                        double target_weight, Executor& executor, double* out) {
  const Metric& metric = rows.metric();
  const bool is_self_query = &queries == &rows;
  const bool merge_duplicates = should_merge_duplicates(rows, query_ids.size(), executor);
  const Ids first_occurrences =
      merge_duplicates ? find_first_occurrences(rows, list_all_rows(rows), executor) : Ids();
  const auto get_first_occurrence = [&](Id row) {
    return merge_duplicates ? first_occurrences[row] : row;
  };

  // A symmetric scan of all rows is faster than an asymmetric scan of most.
  const bool needs_all = is_self_query && static_cast<double>(query_ids.size()) >
                                              kSymmetricCost * static_cast<double>(rows.size());
  Ids distinct_ids = make_id_range(queries.size());
  std::vector<bool> is_needed(queries.size());
  for (const Id id : needs_all ? distinct_ids : query_ids)
    is_needed[is_self_query ? get_first_occurrence(id) : id] = true;
  std::erase_if(distinct_ids, [&](Id id) { return !is_needed[id]; });
  Ids row_ids = make_id_range(rows.size());
  std::vector<double> row_weights;
  if (merge_duplicates || !weights.empty()) {
    std::vector<double> totals(rows.size());
    for (const Id row : row_ids)
      totals[get_first_occurrence(row)] += weights.empty() ? 1 : weights[row];
    std::erase_if(row_ids, [&](Id row) { return totals[row] == 0; });
    row_weights = gather(totals, row_ids);
    row_weights.resize(row_ids.size() + kPanelRows, 0);
  }

  const KthQuery query{queries, distinct_ids, rows, row_ids, row_weights, target_weight, out};
  if (metric.source == Metric::Source::kMatrix || row_ids.size() <= kMaxBruteForceRows ||
      distinct_ids.size() <= kMaxBruteForceQueries) {
    select_by_brute_force(query, executor);
  } else if (should_use_query_tree(query)) {
    select_by_query_tree(query, executor);
  } else {
    select_with_prefilter(prefilter, query, executor);
  }
  for (const Id id : distinct_ids) out[id] = metric.to_distance(out[id]);
  if (!is_self_query) return;
  for (const Id id : query_ids) out[id] = out[get_first_occurrence(id)];
}

}  // namespace fairspread
