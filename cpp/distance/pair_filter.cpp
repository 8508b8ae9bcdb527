#include "distance/pair_filter.hpp"

#include <bit>

#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

// Below these, the 8-bit copy saves less time than it costs.
constexpr size_t kMinByteWidth = 48, kMinPartnerCount = 1024;
// Beyond this, most entries round to 0.
constexpr size_t kMaxByteWidth = 8192;
// The cost of one listed pair, in pairs of a tile.
constexpr size_t kListedPairCost = 5;

// One bit for each pair of a panel of rows and a block of columns.
struct PairMasks {
  std::array<uint16_t, kPanelRows * kGroupPanels> panels = {};

  // Appends the marked pairs of `row_count` rows, numbered from `first_row`.
  RowPair* list_pairs(size_t first_row, size_t row_count, size_t column_count, RowPair* end) const {
    static_assert(std::endian::native == std::endian::little);
    constexpr size_t kWordPanels = 64 / kPanelRows, kRowWords = kGroupPanels / kWordPanels;
    const auto get_word = [&](size_t index) {
      return read_unaligned<uint64_t>(reinterpret_cast<const char*>(&panels[index * kWordPanels]));
    };
    uint64_t nonzero_words = 0;
    for (size_t i = 0; i < row_count * kRowWords; ++i)
      nonzero_words |= uint64_t{get_word(i) != 0} << i;
    for (; nonzero_words != 0; nonzero_words &= nonzero_words - 1) {
      const size_t index = std::countr_zero(nonzero_words);
      for (uint64_t bits = get_word(index); bits != 0; bits &= bits - 1) {
        const size_t column = index % kRowWords * 64 + std::countr_zero(bits);
        *end = {static_cast<uint16_t>(first_row + index / kRowWords), static_cast<uint16_t>(column),
                0};
        end += column < column_count;
      }
    }
    return end;
  }
};

}  // namespace

bool PairFilter::should_quantize(const PackedMatrix& packed, size_t partner_count) {
  const size_t width = packed.points().view().width;
  return packed.prefilter().tile_kernel == TileKernel::kIntegerDot &&
         kernels->quantize_bytes != nullptr && width >= kMinByteWidth && width <= kMaxByteWidth &&
         partner_count >= kMinPartnerCount;
}

PairFilter::PairFilter(const PackedMatrix& packed, size_t partner_count, Executor& executor)
    : packed_(packed) {
  if (!should_quantize(packed, partner_count)) return;
  const PanelView view = packed.view();
  const size_t size = packed.padded_size(), depth = (view.depth + 1) / 2;
  row_words_ = PackedMatrix::pad_to_panels(view.depth);
  bytes_ = {ensure_size(byte_words_, size * depth),
            depth,
            ensure_size(offsets_, size),
            ensure_size(norms_, size),
            ensure_size(steps_, size),
            ensure_size(errors_, size)};
  row_major_words_.resize(size * row_words_);
  executor.parallel_for_ranges(size, 6.0 * static_cast<double>(view.depth), kPanelRows,
                               [&](size_t begin, size_t end) {
                                 for (size_t first = begin; first < end; first += kPanelRows) {
                                   kernels->quantize_bytes(view, first / kPanelRows, bytes_);
                                   for (size_t lane = 0; lane < kPanelRows; ++lane) {
                                     const uint32_t* from = view.words + first * view.depth + lane;
                                     uint32_t* to = &row_major_words_[(first + lane) * row_words_];
                                     for (size_t j = 0; j < view.depth; ++j)
                                       to[j] = from[j * kPanelRows];
                                     std::fill(to + view.depth, to + row_words_, 0);
                                   }
                                 }
                               });
  for (const Id row : packed.get_outliers(0, packed.size()))
    errors_[row] = std::numeric_limits<float>::infinity();
}

PanelView PairFilter::get_row_major_view(size_t first) const {
  const PanelView view = packed_.view();
  return {&row_major_words_[first * row_words_], row_words_, view.norms + first,
          view.steps + first};
}

size_t PairFilter::find_pairs_by_bytes(const Block& rows, const PairFilter& other,
                                       const Block& columns, RowPair*& end) const {
  auto row_lengths = rows.limits, column_lengths = columns.limits;
  kernels->compute_roots(row_lengths.data(), kBlockRows, false, 1);
  kernels->compute_roots(column_lengths.data(), kBlockRows, false, 1);
  RowPair* const begin = end;
  PairMasks masks;
  size_t done = 0;
  while (done < rows.count) {
    const size_t count = std::min(kPanelRows, rows.count - done);
    kernels->mark_close_bytes(bytes_, (rows.first + done) / kPanelRows, other.bytes_,
                              columns.first / kPanelRows,
                              PackedMatrix::pad_to_panels(columns.count) / kPanelRows,
                              &row_lengths[done], column_lengths.data(), masks.panels.data());
    RowPair* const new_end = masks.list_pairs(done, count, columns.count, end);
    // The 8-bit products cost half as much as the tile.
    if (2 * kListedPairCost * (new_end - begin) > (done + count) * columns.count) break;
    end = new_end;
    done += count;
  }
  kernels->compute_pair_values(get_row_major_view(rows.first),
                               other.get_row_major_view(columns.first), begin, end - begin);
  if (!packed_.get_outliers(rows.first, rows.first + done).empty() ||
      !other.packed_.get_outliers(columns.first, columns.first + columns.count).empty()) {
    for (RowPair& pair : std::span(begin, end)) {
      const size_t row = rows.first + pair.row, column = columns.first + pair.column;
      if (std::isinf(errors_[row] + other.errors_[column]))
        packed_.write_exact(row, other.packed_, column, column + 1, &pair.value, 1);
    }
  }
  return done;
}

std::span<const RowPair> PairFilter::find_pairs(const Block& rows, const PairFilter& other,
                                                const Block& columns,
                                                Buffer<RowPair>& storage) const {
  RowPair* const begin = ensure_size(storage, rows.count * columns.count + 1);
  RowPair* end = begin;
  const bool uses_bytes = has_bytes() && other.has_bytes();
  const size_t stride = PackedMatrix::pad_to_panels(columns.count);
  alignas(64) std::array<float, kPanelRows * kBlockRows> tile;
  other.packed_.prefetch_bitmaps(columns.first, rows.count);
  PairMasks masks;
  for (size_t done = uses_bytes ? find_pairs_by_bytes(rows, other, columns, end) : 0;
       done < rows.count; done += kPanelRows) {
    const size_t count = std::min(kPanelRows, rows.count - done);
    packed_.compute_tile(rows.first + done, count, other.packed_, columns.first,
                         columns.first + columns.count, tile.data());
    kernels->mark_close_values(tile.data(), count, stride / kPanelRows, &rows.limits[done],
                               columns.limits.data(), masks.panels.data());
    RowPair* const new_end = masks.list_pairs(done, count, columns.count, end);
    for (; end < new_end; ++end) end->value = tile[(end->row - done) * stride + end->column];
  }
  return {begin, end};
}

}  // namespace fairspread
