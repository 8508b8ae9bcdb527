// Sums of exact distances. Each row's sum is sequential, so rows are independent SIMD lanes.
#pragma once

#include "distance/row_matrix.hpp"

namespace fairspread {

// Adds to sums[i] the distances from row i of `rows` to each of `others`, in order.
void add_distances(const RowMatrix& points, RowList rows, RowList others, Executor& executor,
                   double* sums);

// The sum over i of the sum over j > i of their distance. Both sums are sequential.
double sum_pair_distances(const RowMatrix& points, RowList rows, Executor& executor);

}  // namespace fairspread
