// Exact radii in low dimension, by a kd-tree on the queries.
//
// The radius is 1-Lipschitz. So if a node's queries are within b of a center of radius r, all rows
// within r - 2b of the center are inside every query's ball, and none beyond r + 2b is in any. Each
// split thins the annulus between those bounds, until few rows are left to select from. All
// distances here are exact.
#include <array>
#include <deque>
#include <numeric>

#include "index/kd_split.hpp"
#include "radii/kth_query.hpp"
#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

constexpr size_t kLeafSize = 12;
constexpr size_t kMaxWidth = 6;
constexpr double kMargin = 1 + 1e-9;         // for rounding in the triangle inequality
constexpr double kUnderflowMargin = 1e-150;  // and for squares that underflow

class SoaBuffer {
 public:
  SoaPoints allocate_points(size_t width, bool weighted, size_t count) {
    const size_t span = count + kPanelRows;
    if (values_.size() < span * (width + 1)) values_ = Buffer<double>(span * (width + 1));
    SoaPoints points{{}, weighted ? &values_[width * span] : nullptr, width, count};
    for (size_t j = 0; j < width; ++j) points.axes[j] = &values_[j * span];
    return points;
  }

 private:
  Buffer<double> values_;
};

template <size_t kAxes>
class QueryTree : LengthConverter {
 public:
  using QueryPoints = std::span<KdPoint<kAxes>>;
  using Coordinates = std::array<double, kAxes>;

  // A point whose radius is known.
  struct KnownRadius {
    Coordinates coordinates;
    double radius;
  };

  QueryTree(const KthQuery& query, Executor& executor)
      : LengthConverter{query.rows.metric().is_squared()},
        term_(query.rows.metric().term),
        reduced_radii_(query.reduced_radii),
        executor_(executor) {}

