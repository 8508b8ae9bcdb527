#include "distance/prefilter.hpp"

#include <bit>
#include <cstring>
#include <mutex>

#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

constexpr double kUnitRoundoff = 0x1p-24;  // of float32
constexpr size_t kCenterSampleSize = 31;
constexpr size_t kMinQuantizedWidth = 6;
constexpr double kCacheMissFactor = 3;

// Cycles per pair in a tile kernel.
struct KernelCost {
  double overhead, columns_per_cycle;
};
constexpr KernelCost kBitCost{0.3, 512}, kIntegerCost{0.3, 64}, kFloatCost{0.2, 20};
constexpr KernelCost kSparseBitCost{1, 16384};

void count_set_bits(const RowMatrix& points, RowList rows, double* out) {
  const std::vector<uint64_t> empty(points.view().width);
  kernels->compute_bit_distances(false, empty.data(), points.view(), rows, out);
}

// Whether lists of set bits are smaller than the rows, and the rows are wide enough to gain by
// them.
bool has_sparse_bits(const RowMatrix& sample) {
  constexpr size_t kMinWidth = 256, kMaxWidth = 65'536 - 64, kBitsPerIndex = 16;
  const size_t width = sample.metric().width;
  std::vector<double> counts(sample.size());
  count_set_bits(sample, list_all_rows(sample), counts.data());
  return width >= kMinWidth && width <= kMaxWidth &&
         kBitsPerIndex * std::reduce(counts.begin(), counts.end()) <=
             static_cast<double>(width * sample.size());
}

// The interquartile mean of each coordinate, which is robust to outliers.
std::vector<double> compute_interquartile_mean(const RowMatrix& sample) {
  const size_t width = sample.view().width;
  const size_t count = std::min<size_t>(sample.size(), kCenterSampleSize);
  std::vector<double> rows(count * width), mean(width);
  for (size_t i = 0; i < count; ++i)
    sample.copy_coordinates(i * sample.size() / count, &rows[i * width]);
  // Insertion sort by minima and maxima, which sorts all coordinates at once and never branches.
  for (size_t end = 1; end < count; ++end) {
    for (size_t i = end; i > 0; --i) {
      double* lower = &rows[(i - 1) * width];
      double* upper = lower + width;
      for (size_t j = 0; j < width; ++j) {
        const double a = lower[j], b = upper[j];
        lower[j] = a < b ? a : b;
        upper[j] = a > b ? a : b;
      }
    }
  }
  const size_t quarter = count / 4;
  for (size_t j = 0; j < width; ++j) {
    for (size_t i = quarter; i < count - quarter; ++i) mean[j] += rows[i * width + j];
    mean[j] /= static_cast<double>(count - 2 * quarter);
  }
  return mean;
}

// A distance that all but a few sampled rows are within: from `center` or, if that is empty, from
// the next sampled row.
double estimate_typical_distance(const RowMatrix& sample, const std::vector<double>& center) {
  const size_t count = sample.size();
  std::vector<double> values(count);
  if (center.empty()) {
    DistanceComputer computer;
    for (size_t i = 0; i < count; ++i)
      computer.set_query(sample, i).compute_reduced(sample, {nullptr, (i + 1) % count, 1},
                                                    &values[i]);
  } else {
    kernels->compute_distances(sample.metric().term, center.data(), sample.view(),
                               list_all_rows(sample), values.data());
  }
  constexpr size_t kMaxIgnoredRows = 12;
  const auto typical = values.end() - 1 - std::min(count / 2, kMaxIgnoredRows);
  std::ranges::nth_element(values, typical);
  return sample.metric().is_squared() ? std::sqrt(*typical) : *typical;
}

