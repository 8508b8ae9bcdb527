// A similarity join of two blocks of packed rows: the pairs whose approximate value is within the
// limit of their row or of their column.
#pragma once

#include <array>

#include "distance/prefilter.hpp"

namespace fairspread {

// A packed matrix and, if that is faster, an 8-bit copy whose lower bounds exclude most pairs.
// The pairs and their values do not depend on whether there is such a copy.
class PairFilter {
 public:
  static constexpr size_t kBlockRows = kGroupRows;

  // Up to kBlockRows rows from `first`, which starts a panel. No limit is negative.
  struct Block {
    size_t first, count;
    std::array<float, kBlockRows> limits = {};
  };

  // `packed` must outlive this object. Each of its rows will be paired with `partner_count` rows.
  PairFilter(const PackedMatrix& packed, size_t partner_count, Executor& executor);

  static bool should_quantize(const PackedMatrix& packed, size_t partner_count);

  const PackedMatrix& packed() const { return packed_; }
  bool has_bytes() const { return bytes_.words != nullptr; }
  size_t count_blocks() const { return (packed_.size() + kBlockRows - 1) / kBlockRows; }
  Block get_block(size_t index) const {
    return {index * kBlockRows, std::min(kBlockRows, packed_.size() - index * kBlockRows)};
  }

  // Lists the pairs within a limit, and possibly others, by their indices in the blocks. The result
  // is a part of `storage`.
  std::span<const RowPair> find_pairs(const Block& rows, const PairFilter& other,
                                      const Block& columns, Buffer<RowPair>& storage) const;

 private:
  // Handles whole panels of rows until the lower bounds exclude too few pairs. Returns the number
  // of those rows, and advances `end` past their pairs.
  size_t find_pairs_by_bytes(const Block& rows, const PairFilter& other, const Block& columns,
                             RowPair*& end) const;
  // The 16-bit rows from `first`, in row-major order.
  PanelView get_row_major_view(size_t first) const;

  const PackedMatrix& packed_;
  size_t row_words_ = 0;
  Buffer<uint32_t> row_major_words_, byte_words_, offsets_;
  Buffer<float> norms_, steps_, errors_;
  BytePanels bytes_ = {};
};

}  // namespace fairspread
