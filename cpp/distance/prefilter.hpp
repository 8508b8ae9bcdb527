// The prefilter: low-precision reduced distances with a proved error bound, and the tiled loop over
// them.
#pragma once

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "distance/row_matrix.hpp"

namespace fairspread {

// The range of all values in a data set.
struct ValueRange {
  double low, high;
  bool integral;
};

// Approximate values saturate here, so that neither they nor their sums overflow float32.
constexpr double kSaturation = 0x1p100;

// The parameters depend on the whole data set and not on the rows of one call, so that a pair has
// the same approximate value in every call.
struct Prefilter {
  std::optional<TileKernel> tile_kernel;  // none: exact values, rounded to float32
  bool is_sparse = false;                 // bits are packed as lists and bitmaps
  std::vector<double> center;
  double scale = 1;          // of coordinates; a power of two
  double reduced_scale = 1;  // of reduced distances
  // Approximate values are ordered and tied exactly as the exact ones.
  bool preserves_order = false;
  // Rows farther than this from `center` are outliers. They are not packed, but measured exactly.
  double outlier_distance = kInfiniteDistance;
  // The scale at which no value saturates. `scale` is larger if typical rows would underflow.
  double full_range_scale = 1;

  // The prefilter that is fastest on `sample`, including the refinement of ambiguous pairs.
  static Prefilter tune(const RowMatrix& sample, ValueRange value_range, Executor& executor);

  bool operator==(const Prefilter&) const = default;

  // The same, with float32 instead of inexact 16-bit quantization.
  Prefilter with_float_precision() const;
  Prefilter with_scale(const Metric& metric, double new_scale) const;
  // The estimated cycles per pair.
  double cost(const Metric& metric) const;
  // Converts approximate reduced distances to distances in an arbitrary unit.
  void to_distances(const Metric& metric, float* values, size_t count) const;
};

// Bounds the exact reduced distance (times reduced_scale) given the approximate one, and vice
// versa. See "Prefilter" in docs/kernels.md for the proof.
struct ErrorBound {
  bool is_squared, preserves_order;
  double relative_error;  // of the distance
  double absolute_error;  // of the reduced distance
  // Packing changes a distance by at most min(error_offset + error_slope * distance, max_error).
  double error_offset = 0, error_slope = 0, max_error = 0;

  double get_packing_error(double distance) const {
    const double bound =
        error_offset + error_slope * distance;  // NaN for no slope and an infinite distance
    return bound < max_error ? bound : max_error;
  }
  double get_upper(double reduced) const {
    if (reduced >= kSaturation / 2) return kInfiniteDistance;
    const double distance = is_squared ? std::sqrt(reduced + absolute_error) : reduced;
    const double upper = (distance + get_packing_error(distance)) * (1 + relative_error);
    return (is_squared ? upper * upper : upper) + absolute_error;
  }
  double get_lower(double reduced) const {
    reduced = std::min(reduced, kSaturation / 2);
    const double distance =
        is_squared ? std::sqrt(std::max(reduced - absolute_error, 0.0)) : reduced - absolute_error;
    const double lower =
        distance * (1 - relative_error) - get_packing_error(std::max(distance, 0.0));
    if (!is_squared) return lower;
    return lower > 0 ? lower * lower - absolute_error : -absolute_error;
  }
  // The range of approximate values whose exact order relative to `reduced` is ambiguous.
  float get_ambiguous_max(float reduced) const {
    return preserves_order ? reduced : to_float(get_upper(get_upper(reduced)));
  }
  float get_ambiguous_min(float reduced) const {
    return preserves_order ? reduced : to_float(get_lower(get_lower(reduced)));
  }

  // `relative_error` includes this rounding.
  static float to_float(double reduced) { return static_cast<float>(std::min(reduced, 3e38)); }
};

// Rows packed into panels for a prefilter.
class PackedMatrix {
 public:
  static constexpr size_t kTileRows = 8;  // passed to a consumer at a time

  // `prefilter`, `points` and the ids of `rows` must outlive this object.
  PackedMatrix(const Prefilter& prefilter, const RowMatrix& points, RowList rows,
               Executor& executor);

  const Prefilter& prefilter() const { return prefilter_; }
  const RowMatrix& points() const { return points_; }
  RowList rows() const { return rows_; }
  size_t size() const { return rows_.count; }
  size_t padded_size() const { return pad_to_panels(rows_.count); }
  Id id(size_t row) const { return get_row_id(rows_, row); }
  double cost() const { return prefilter_.cost(points_.metric()); }

  static size_t pad_to_panels(size_t count) {
    return (count + kPanelRows - 1) / kPanelRows * kPanelRows;
  }