  void solve_node(QueryPoints points, SoaPoints annulus, double target_weight,
                  std::optional<KnownRadius> known, size_t level, size_t depth) {
    if (points.size() > 1000 || annulus.count > 10'000) executor_.check_interrupt();
    const BoundingBox<kAxes> box(points);
    if (points.size() >= kLeafSize / 4) {
      Coordinates center;
      for (size_t j = 0; j < kAxes; ++j) center[j] = (box.low[j] + box.high[j]) / 2;
      double box_radius = 0;
      for (const auto& point : points)
        box_radius = std::max(box_radius, compute_reduced(point.coordinates, center));
      box_radius = to_length(box_radius);
      const double radius = to_length(select_radius(center, annulus, target_weight, known));
      known = {center, radius};

      if (levels_.size() <= level) levels_.emplace_back();
      SoaPoints filtered =
          levels_[level].allocate_points(annulus.width, annulus.weights != nullptr, annulus.count);
      const FilterResult part = kernels->filter_points(
          term_, center.data(), annulus, get_lower_reduced(radius, 2 * box_radius),
          get_upper_reduced(radius, 2 * box_radius), filtered, nullptr);
      filtered.count = part.kept;
      // Keeping a copy only when it is clearly smaller bounds the memory of all levels together.
      if (part.kept < annulus.count / 4 * 3 || points.size() <= kLeafSize) {
        annulus = filtered;
        target_weight -= part.below;
        ++level;
      }
    }
    if (points.size() > kLeafSize) {
      // Filtering an annulus costs about two selections, so it is done at every second split.
      const size_t half = box.split_points(points, depth).count;
      for (const QueryPoints side : {points.first(half), points.subspan(half)}) {
        const size_t quarter =
            side.size() > kLeafSize ? BoundingBox<kAxes>(side).split_points(side, depth).count : 0;
        if (quarter > 0)
          solve_node(side.first(quarter), annulus, target_weight, known, level, depth + 2);
        solve_node(side.subspan(quarter), annulus, target_weight, known, level, depth + 2);
      }
      return;
    }
    for (const auto& point : points)
      reduced_radii_[point.id] = select_radius(point.coordinates, annulus, target_weight, known);
  }

 private:
  double get_lower_reduced(double radius, double shift) const {
    return to_reduced(std::max(radius / kMargin - shift * kMargin - kUnderflowMargin, 0.0));
  }
  double get_upper_reduced(double radius, double shift) const {
    return to_reduced((radius + shift) * kMargin + kUnderflowMargin);
  }

  double compute_reduced(const Coordinates& a, const Coordinates& b) const {
    double reduced = 0;
    for (size_t j = 0; j < kAxes; ++j) reduced += to_reduced(std::abs(a[j] - b[j]));
    return reduced;
  }

  // The reduced distance from `query` at which the weight of `annulus` reaches `target_weight`.
  double select_radius(const Coordinates& query, const SoaPoints& annulus, double target_weight,
                       const std::optional<KnownRadius>& known) {
    const size_t span = annulus.count + kPanelRows;
    double* values = ensure_size(values_, span);
    const SoaPoints kept{
        {}, annulus.weights != nullptr ? ensure_size(weights_, span) : nullptr, 0, 0};
    const double shift =
        known ? to_length(compute_reduced(query, known->coordinates)) : kInfiniteDistance;
    const double radius = known ? known->radius : 0;
    const FilterResult part =
        kernels->filter_points(term_, query.data(), annulus, get_lower_reduced(radius, shift),
                               get_upper_reduced(radius, shift), kept, values);
    return kernels->select_double({values, kept.weights, part.kept}, target_weight - part.below,
                                  ensure_size(scratch_, 4 * (part.kept + kPanelRows)));
  }

  Term term_;
  double* reduced_radii_;
  Executor& executor_;
  std::deque<SoaBuffer> levels_;
  Buffer<double> values_, weights_, scratch_;
};

template <size_t kAxes>
void solve_queries(const KthQuery& query, Executor& executor) {
  const size_t width = query.rows.view().width;
  SoaBuffer storage;
  const SoaPoints rows =
      storage.allocate_points(width, !query.weights.empty(), query.row_ids.size());
  for (size_t i = 0; i < rows.count; ++i) {
    std::array<double, kAxes> coordinates{};
    query.rows.copy_coordinates(query.row_ids[i], coordinates.data());
    for (size_t j = 0; j < std::min(width, kAxes); ++j) rows.axes[j][i] = coordinates[j];
    if (rows.weights != nullptr) rows.weights[i] = query.weights[i];
  }
  std::vector<KdPoint<kAxes>> points(query.query_ids.size());
  for (size_t i = 0; i < points.size(); ++i) {
    points[i].id = query.query_ids[i];
    query.queries.copy_coordinates(points[i].id, points[i].coordinates.data());
  }

  // Each task starts from all rows, so there are only enough tasks to balance the threads.
  const size_t max_task_size = std::max<size_t>(points.size() / (8 * executor.thread_count()), 256);
  std::vector<std::span<KdPoint<kAxes>>> parts{points};
  for (size_t i = 0; i < parts.size(); ++i) {
    for (size_t depth = parts.size() / executor.thread_count(); parts[i].size() > max_task_size;
         ++depth) {
      executor.check_interrupt();
      const size_t half = BoundingBox<kAxes>(parts[i]).split_points(parts[i], depth).count;
      parts.push_back(parts[i].subspan(half));
      parts[i] = parts[i].first(half);
    }
  }
  std::ranges::sort(parts, std::greater(), [](const auto& part) { return part.size(); });
  std::atomic<size_t> next = 0;
  std::atomic<size_t> done = 0;
  executor.parallel_for(std::min(executor.thread_count(), parts.size()), [&](size_t /*thread*/) {
    QueryTree<kAxes> tree(query, executor);
    for (size_t task = next++; task < parts.size(); task = next++) {
      tree.solve_node(parts[task], rows, query.target_weight, std::nullopt, 0, 0);
      executor.report_progress(static_cast<double>(done += parts[task].size()) /
                               static_cast<double>(points.size()));
    }
  });
}

}  // namespace

bool should_use_query_tree(const KthQuery& query) {
  const size_t width = query.rows.view().width;
  if (!query.rows.metric().has_axes() || width > kMaxWidth || query.query_ids.empty()) return false;
  // Compare the annulus of a leaf with all rows, assuming uniform distributions.
  const auto n = static_cast<double>(query.row_ids.size());
  const auto d = static_cast<double>(width);
  const double total =
      query.weights.empty() ? n : std::reduce(query.weights.begin(), query.weights.end());
  const double radius = std::pow(query.target_weight / total, 1 / d);
  const double box_radius =
      std::pow(kLeafSize / 2.0 / static_cast<double>(query.query_ids.size()), 1 / d);
  const double annulus =
      std::pow(radius + 2 * box_radius, d) - std::pow(std::max(radius - 2 * box_radius, 0.0), d);
  // Cycles per pair, per pair and axis, and per query of `select_by_intervals`.
  constexpr double kPairCost = 0.4, kAxisCost = 0.15, kIntervalOverhead = 3000;
  return annulus * n * (kPairCost + kAxisCost * d) < kPairCost * n + kIntervalOverhead;
}

void select_by_query_tree(const KthQuery& query, Executor& executor) {
  dispatch_axis_count(query.rows.view().width,
                      [&]<size_t kAxes>() { solve_queries<kAxes>(query, executor); });
}

}  // namespace fairspread
