#include "distance/distance_sums.hpp"

#include <array>

#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

constexpr size_t kMaxBlockRows = 256;

// A block of rows stays in the cache while the other rows stream past it.
size_t choose_block_rows(const RowMatrix& points) {
  constexpr size_t kCacheBytes = size_t{1} << 17;
  return std::clamp(kCacheBytes / points.bytes(0).size() / kPanelRows * kPanelRows, kPanelRows,
                    kMaxBlockRows);
}

void add_to_block(const RowMatrix& points, RowList block, RowList others, Executor& executor,
                  double* sums) {
  constexpr size_t kMinTransposedOthers = 4, kInterruptInterval = 1024;
  const Metric& metric = points.metric();
  const bool is_transposed = metric.has_axes() && metric.width <= kMaxAxes &&
                             others.count >= kMinTransposedOthers &&
                             metric.transform != Metric::Transform::kArc;
  std::array<double, kMaxAxes> coordinates{};
  std::array<double, kMaxBlockRows> block_sums{};
  std::copy_n(sums, block.count, block_sums.begin());
  Buffer<double> axes(is_transposed ? metric.width * kMaxBlockRows : 0, 0);
  SoaPoints transposed{{}, nullptr, metric.width, block.count};
  for (size_t i = 0; is_transposed && i < block.count; ++i) {
    points.copy_coordinates(get_row_id(block, i), coordinates.data());
    for (size_t j = 0; j < metric.width; ++j) {
      transposed.axes[j] = &axes[j * kMaxBlockRows];
      transposed.axes[j][i] = coordinates[j];
    }
  }
  DistanceComputer computer;
  for (size_t other = 0; other < others.count; ++other) {
    if (other % kInterruptInterval == kInterruptInterval - 1) executor.check_interrupt();
    if (is_transposed) {
      points.copy_coordinates(get_row_id(others, other), coordinates.data());
      // The divisor is 1 or 2, so its reciprocal is exact.
      kernels->add_point_distances(metric.term, metric.transform == Metric::Transform::kRoot,
                                   1 / metric.constant, coordinates.data(), transposed,
                                   block_sums.data());
      continue;
    }
    const auto distances =
        computer.set_query(points, get_row_id(others, other)).compute_distances(points, block);
    for (size_t i = 0; i < block.count; ++i) block_sums[i] += distances[i];
  }
  std::copy_n(block_sums.begin(), block.count, sums);
}

}  // namespace

void add_distances(const RowMatrix& points, RowList rows, RowList others, Executor& executor,
                   double* sums) {
  const size_t block_rows = choose_block_rows(points);
  const size_t rows_per_thread = rows.count / executor.thread_count() / kPanelRows * kPanelRows;
  const double cost = static_cast<double>(others.count) * points.metric().cost();
  executor.parallel_for_ranges(
      rows.count, cost, std::clamp(rows_per_thread, kPanelRows, block_rows),
      [&](size_t first, size_t last) {
        for (size_t begin = first; begin < last; begin += block_rows) {
          add_to_block(points, slice_rows(rows, begin, std::min(last, begin + block_rows)), others,
                       executor, sums + begin);
        }
      });
}

double sum_pair_distances(const RowMatrix& points, RowList rows, Executor& executor) {
  const size_t n = rows.count, block_rows = choose_block_rows(points);
  std::vector<double> row_sums(n);
  const double cost = static_cast<double>(n) / 2 * points.metric().cost();
  executor.parallel_for_ranges(n, cost, block_rows, [&](size_t first, size_t last) {
    DistanceComputer computer;
    for (size_t begin = first; begin < last; begin += block_rows) {
      const size_t end = std::min(last, begin + block_rows);
      for (size_t i = begin; i + 1 < end; ++i) {
        const auto distances = computer.set_query(points, get_row_id(rows, i))
                                   .compute_distances(points, slice_rows(rows, i + 1, end));
        row_sums[i] = std::accumulate(distances.begin(), distances.end(), 0.0);
      }
      add_to_block(points, slice_rows(rows, begin, end), slice_rows(rows, end, n), executor,
                   &row_sums[begin]);
    }
  });
  return std::accumulate(row_sums.begin(), row_sums.end(), 0.0);
}

}  // namespace fairspread
