// Low-dimensional points, sorted into the leaves of a kd-tree.
#pragma once

#include <cmath>

#include "distance/row_matrix.hpp"

namespace fairspread {

// A list index is an index into the constructor's `rows`. A tree index numbers the points leaf by
// leaf.
class KdTree {
 public:
  static constexpr Id kRoot = 1;

  struct Node {
    double threshold;  // points below it on `axis` are in the first child
    Id begin, end;     // tree indices
    Id parent;
    Id first_child;  // even, and followed by its sibling; 0 in a leaf
    Id min_list_index;
    uint8_t axis;
    bool is_point;  // a leaf of any number of equal points, in ascending order of list index

    bool is_leaf() const { return first_child == 0; }
  };

  static bool supports_metric(const Metric& metric) {
    return metric.has_axes() && metric.width <= kMaxAxes;
  }

  // `rows` is not empty.
  KdTree(const RowMatrix& points, RowList rows, size_t leaf_size, Executor& executor);

  const Metric& metric() const { return metric_; }
  size_t size() const { return list_indices_.size(); }
  // Children have higher numbers than their parent.
  size_t node_count() const { return nodes_.size(); }
  const Node& get_node(Id node) const { return nodes_[node]; }
  Id get_list_index(size_t tree_index) const { return list_indices_[tree_index]; }
  std::span<const Id> list_indices() const { return list_indices_; }
  const double* get_axis(size_t axis) const { return &axes_[axis * stride_]; }
  SoaPoints get_leaf_points(Id leaf);
  // The low corner of the node's bounding box, followed by the high corner.
  const double* get_corners(Id node) const { return &corners_[2 * width_ * node]; }

  // A lower bound on the exact reduced distance to any point of `node`, since rounding is monotone.
  // kWidth is the width if it is specialized at compile time, and 0 otherwise.
  template <size_t kWidth = 0>
  double get_min_reduced(Id node, const double* query) const {
    const size_t width = kWidth != 0 ? kWidth : width_;
    const double* low = &corners_[2 * width * node];
    const double* high = low + width;
    double reduced = 0;
    for (size_t j = 0; j < width; ++j) {
      const double difference = std::max(low[j], std::min(query[j], high[j])) - query[j];
      reduced += is_squared_ ? difference * difference : std::abs(difference);
    }
    return reduced;
  }

 private:
  template <size_t kAxes>
  class Builder;

  const Metric& metric_;
  size_t width_, stride_;
  bool is_squared_;
  Buffer<Node> nodes_;
  Buffer<double> corners_;
  Buffer<Id> list_indices_;
  Buffer<double> axes_;
};

}  // namespace fairspread
