// The weighted k-th distance query that each radius algorithm answers.
#pragma once

#include <span>

#include "distance/prefilter.hpp"

namespace fairspread {

struct KthQuery {
  const RowMatrix& queries;
  const Ids& query_ids;
  const RowMatrix& rows;
  const Ids& row_ids;
  std::span<const double> weights;  // by index into row_ids; positive, or empty for all 1
  double target_weight;
  double* reduced_radii;  // the output, by query id

  bool is_square() const { return &queries == &rows && query_ids == row_ids; }
};

// Any metric: one prefiltered pass over the pairs, storing only the values near each result.
void select_by_intervals(const Prefilter& prefilter, const KthQuery& query, Executor& executor);

// Low dimension: a kd-tree on the queries, in which each node keeps an annulus of the rows.
bool should_use_query_tree(const KthQuery& query);
void select_by_query_tree(const KthQuery& query, Executor& executor);

}  // namespace fairspread