// Cycles per pair: the prefilter's, plus the refinement of the ambiguous pairs near typical radii.
double estimate_total_cost(const Prefilter& prefilter, const RowMatrix& sample,
                           Executor& executor) {
  constexpr size_t kQueryCount = 8;
  const PackedMatrix packed(prefilter, sample, list_all_rows(sample), executor);
  Buffer<float> values(packed.padded_size()), kept(packed.padded_size() + kPanelRows);
  Buffer<Id> ids(kept.size());
  Buffer<double> scratch(4 * kept.size());
  size_t ambiguous_count = 0;
  size_t pair_count = 0;
  for (size_t query = 0; query < kQueryCount; ++query) {
    const size_t row = query * packed.size() / kQueryCount;
    packed.compute_tile(row, 1, packed, 0, packed.size(), values.data());
    const ErrorBound error_bound = packed.get_error_bound(row, packed);
    const WeightedValues<float> row_values{values.data(), nullptr, packed.size()};
    for (size_t rank = 3; rank < packed.size(); rank *= 6, pair_count += packed.size()) {
      const float reduced =
          kernels->select_float(row_values, static_cast<double>(rank), scratch.data());
      const float low = error_bound.get_ambiguous_min(reduced);
      const float high = error_bound.get_ambiguous_max(reduced);
      ambiguous_count +=
          kernels->filter_range(row_values, nullptr, 0, low, high, kept.data(), ids.data()).kept -
          1;
    }
  }
  const double fraction =
      static_cast<double>(ambiguous_count) / static_cast<double>(pair_count + 1);
  // Ambiguous rows are scattered, so they miss the cache.
  return prefilter.cost(sample.metric()) + fraction * kCacheMissFactor * sample.metric().cost();
}

}  // namespace

Prefilter Prefilter::tune(const RowMatrix& sample, ValueRange value_range, Executor& executor) {
  const Metric& metric = sample.metric();
  Prefilter prefilter;
  if (metric.is_binary()) {
    const bool jaccard = metric.source == Metric::Source::kJaccard;
    prefilter.tile_kernel = jaccard ? TileKernel::kJaccard : TileKernel::kHamming;
    prefilter.is_sparse = has_sparse_bits(sample);
    // Fractions with denominators to 4096 differ by more than float32's spacing.
    prefilter.preserves_order = !jaccard || metric.width <= 4096;
    return prefilter;
  }
  if (metric.term == Term::kUnequal) {
    prefilter.preserves_order = true;
    return prefilter;
  }

  const double range = value_range.high - value_range.low;
  const double max_reduced =
      static_cast<double>(metric.width) * (metric.is_squared() ? range : 1) * range;
  const double min_magnitude = metric.normalizes_rows ? 0x1p-60
                               : metric.is_squared()  ? 1e-140
                                                      : 1e-280;
  const double magnitude =
      metric.normalizes_rows ? 1 : std::max({-value_range.low, value_range.high, min_magnitude});
  // float32 is exact on small integers.
  prefilter.preserves_order = value_range.integral && !metric.normalizes_rows &&
                              max_reduced <= 0x1p22 &&
                              (metric.has_axes() || value_range.high <= 0x1p22);
  if (metric.has_axes()) prefilter.center = compute_interquartile_mean(sample);
  for (double& coordinate : prefilter.center) {
    if (prefilter.preserves_order) coordinate = std::round(coordinate);
    if (sample.view().element_type == ElementType::kFloat32)
      coordinate = static_cast<float>(coordinate);
  }
  if (!prefilter.preserves_order) {
    constexpr int kLargestExponent = 20, kMinTypicalExponent = -16;  // of scaled values
    constexpr double kOutlierFactor = 1024;
    prefilter.scale = prefilter.full_range_scale =
        std::ldexp(1.0, kLargestExponent - std::ilogb(magnitude));
    if (double typical = estimate_typical_distance(sample, prefilter.center); typical > 0) {
      typical = std::max(typical, min_magnitude);
      prefilter.scale =
          std::max(prefilter.scale, std::ldexp(1.0, kMinTypicalExponent - std::ilogb(typical)));
      prefilter.outlier_distance = kOutlierFactor * typical;
    }
    prefilter = prefilter.with_scale(metric, prefilter.scale);
  }
  if (!metric.has_axes()) return prefilter;

  Prefilter floats = prefilter;
  floats.tile_kernel = metric.is_squared() ? TileKernel::kSquares : TileKernel::kAbsolutes;
  Prefilter integers = prefilter;
  integers.tile_kernel = TileKernel::kIntegerDot;
  const bool can_quantize = metric.is_squared() && metric.width >= kMinQuantizedWidth;
  if (prefilter.preserves_order) return can_quantize ? integers : floats;

  double best_cost = prefilter.cost(metric);
  for (const Prefilter* other : {&integers, &floats}) {
    if ((other == &integers && !can_quantize) || other->cost(metric) >= best_cost) continue;
    const double cost = estimate_total_cost(*other, sample, executor);
    if (cost < best_cost) std::tie(prefilter, best_cost) = std::pair(*other, cost);
  }
  return prefilter;
}

