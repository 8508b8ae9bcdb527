#include "index/kd_tree.hpp"

#include "index/kd_split.hpp"

namespace fairspread {

template <size_t kAxes>
class KdTree::Builder {
 public:
  Builder(KdTree& tree, size_t leaf_size, Executor& executor)
      : tree_(tree), leaf_size_(leaf_size), executor_(executor), points_(tree.size()) {}

  void build_tree(const RowMatrix& points, RowList rows) {
    executor_.parallel_for_ranges(rows.count, 10, 1, [&](size_t begin, size_t end) {
      for (auto i = static_cast<Id>(begin); i < end; ++i) {
        points_[i] = {{}, i};
        points.copy_coordinates(get_row_id(rows, i), points_[i].coordinates.data());
      }
    });
    // These are upper bounds, whose unused pages are never touched.
    tree_.nodes_.resize(2 * rows.count);
    tree_.corners_.resize(2 * tree_.width_ * tree_.nodes_.size());
    tree_.nodes_[kRoot] = {0, 0, static_cast<Id>(rows.count), 0, 0, 0, 0, false};

    // Large nodes are split level by level. Each of the others is one task, with its subtree.
    constexpr size_t kMinTaskSize = 2048, kTasksPerThread = 8;
    const size_t task_size =
        std::max(rows.count / (kTasksPerThread * executor_.thread_count()), kMinTaskSize);
    Ids level{kRoot};
    for (size_t depth = 0; !level.empty(); ++depth) {
      const auto is_large = [&](Id node) { return get_points(node).size() > task_size; };
      executor_.parallel_for(level.size(), [&](size_t task) {
        build_node(level[task], depth, !is_large(level[task]));
      });
      Ids children;
      for (const Id node : level) {
        const Id child = tree_.nodes_[node].first_child;
        if (child != 0 && is_large(node)) children.insert(children.end(), {child, child + 1});
      }
      level = std::move(children);
    }
    tree_.nodes_.resize(node_count_);
    for (Id node = node_count_ - 1; node > kRoot; --node) {
      Id& parent_min = tree_.nodes_[tree_.nodes_[node].parent].min_list_index;
      parent_min = std::min(parent_min, tree_.nodes_[node].min_list_index);
    }
  }

 private:
  std::span<KdPoint<kAxes>> get_points(Id node) {
    return {points_.data() + tree_.nodes_[node].begin, points_.data() + tree_.nodes_[node].end};
  }

  void build_node(Id index, size_t depth, bool is_recursive) {
    const auto points = get_points(index);
    const BoundingBox<kAxes> box(points);
    double* corners = &tree_.corners_[2 * tree_.width_ * index];
    for (size_t j = 0; j < std::min(kAxes, tree_.width_); ++j) {
      corners[j] = box.low[j];
      corners[tree_.width_ + j] = box.high[j];
    }
    Node& node = tree_.nodes_[index];
    node.is_point = box.is_point();
    node.min_list_index = std::numeric_limits<Id>::max();
    if (node.is_point) std::ranges::sort(points, {}, &KdPoint<kAxes>::id);
    if (node.is_point || points.size() <= leaf_size_) return store_leaf(node);

    const KdSplit split = box.split_points(points, depth);
    const Id child = node_count_.fetch_add(2, std::memory_order_relaxed);
    const auto middle = static_cast<Id>(node.begin + split.count);
    node.threshold = split.threshold;
    node.axis = static_cast<uint8_t>(split.axis);
    node.first_child = child;
    tree_.nodes_[child] = {0, node.begin, middle, index, 0, 0, 0, false};
    tree_.nodes_[child + 1] = {0, middle, node.end, index, 0, 0, 0, false};
    if (!is_recursive) return;
    build_node(child, depth + 1, true);
    build_node(child + 1, depth + 1, true);
  }

  void store_leaf(Node& leaf) {
    for (size_t i = leaf.begin; i < leaf.end; ++i) {
      tree_.list_indices_[i] = points_[i].id;
      leaf.min_list_index = std::min(leaf.min_list_index, points_[i].id);
      for (size_t j = 0; j < std::min(kAxes, tree_.width_); ++j)
        tree_.axes_[j * tree_.stride_ + i] = points_[i].coordinates[j];
    }
  }

  KdTree& tree_;
  size_t leaf_size_;
  Executor& executor_;
  Buffer<KdPoint<kAxes>> points_;
  std::atomic<Id> node_count_ = kRoot + 1;
};

KdTree::KdTree(const RowMatrix& points, RowList rows, size_t leaf_size, Executor& executor)
    : metric_(points.metric()),
      width_(points.view().width),
      stride_(rows.count + kPanelRows),
      is_squared_(metric_.is_squared()),
      list_indices_(rows.count),
      axes_(width_ * stride_) {
  dispatch_axis_count(width_, [&]<size_t kAxes>() {
    Builder<kAxes>(*this, leaf_size, executor).build_tree(points, rows);
  });
}

SoaPoints KdTree::get_leaf_points(Id leaf) {
  SoaPoints points{{}, nullptr, width_, nodes_[leaf].end - nodes_[leaf].begin};
  for (size_t j = 0; j < width_; ++j) points.axes[j] = &axes_[j * stride_ + nodes_[leaf].begin];
  return points;
}

}  // namespace fairspread
