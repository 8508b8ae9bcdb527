// Detection of duplicate rows by hashing.
#pragma once

#include "distance/row_matrix.hpp"

namespace fairspread {

// For each index into `list`, the index of an earlier row with the same coordinates, or else its
// own. Hash collisions may leave a few duplicates undetected.
Ids find_first_occurrences(const RowMatrix& rows, RowList list, Executor& executor);

}  // namespace fairspread