Prefilter Prefilter::with_float_precision() const {
  Prefilter prefilter = *this;
  if (tile_kernel == TileKernel::kIntegerDot && !preserves_order)
    prefilter.tile_kernel = TileKernel::kSquares;
  return prefilter;
}

Prefilter Prefilter::with_scale(const Metric& metric, double new_scale) const {
  Prefilter prefilter = *this;
  prefilter.scale = new_scale;
  prefilter.reduced_scale = metric.is_squared() ? new_scale * new_scale : new_scale;
  return prefilter;
}

double Prefilter::cost(const Metric& metric) const {
  if (!tile_kernel) return metric.cost();
  const KernelCost number_cost =
      *tile_kernel == TileKernel::kIntegerDot ? kIntegerCost : kFloatCost;
  const KernelCost bit_cost = is_sparse ? kSparseBitCost : kBitCost;
  const KernelCost kernel_cost = metric.is_binary() ? bit_cost : number_cost;
  return kernel_cost.overhead + static_cast<double>(metric.width) / kernel_cost.columns_per_cycle;
}

void Prefilter::to_distances(const Metric& metric, float* values, size_t count) const {
  if (metric.transform == Metric::Transform::kDivide) return;
  const bool arc = metric.transform == Metric::Transform::kArc;
  kernels->compute_roots(values, count, arc, arc ? static_cast<float>(1 / scale) : 1);
}

PackedMatrix::PackedMatrix(const Prefilter& prefilter, const RowMatrix& points, RowList rows,
                           Executor& executor)
    : prefilter_(prefilter), points_(points), rows_(rows) {
  if (!prefilter.tile_kernel) return;
  // The memory bound allows one packed copy, so a large new one replaces the one that is kept.
  if (2 * rows.count > points.size()) points.set_packed_blocks(nullptr);
  if (prefilter.is_sparse) {
    pack_sparse_bits(executor);
    return;
  }
  const bool numbers = points.metric().source == Metric::Source::kNumbers;
  const size_t width = points.view().width;
  depth_ = numbers ? width : 2 * width;
  if (*prefilter.tile_kernel == TileKernel::kIntegerDot) {
    depth_ = (width + 1) / 2;
    steps_.resize(padded_size());
  }
  words_.resize(padded_size() * depth_);
  norms_.resize(padded_size());
  std::mutex mutex;
  // Threads that first touch the same huge page wait for each other, so each takes its own.
  constexpr size_t kPageWords = UninitializedAllocator<uint32_t>::kHugePage / sizeof(uint32_t);
  const size_t alignment = words_.size() >= 4 * kPageWords * executor.thread_count()
                               ? pad_to_panels(1 + kPageWords / depth_)
                               : kPanelRows;
  executor.parallel_for_ranges(
      size(), 4 + 2.0 * static_cast<double>(width), alignment, [&](size_t begin, size_t end) {
        if (!numbers) return pack_bits(begin, end);
        Ids outliers;
        const float quantization_error = pack_numbers(begin, end, outliers);
        const float largest_norm = kernels->find_max(&norms_[begin], pad_to_panels(end - begin));
        const std::scoped_lock lock(mutex);
        quantization_error_ = std::max(quantization_error_, quantization_error);
        largest_norm_ = std::max(largest_norm_, largest_norm);
        outliers_.insert(outliers_.end(), outliers.begin(), outliers.end());
      });
  std::ranges::sort(outliers_);
}

