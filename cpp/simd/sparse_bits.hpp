// Distances between sparse bit rows: each set bit of a row adds one bitmap of the columns to
// bit-sliced counters.
#pragma once

#include "simd/tiles.hpp"

namespace fairspread {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

constexpr size_t kSliceLanes = kWidth < kBitmapWords ? kWidth : kBitmapWords;
using Slice = Vec<uint32_t, kSliceLanes>;

// A carry-save adder: adds `a` and `b` to `sum`, and returns the carry.
FAIRSPREAD_INLINE Slice add_slices(Slice& sum, Slice a, Slice b) {
  const Slice odd = a ^ b;
  const Slice carry = (a & b) | (odd & sum);
  sum ^= odd;
  return carry;
}

// Writes, for each column of a group, how many of `bits` it has. `bit_count` is below 256.
FAIRSPREAD_INLINE void count_common_bits(const uint32_t* bitmaps, const uint16_t* bits,
                                         size_t bit_count, uint32_t* counts) {
  static_assert(kBitListPadding == 8);
  for (size_t lane = 0; lane < kBitmapWords; lane += kSliceLanes) {
    Slice planes[8] = {};  // bit p of every counter
    const auto add_four = [&](size_t i) __attribute__((always_inline)) {
      const auto get_bitmap = [&](size_t j) __attribute__((always_inline)) {
        return load<uint32_t, kSliceLanes>(bitmaps + bits[i + j] * kBitmapWords + lane);
      };
      const Slice first = add_slices(planes[0], get_bitmap(0), get_bitmap(1));
      return add_slices(planes[1], first, add_slices(planes[0], get_bitmap(2), get_bitmap(3)));
    };
    for (size_t i = 0; i < bit_count; i += kBitListPadding) {
      const Slice first = add_four(i);
      Slice carry = add_slices(planes[2], first, add_four(i + 4));
      FAIRSPREAD_UNROLL for (size_t p = 3; p < 8; ++p) carry =
          add_slices(planes[p], carry, Slice{});
    }
    // Transposing each 8 x 8 bit matrix leaves one counter in each byte.
    FAIRSPREAD_UNROLL for (size_t stage = 0; stage < 3; ++stage) {
      constexpr uint32_t kMasks[] = {0x55555555, 0x33333333, 0x0F0F0F0F};
      const size_t span = size_t{1} << stage;
      FAIRSPREAD_UNROLL for (size_t p = 0; p < 8; ++p) {
        if ((p & span) != 0) continue;
        const Slice swapped = (planes[p] >> span ^ planes[p + span]) & kMasks[stage];
        planes[p + span] ^= swapped;
        planes[p] ^= swapped << span;
      }
    }
    FAIRSPREAD_UNROLL for (size_t bit = 0; bit < 32; ++bit) {
      store(counts + bit * kBitmapWords + lane, planes[bit % 8] >> (bit / 8 * 8) & 0xFF);
    }
  }
}

template <TileKernel kTileKernel>
void compute_typed_sparse_tile(const PanelView rows, size_t first_row, size_t row_count,
                               const PanelView columns, size_t begin, size_t end, float* out) {
  constexpr size_t kMaxBits = 256 - kBitListPadding;
  for (size_t group = begin / kGroupRows * kGroupRows; group < end; group += kGroupRows) {
    const uint32_t* bitmaps = columns.words + group * columns.depth;
    const size_t first = maximum(begin, group), last = minimum(end, group + kGroupRows);
    for (size_t row = first_row; row < first_row + row_count; ++row) {
      const float norm = rows.norms[row];
      const auto bit_count = static_cast<size_t>(static_cast<int32_t>(norm));
      alignas(64) uint32_t counts[kGroupRows], more_counts[kGroupRows];
      count_common_bits(bitmaps, rows.bit_lists[row], minimum(bit_count, kMaxBits), counts);
      for (size_t done = kMaxBits; done < bit_count; done += kMaxBits) {
        count_common_bits(bitmaps, rows.bit_lists[row] + done, minimum(bit_count - done, kMaxBits),
                          more_counts);
        for (size_t i = 0; i < kGroupRows; ++i) counts[i] += more_counts[i];
      }
      float* out_row = out + (row - first_row) * (end - begin);
      _Pragma("GCC unroll 4") for (size_t i = first; i < last; i += kWidth) {
        store(out_row + (i - begin),
              finish_sum<kTileKernel>(to_floats(load<int32_t>(counts + (i - group))),
                                      load<float>(columns.norms + i) + norm, Floats{}));
      }
    }
  }
}

void compute_sparse_tile(TileKernel tile_kernel, const PanelView& rows, size_t first_row,
                         size_t row_count, const PanelView& columns, size_t first_panel,
                         size_t panel_count, float* out) {
  (tile_kernel == TileKernel::kJaccard
       ? compute_typed_sparse_tile<TileKernel::kJaccard>
       : compute_typed_sparse_tile<TileKernel::kHamming>)(rows, first_row, row_count, columns,
                                                          first_panel * kPanelRows,
                                                          (first_panel + panel_count) * kPanelRows,
                                                          out);
}

}  // namespace
}  // namespace fairspread
