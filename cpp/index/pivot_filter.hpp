// Triangle-inequality pruning with pivots, for clustered data or low intrinsic dimension.
//
// Each query is assigned to a pivot. A ball of radius r around a query at distance g from its pivot
// contains no row farther than r + g from the pivot.
#pragma once

#include <functional>
#include <span>

#include "distance/prefilter.hpp"

namespace fairspread {

// One ball per query, whose rows are to be found.
struct RangeQueries {
  const RowMatrix& queries;
  std::span<const Id> query_ids;
  const RowMatrix& rows;
  std::span<const Id> row_ids;
  // If `reduced_radii` is empty, each ball contains `fraction` of the total of `weights`.
  std::span<const double> reduced_radii;
  std::span<const double> weights;
  double fraction;
  double unfiltered_cost;  // cost without pruning, as a fraction of all pairs
  // Assume that a cluster of about that weight contains the whole ball of each of its queries.
  bool optimistic = false;
};

// Indices into `query_ids` and `row_ids`, the latter ascending.
struct Neighborhood {
  Ids queries, rows;
  // Per query, a reduced distance up to which no row is missing. It is at least a given radius.
  std::vector<double> complete_up_to;
};

// Visits the neighborhoods that save work, possibly in parallel, and returns the other queries.
Ids visit_neighborhoods(const Prefilter& prefilter, const RangeQueries& range_queries,
                        Executor& executor, const std::function<void(const Neighborhood&)>& visit);

}  // namespace fairspread
