// Exact order statistics of distances.
#pragma once

#include <span>
#include <vector>

#include "distance/prefilter.hpp"

namespace fairspread {

// For each query, the smallest radius whose ball contains `target_weight`. Weights are integers, or
// empty for all 1. If `queries` and `rows` are the same object, symmetry halves the work.
void find_kth_distances(const Prefilter& prefilter, const RowMatrix& queries, const RowMatrix& rows,
                        std::span<const double> weights, double target_weight, Executor& executor,
                        double* out);
// The same, where only `out[id]` for each of `query_ids` is needed.
void find_kth_distances(const Prefilter& prefilter, const RowMatrix& queries, const Ids& query_ids,
                        const RowMatrix& rows, std::span<const double> weights,
                        double target_weight, Executor& executor, double* out);

// The result of a range count and a range query: the weight below the lower bound, and the
// distances between the bounds.
struct Annulus {
  double below = 0;
  std::vector<double> distances;  // distinct, in order of first occurrence
  std::vector<double> weights;    // total weight at each distance
};

std::vector<Annulus> search_annulus(const Prefilter& prefilter, const RowMatrix& queries,
                                    const RowMatrix& rows, std::span<const double> weights,
                                    const double* low, const double* high, Executor& executor);

}  // namespace fairspread