float PackedMatrix::pack_numbers(size_t begin, size_t end, Ids& outliers) {
  const size_t width = points_.view().width;
  const bool integers = !steps_.empty();
  Buffer<float> staging(integers ? width * kPanelRows : 0);
  const double limit = prefilter_.outlier_distance * prefilter_.scale;
  const float max_norm =
      ErrorBound::to_float(points_.metric().is_squared() ? limit * limit : limit);
  float quantization_error = 0;
  for (size_t row = begin; row < end; row += kPanelRows) {
    uint32_t* words = &words_[row * depth_];
    float* panel = integers ? staging.data() : reinterpret_cast<float*>(words);
    kernels->pack_floats(points_.view(), slice_rows(rows_, row, end), prefilter_.center.data(),
                         prefilter_.scale, panel);
    const auto finish_panel = [&] {
      if (integers)
        return kernels->quantize_panel(panel, width, prefilter_.preserves_order, words,
                                       &norms_[row], &steps_[row]);
      kernels->compute_panel_norms(points_.metric().term, panel, width, &norms_[row]);
      return 0.0F;
    };
    const float panel_rounding = finish_panel();
    size_t inlier_count = 0;  // the norm of a row that overflowed may be NaN
    for (size_t lane = 0; lane < kPanelRows; ++lane) inlier_count += norms_[row + lane] <= max_norm;
    for (size_t lane = 0; inlier_count < kPanelRows && lane < kPanelRows; ++lane) {
      if (norms_[row + lane] <= max_norm) continue;
      if (row + lane < end) outliers.push_back(static_cast<Id>(row + lane));
      for (size_t j = 0; j < width; ++j) panel[j * kPanelRows + lane] = 0;
    }
    quantization_error =
        std::max(quantization_error, inlier_count == kPanelRows ? panel_rounding : finish_panel());
  }
  return quantization_error;
}

void PackedMatrix::pack_bits(size_t begin, size_t end) {
  const std::vector<uint64_t> empty(points_.view().width);
  for (size_t row = begin; row < pad_to_panels(end); ++row) {
    const Id source = id(std::min(row, end - 1));
    const char* bytes = points_.bytes(source).data();
    uint32_t* lane = &words_[row / kPanelRows * kPanelRows * depth_ + row % kPanelRows];
    for (size_t j = 0; j < depth_; ++j) std::memcpy(lane + j * kPanelRows, bytes + 4 * j, 4);
    double set_bits = 0;
    kernels->compute_bit_distances(false, empty.data(), points_.view(), {nullptr, source, 1},
                                   &set_bits);
    norms_[row] = static_cast<float>(set_bits);
  }
}

void PackedMatrix::pack_sparse_bits(Executor& executor) {
  depth_ = 2 * points_.view().width + 1;  // the last word has the empty bitmaps
  set_bits_.resize((size() + kGroupRows - 1) / kGroupRows);
  words_.resize(set_bits_.size() * kGroupRows * depth_);
  norms_.resize(padded_size(), 0);
  bit_lists_.resize(size());
  executor.parallel_for_ranges(set_bits_.size(), 4.0 * static_cast<double>(kGroupRows * depth_), 1,
                               [&](size_t begin, size_t end) {
                                 for (size_t i = begin; i < end; ++i) pack_sparse_group(i);
                               });
}

void PackedMatrix::pack_sparse_group(size_t group) {
  const size_t first = group * kGroupRows, count = std::min(kGroupRows, size() - first);
  const size_t width = points_.view().width;
  double bit_counts[kGroupRows];
  count_set_bits(points_, slice_rows(rows_, first, first + count), bit_counts);
  const auto total = static_cast<size_t>(std::reduce(bit_counts, bit_counts + count));
  uint16_t* end = ensure_size(set_bits_[group], total + count * kBitListPadding);
  uint32_t* bitmaps = &words_[first * depth_];
  std::fill_n(bitmaps, kGroupRows * depth_, 0);
  for (size_t i = 0; i < count; ++i) {
    const char* bytes = points_.bytes(id(first + i)).data();
    const uint16_t* begin = bit_lists_[first + i] = end;
    // Most words have at most two set bits, which are listed without a branch.
    for (size_t j = 0; j < width; ++j) {
      auto word = read_unaligned<uint64_t>(bytes + 8 * j);
      do {
        for (size_t step = 0; step < 2; ++step, word &= word - 1) {
          *end = static_cast<uint16_t>(64 * j + std::countr_zero(word | uint64_t{1} << 63));
          end += word != 0;
        }
      } while (word != 0);
    }
    for (const uint16_t* bit = begin; bit < end; ++bit)
      bitmaps[*bit * kBitmapWords + i % kBitmapWords] |= 1U << i / kBitmapWords;
    while ((end - begin) % kBitListPadding != 0) *end++ = static_cast<uint16_t>(64 * width);
    norms_[first + i] = static_cast<float>(bit_counts[i]);
  }
}

void PackedMatrix::prefetch_bitmaps(size_t begin, size_t row_count) const {
  constexpr size_t kMinRowCount = 32;
  if (!prefilter_.is_sparse || row_count < kMinRowCount) return;
  for (size_t i = 0; i < kGroupRows * depth_; i += kPanelRows)
    __builtin_prefetch(&words_[begin * depth_ + i], 0, 2);
}

