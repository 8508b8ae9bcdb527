// Each row's nearest rows by the prefilter's values, in one symmetric pass.
#pragma once

#include "distance/prefilter.hpp"

namespace fairspread {

// Writes, at `count` times each row's id, the `count` smallest approximate values of that row and
// their ids, in no particular order. Ties go to the lowest id. `packed` has all rows of its matrix,
// in random order.
void find_nearest_lists(const PackedMatrix& packed, size_t count, Executor& executor, float* values,
                        Id* ids);

}  // namespace fairspread
