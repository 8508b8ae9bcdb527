// Rows sorted into the Voronoi cells of pivots, so that a query can skip distant cells by the
// triangle inequality.
#pragma once

#include "distance/prefilter.hpp"

namespace fairspread {

class PivotPartition {
 public:
  // `first_index` is each row's nearest pivot, at the approximate reduced distance `values`.
  // `error_bound` holds for any pair.
  PivotPartition(const PackedMatrix& rows, Ids pivot_ids, ErrorBound error_bound,
                 const float* values, const int32_t* first_index, Executor& executor)
      : pivot_ids_(std::move(pivot_ids)),
        pivots_(rows.prefilter(), rows.points(), list_rows(pivot_ids_), executor),
        error_bound_(error_bound),
        ends_(pivots_.size() + 1),
        radii_(pivots_.size()),
        order_(rows.size()) {
    std::vector<float> max_values(pivots_.size());
    for (size_t row = 0; row < rows.size(); ++row) {
      ++ends_[first_index[row] + 1];
      max_values[first_index[row]] = std::max(max_values[first_index[row]], values[row]);
    }
    std::ranges::transform(max_values, radii_.begin(),
                           [&](float reduced) { return get_max_length(reduced); });
    std::partial_sum(ends_.begin(), ends_.end(), ends_.begin());
    for (Id row = 0; row < rows.size(); ++row) order_[ends_[first_index[row]]++] = row;
  }

  // The rows, cell by cell.
  const Ids& order() const { return order_; }

  // The fraction of rows that a query at a pivot cannot skip, if cells were half as wide.
  double estimate_visited_fraction() {
    set_queries(pivots_);
    double visited_count = 0;
    for (size_t cell = 0, begin = 0; cell < radii_.size(); begin = ends_[cell++]) {
      for (size_t point = 0; point < radii_.size(); ++point) {
        if (min_lengths_[point * radii_.size() + cell] < radii_[cell] / 2)
          visited_count += ends_[cell] - begin;
      }
    }
    return visited_count / static_cast<double>(order_.size() * radii_.size());
  }

  // Sets the points among which `find_nearby_queries` selects.
  void set_queries(const PackedMatrix& points) {
    Buffer<float> row_values(pivots_.padded_size());
    min_lengths_.clear();
    for (size_t point = 0; point < points.size(); ++point) {
      points.compute_tile(point, 1, pivots_, 0, pivots_.size(), row_values.data());
      for (size_t cell = 0; cell < radii_.size(); ++cell) {
        min_lengths_.push_back(to_length(std::max(error_bound_.get_lower(row_values[cell]), 0.0)) -
                               radii_[cell]);
      }
    }
  }

  // The queries that may be within the approximate value `reduced` of a row in [begin, end) of
  // `order()`.
  void find_nearby_queries(size_t begin, size_t end, float reduced, Ids& points) const {
    const size_t first = std::upper_bound(ends_.begin(), ends_.end() - 1, begin) - ends_.begin();
    const size_t last = std::lower_bound(ends_.begin(), ends_.end() - 1, end) - ends_.begin();
    const double limit = get_max_length(std::max(reduced, 0.0F));
    points.clear();
    for (Id point = 0; point * radii_.size() < min_lengths_.size(); ++point) {
      const double* row_values = &min_lengths_[point * radii_.size()];
      if (*std::min_element(row_values + first, row_values + last + 1) <= limit)
        points.push_back(point);
    }
  }

 private:
  double to_length(double reduced) const {
    return LengthConverter{error_bound_.is_squared}.to_length(reduced);
  }
  double get_max_length(float reduced) const { return to_length(error_bound_.get_upper(reduced)); }

  Ids pivot_ids_;
  PackedMatrix pivots_;
  ErrorBound error_bound_;
  Ids ends_;
  std::vector<double> radii_;
  std::vector<double> min_lengths_;  // per query and cell, a lower bound on the length to its rows
  Ids order_;
};

}  // namespace fairspread
