// Each row's nearest rows, with its exact radius.
#pragma once

#include <span>

#include "distance/prefilter.hpp"

namespace fairspread {

// The output of `find_neighbor_graph`, which _backends/protocol.py documents.
struct NeighborGraph {
  size_t count;      // of neighbors per row; at least 1 and at most the number of rows
  double* radii;     // one per row
  int32_t* indices;  // `count` per row
  float* ratios;     // `count` per row
};

// `weights` and `target_weight` are as in `find_kth_distances`.
void find_neighbor_graph(const Prefilter& prefilter, const RowMatrix& rows,
                         std::span<const double> weights, double target_weight, Executor& executor,
                         const NeighborGraph& graph);

// The same with a kd-tree, which is faster in low dimension.
void find_graph_with_kd_tree(const Prefilter& prefilter, const RowMatrix& rows,
                             std::span<const double> weights, double target_weight,
                             Executor& executor, const NeighborGraph& graph);

// distance / radius, rounded up, with 0/0 as 0. It is at most 1 exactly if distance <= radius.
float compute_ratio_bound(double distance, double radius);

// Sorts the neighbors of `row` by ratio, then by index.
void sort_neighbors(const NeighborGraph& graph, size_t row);

}  // namespace fairspread
