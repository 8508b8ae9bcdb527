// Distances from many rows to a few picks.
#pragma once

#include "distance/prefilter.hpp"

namespace fairspread {

struct Neighbor {
  size_t index;
  double distance;
};

// Finds the exact nearest of the first `column_count` columns.
class NearestFinder {
 public:
  Neighbor operator()(const PackedMatrix& rows, size_t row, const PackedMatrix& columns,
                      size_t column_count);

 private:
  Buffer<float> values_;
  Buffer<Id> ambiguous_;
  Buffer<double> scratch_;
  Ids ids_;
  DistanceComputer computer_;
};

// The functions of index/nearest_centers.hpp, as prefiltered scans of all pairs.
void scan_nearest(const Prefilter& prefilter, const RowMatrix& rows, const RowMatrix& picks,
                  RowList pick_list, Executor& executor, int64_t* indices, double* distances);

// Whether the ratio of `distance` to `radius` is at least `alpha`, with 0/0 as 0.
inline bool reaches_ratio(double distance, double radius, double alpha) {
  return (distance > 0 ? distance / radius : 0) >= alpha;
}

struct UncoveredRows {
  Ids ids;
  std::vector<double> distances;
};

UncoveredRows scan_uncovered(const Prefilter& prefilter, const RowMatrix& rows,
                             const RowMatrix& picks, const double* radii, double alpha,
                             Executor& executor);

void scan_top2(const Prefilter& prefilter, const RowMatrix& rows, const RowMatrix& picks,
               bool summed, Executor& executor, int64_t* indices, double* nearest_distances,
               double* others);

void compute_distances(const RowMatrix& queries, const RowMatrix& rows, Executor& executor,
                       double* out);

}  // namespace fairspread
