// Bounds on the distances from picks to all rows, by the prefilter.
#pragma once

#include "solvers/solvers.hpp"

namespace fairspread {

class DistanceBounds {
 public:
  // Whether bounds for `k` picks are cheaper than exact distances, including the packing.
  static bool is_worthwhile(const SolverContext& context, size_t k) {
    constexpr double kMinExactCycles = 32;
    constexpr size_t kMinPicks = 32;
    return context.prefilter.tile_kernel && context.points.metric().cost() >= kMinExactCycles &&
           k >= kMinPicks;
  }

  explicit DistanceBounds(const SolverContext& context)
      : context_(context),
        rows_(context.prefilter, context.points, list_all_rows(context.points), context.executor) {}

  // Calls visit(index into `picks`, first row, bounds) on blocks of rows, in parallel. Each block
  // receives the picks in order.
  template <bool kUpper, class Visit>
  void scan_bounds(RowList picks, Visit visit) const {
    constexpr size_t kBlockRows = 192, kTileRows = PackedMatrix::kTileRows;
    constexpr double kBoundCycles = 15;
    const PackedMatrix packed(context_.prefilter, context_.points, picks, context_.executor);
    const double cost = static_cast<double>(picks.count) * (rows_.cost() + kBoundCycles);
    context_.executor.parallel_for_ranges(
        rows_.size(), cost, kBlockRows, [&](size_t first, size_t last) {
          const Metric metric = context_.points.metric();
          const double unit = 1 / context_.prefilter.reduced_scale;
          Buffer<float> values(kTileRows * kBlockRows);
          Buffer<double> bounds(kBlockRows);
          for (size_t begin = first; begin < last; begin += kBlockRows) {
            const size_t count = std::min(kBlockRows, last - begin);
            for (size_t pick = 0; pick < picks.count; ++pick) {
              if (pick % kTileRows == 0) {
                packed.compute_tile(pick, std::min(kTileRows, picks.count - pick), rows_, begin,
                                    begin + count, values.data());
              }
              const float* row = &values[pick % kTileRows * PackedMatrix::pad_to_panels(count)];
              const ErrorBound bound = packed.get_error_bound(pick, rows_);
              for (size_t i = 0; i < count; ++i) {
                const double value = std::max(row[i], 0.0F);
                const double reduced = kUpper ? bound.get_upper(value) : bound.get_lower(value);
                bounds[i] = metric.to_distance(std::max(reduced, 0.0) * unit);
              }
              visit(pick, begin, std::span<const double>(bounds.data(), count));
            }
          }
        });
  }

 private:
  const SolverContext& context_;
  PackedMatrix rows_;
};

}  // namespace fairspread
