// Exact nearest-neighbor search in a kd-tree.
#pragma once

#include <functional>

#include "index/kd_tree.hpp"

namespace fairspread {

// The leaf size of a tree for `search_neighbors`.
constexpr size_t kSearchLeafSize = 24;

struct KdNeighbor {
  double reduced;
  Id list_index;
};

struct KdQueries {
  const RowMatrix& points;
  RowList rows;
  size_t neighbor_count;
  // If set, query i may stop early once its neighbors are within this reduced distance.
  std::function<double(size_t)> get_stop_reduced = nullptr;
  // Query i sees only the list indices below i.
  bool only_earlier = false;
};

// Calls visit(i, neighbors) for each query, in parallel. Neighbors are in ascending order of
// distance and then of list index. Missing ones are at an infinite reduced distance.
void search_neighbors(const KdTree& tree, const KdQueries& queries, Executor& executor,
                      const std::function<void(size_t, std::span<const KdNeighbor>)>& visit);

// Whether a search among `point_count` points is faster than a prefiltered scan of them.
bool should_search_kd_tree(const Metric& metric, size_t point_count, size_t neighbor_count);

}  // namespace fairspread