ErrorBound PackedMatrix::get_error_bound(size_t row, const PackedMatrix& columns) const {
  return compute_error_bound(norms_.empty() ? 0 : norms_[row], columns);
}

ErrorBound PackedMatrix::get_max_error_bound(const PackedMatrix& columns) const {
  return compute_error_bound(largest_norm_, columns);
}

ErrorBound PackedMatrix::compute_error_bound(float norm, const PackedMatrix& columns) const {
  const Metric& metric = points_.metric();
  const auto width = static_cast<double>(metric.width);
  // Even exact values are rounded in conversions to and from distances, and tiny ones underflow.
  ErrorBound error_bound{metric.is_squared(), prefilter_.preserves_order, 8 * kUnitRoundoff,
                         1e-28 * width};
  if (!prefilter_.tile_kernel || !metric.has_axes() || prefilter_.preserves_order)
    return error_bound;

  // Rounding moves each row by a fraction of its norm. A column's norm is at most the row's plus
  // their distance, and at most the largest norm. `margin` covers the rounding of these terms.
  const double margin = 1.01 + 2 * width * kUnitRoundoff;
  const double column_error = margin * (columns.quantization_error_ + 4 * kUnitRoundoff);
  const double row_error = margin * (quantization_error_ + 4 * kUnitRoundoff);
  const auto to_length = [&](float reduced) {
    return margin * (error_bound.is_squared ? std::sqrt(reduced) : reduced);
  };
  error_bound.error_offset = (row_error + column_error) * to_length(norm);
  error_bound.error_slope = margin * column_error;
  error_bound.max_error =
      row_error * to_length(norm) + column_error * to_length(columns.largest_norm_);
  if (*prefilter_.tile_kernel == TileKernel::kIntegerDot) {
    // norm + norm - 2 * dot cancels, so its error is proportional to the norms.
    const double cancellation = margin * (10 + 2 * width / (2 * kDotWords)) * kUnitRoundoff;
    error_bound.absolute_error += 3 * cancellation * norm;
    error_bound.relative_error += 2 * cancellation;
    const double min_step_error = 0x1p-39 * std::sqrt(width);
    error_bound.error_offset += min_step_error;
    error_bound.max_error += min_step_error;
  } else {
    error_bound.relative_error +=
        margin * (width + 2) * kUnitRoundoff / (error_bound.is_squared ? 2 : 1);
  }
  return error_bound;
}

void PackedMatrix::compute_tile(size_t first, size_t count, const PackedMatrix& columns,
                                size_t begin, size_t end, float* out) const {
  const size_t stride = pad_to_panels(end - begin);
  if (!prefilter_.tile_kernel) {
    for (size_t i = 0; i < count; ++i) {
      write_exact(first + i, columns, begin, end, out + i * stride, 1);
      std::fill(out + i * stride + (end - begin), out + (i + 1) * stride, 0);
    }
    return;
  }
  const auto compute = prefilter_.is_sparse ? kernels->compute_sparse_tile : kernels->compute_tile;
  compute(*prefilter_.tile_kernel, view(), first, count, columns.view(), begin / kPanelRows,
          stride / kPanelRows, out);
  if (outliers_.empty() && columns.outliers_.empty()) return;
  for (const Id row : get_outliers(first, first + count))
    write_exact(row, columns, begin, end, out + (row - first) * stride, 1);
  for (const Id column : columns.get_outliers(begin, end))
    columns.write_exact(column, *this, first, first + count, out + (column - begin), stride);
}

void PackedMatrix::write_exact(size_t row, const PackedMatrix& columns, size_t begin, size_t end,
                               float* out, size_t stride) const {
  constexpr size_t kBatchSize = 768;
  double values[kBatchSize];
  DistanceComputer computer;
  computer.set_query(points_, id(row));
  const double scale = prefilter_.reduced_scale;
  for (; begin < end; begin += kBatchSize, out += kBatchSize * stride) {
    const size_t count = std::min(kBatchSize, end - begin);
    computer.compute_reduced(columns.points_, slice_rows(columns.rows_, begin, begin + count),
                             values);
    for (size_t i = 0; i < count; ++i)
      out[i * stride] = std::min(static_cast<float>(values[i] * scale), float{kSaturation});
  }
}

}  // namespace fairspread
