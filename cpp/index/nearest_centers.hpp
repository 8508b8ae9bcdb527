// The nearest centers of many rows, by a kd-tree on the centers or by a prefiltered scan.
#pragma once

#include "distance/nearest.hpp"

namespace fairspread {

// `indices` are indices into `center_list`.
void find_nearest(const Prefilter& prefilter, const RowMatrix& rows, const RowMatrix& centers,
                  RowList center_list, Executor& executor, int64_t* indices, double* distances);

// The rows whose nearest center is at least `alpha` radii away.
UncoveredRows find_uncovered(const Prefilter& prefilter, const RowMatrix& rows,
                             const RowMatrix& centers, const double* radii, double alpha,
                             Executor& executor);

// Approximate distances to each row's nearest center, and to the second nearest or, if `summed`, to
// all the others. Their unit depends on the number of centers.
void estimate_top2(const Prefilter& prefilter, const RowMatrix& rows, const RowMatrix& centers,
                   bool summed, Executor& executor, int64_t* indices, double* nearest_distances,
                   double* others);

}  // namespace fairspread