  // The error bound between `row` and any of `columns`.
  ErrorBound get_error_bound(size_t row, const PackedMatrix& columns) const;
  // The same for any row.
  ErrorBound get_max_error_bound(const PackedMatrix& columns) const;

  // Approximate values of rows [first, first + count) against columns [begin, end), where `begin`
  // starts a panel. Each row of `out` is padded to whole panels with unspecified values.
  void compute_tile(size_t first, size_t count, const PackedMatrix& columns, size_t begin,
                    size_t end, float* out) const;

  // Calls consume(first row, row count, first column, values, column count) for rows [first, last)
  // against all columns, in cache-sized blocks of columns. Each row receives its blocks in order.
  template <class Consume>
  void scan_tiles(size_t first, size_t last, const PackedMatrix& columns, Executor& executor,
                  Consume consume) const {
    constexpr size_t kStripColumns = 48, kMaxStrips = 16, kFirstBlockSize = 192;
    const size_t strip_count =
        std::clamp<size_t>(kCacheBlockWords / (depth_ + 1) / kStripColumns, 1, kMaxStrips);
    const size_t max_block_size = prefilter_.is_sparse ? kGroupRows : strip_count * kStripColumns;
    Buffer<float> values(kTileRows * max_block_size);
    // A short first block lets the consumer set its thresholds early.
    size_t block_size =
        prefilter_.is_sparse ? kGroupRows : std::min(max_block_size, kFirstBlockSize);
    for (size_t begin = 0; begin < columns.size();
         begin += block_size, block_size = max_block_size) {
      executor.check_interrupt();
      const size_t count = std::min(block_size, columns.size() - begin);
      columns.prefetch_bitmaps(begin, last - first);
      for (size_t row = first; row < last; row += kTileRows) {
        const size_t row_count = std::min(kTileRows, last - row);
        compute_tile(row, row_count, columns, begin, begin + count, values.data());
        consume(row, row_count, begin, values.data(), count);
      }
    }
  }

  // The same, one row at a time: consume(row, first column, values, column count).
  template <class Consume>
  void scan_rows(size_t first, size_t last, const PackedMatrix& columns, Executor& executor,
                 Consume consume) const {
    scan_tiles(first, last, columns, executor,
               [&](size_t row, size_t row_count, size_t column, float* values, size_t count) {
                 for (size_t tile_row = 0; tile_row < row_count; ++tile_row)
                   consume(row + tile_row, column, values + tile_row * pad_to_panels(count), count);
               });
  }

  // For sparse bits, prefetches the group of columns from `begin`, if `row_count` rows will read
  // enough of it. They read it in no order that the processor could predict.
  void prefetch_bitmaps(size_t begin, size_t row_count) const;

  PanelView view() const {
    return {words_.data(), depth_, norms_.data(), steps_.data(), bit_lists_.data()};
  }
  // Writes the exact values from `row` to columns [begin, end), `stride` apart.
  void write_exact(size_t row, const PackedMatrix& columns, size_t begin, size_t end, float* out,
                   size_t stride) const;
  std::span<const Id> get_outliers(size_t begin, size_t end) const {
    return {std::ranges::lower_bound(outliers_, begin), std::ranges::lower_bound(outliers_, end)};
  }

 private:
  static constexpr size_t kCacheBlockWords = 40'000;

  float pack_numbers(size_t begin, size_t end, Ids& outliers);
  void pack_sparse_bits(Executor& executor);
  void pack_sparse_group(size_t group);
  void pack_bits(size_t begin, size_t end);
  ErrorBound compute_error_bound(float norm, const PackedMatrix& columns) const;

  const Prefilter& prefilter_;
  const RowMatrix& points_;
  RowList rows_;
  size_t depth_ = 0;
  Buffer<uint32_t> words_;
  Buffer<float> norms_, steps_;
  std::vector<Buffer<uint16_t>> set_bits_;  // of each group
  std::vector<const uint16_t*> bit_lists_;  // into `set_bits_`, for each row
  Ids outliers_;                            // ascending; packed as zeros
  float quantization_error_ = 0;            // the largest relative error of a quantized row
  float largest_norm_ = 0;
};

// The packed copy that a row matrix keeps: consecutive blocks of rows, each with its own bound.
struct PackedBlocks {
  Prefilter prefilter;
  std::vector<std::optional<PackedMatrix>> blocks;
};

// The number of rows per task: enough to reuse the columns, and few enough to occupy every thread.
inline size_t choose_scan_batch_size(size_t rows, const Executor& executor) {
  constexpr size_t kMaxBatchSize = 96, kAlignment = 4;
  const size_t tasks =
      executor.thread_count() * (rows / (executor.thread_count() * kMaxBatchSize) + 1);
  return (std::max<size_t>(rows, 1) + tasks * kAlignment - 1) / (tasks * kAlignment) * kAlignment;
}

}  // namespace fairspread
