// Range counts, from which radii are bounded.
#pragma once

#include "distance/prefilter.hpp"

namespace fairspread {

// Writes, for each query, the number of `rows` at a distance strictly below its threshold.
void count_within(const Prefilter& prefilter, const RowMatrix& queries, const RowMatrix& rows,
                  const double* thresholds, Executor& executor, int64_t* counts);

}  // namespace fairspread
