// A query starts at the leaf that contains it, and ascends until a node contains its whole ball.
#include "index/kd_search.hpp"

#include <array>

namespace fairspread {
namespace {

using Visit = std::function<void(size_t, std::span<const KdNeighbor>)>;

constexpr Id kNoIndex = std::numeric_limits<Id>::max();

// kWidth is the width if it is specialized at compile time, and 0 otherwise.
template <size_t kWidth>
class NeighborSearch {
 public:
  NeighborSearch(const KdTree& tree, const KdQueries& queries)
      : tree_(tree),
        queries_(queries),
        is_squared_(tree.metric().is_squared()),
        neighbors_(queries.neighbor_count) {}

  void search_range(size_t first, size_t last, const Visit& visit) {
    // A batch descends a level at a time, so that its cache misses overlap.
    constexpr size_t kBatchSize = 32;
    std::array<std::array<double, kMaxAxes>, kBatchSize> batch{};
    std::array<Id, kBatchSize> nodes{};
    for (size_t begin = first; begin < last; begin += kBatchSize) {
      const size_t count = std::min(kBatchSize, last - begin);
      for (size_t i = 0; i < count; ++i)
        queries_.points.copy_coordinates(get_row_id(queries_.rows, begin + i), batch[i].data());
      nodes.fill(KdTree::kRoot);
      for (Id any_child = 1; any_child != 0;) {
        any_child = 0;
        for (size_t i = 0; i < count; ++i) {
          const KdTree::Node& node = tree_.get_node(nodes[i]);
          const Id side = batch[i][node.axis] < node.threshold ? 0 : 1;
          const Id leaf_mask = -static_cast<Id>(node.is_leaf());
          nodes[i] = (nodes[i] & leaf_mask) | ((node.first_child + side) & ~leaf_mask);
          any_child |= node.first_child;
        }
      }
      for (size_t i = 0; i < count; ++i) prefetch_leaf(nodes[i]);
      for (size_t i = 0; i < count; ++i) {
        query_ = batch[i];
        search_from_leaf(begin + i, nodes[i]);
        visit(begin + i, neighbors_);
      }
    }
  }

 private:
  size_t width() const { return kWidth != 0 ? kWidth : tree_.metric().width; }

  void prefetch_leaf(Id leaf) const {
    const KdTree::Node& node = tree_.get_node(leaf);
    __builtin_prefetch(tree_.get_corners(leaf));
    __builtin_prefetch(tree_.get_corners(node.parent));
    __builtin_prefetch(&tree_.list_indices()[node.begin]);
    for (size_t j = 0; j < width(); ++j) {
      __builtin_prefetch(tree_.get_axis(j) + node.begin);
      __builtin_prefetch(tree_.get_axis(j) + node.end - 1);
    }
  }

  void search_from_leaf(size_t query_index, Id node) {
    std::ranges::fill(neighbors_, KdNeighbor{kInfiniteDistance, kNoIndex});
    found_count_ = 0;
    max_reduced_ = kInfiniteDistance;
    index_limit_ = queries_.only_earlier ? static_cast<Id>(query_index) : kNoIndex;
    const double stop_reduced =
        queries_.get_stop_reduced ? queries_.get_stop_reduced(query_index) : 0;
    search_subtree(node);
    for (; node != KdTree::kRoot; node = tree_.get_node(node).parent) {
      if (max_reduced_ < stop_reduced || contains_ball(node)) return;
      if (get_min_reduced(node ^ 1) <= max_reduced_) search_subtree(node ^ 1);
    }
  }

  double get_min_reduced(Id node) const {
    return tree_.get_min_reduced<kWidth>(node, query_.data());
  }

  bool contains_ball(Id node) const {
    const double* corners = tree_.get_corners(node);
    double margin = kInfiniteDistance;
    for (size_t j = 0; j < width(); ++j)
      margin = std::min(margin, std::min(query_[j] - corners[j], corners[width() + j] - query_[j]));
    return (is_squared_ ? margin * std::abs(margin) : margin) > max_reduced_;
  }

  void search_subtree(Id index) {
    const KdTree::Node& node = tree_.get_node(index);
    if (node.min_list_index >= index_limit_) return;
    if (node.is_leaf()) {
      const size_t end =
          node.is_point ? std::min<size_t>(node.end, node.begin + neighbors_.size()) : node.end;
      for (size_t begin = node.begin; begin < end; begin += kSearchLeafSize)
        scan_points(begin, std::min(kSearchLeafSize, end - begin));
      return;
    }
    const double left = get_min_reduced(node.first_child);
    const double right = get_min_reduced(node.first_child + 1);
    const Id nearer = node.first_child + (right < left ? 1 : 0);
    if (std::min(left, right) <= max_reduced_) search_subtree(nearer);
    if (std::max(left, right) <= max_reduced_) search_subtree(nearer ^ 1);
  }

  // Filters without branches, so that few points reach `insert_neighbor`.
  void scan_points(size_t begin, size_t count) {
    std::array<KdNeighbor, kSearchLeafSize> kept;  // NOLINT(*-member-init)
    const Id* list_indices = &tree_.list_indices()[begin];
    const double max_reduced = max_reduced_;
    size_t kept_count = 0;
    for (size_t i = 0; i < count; ++i) {
      double reduced = -0.0;  // the identity, so the compiler removes the first addition
      for (size_t j = 0; j < width(); ++j) {
        const double difference = tree_.get_axis(j)[begin + i] - query_[j];
        reduced += is_squared_ ? difference * difference : std::abs(difference);
      }
      kept[kept_count] = {reduced, list_indices[i]};
      kept_count += static_cast<size_t>(reduced <= max_reduced) & (list_indices[i] < index_limit_);
    }
    if (kept_count > 2 && neighbors_.size() <= 2) {
      double first = kInfiniteDistance, second = kInfiniteDistance;
      for (size_t i = 0; i < kept_count; ++i) {
        second = std::min(second, std::max(first, kept[i].reduced));
        first = std::min(first, kept[i].reduced);
      }
      const double limit = get_max_tied_reduced(neighbors_.size() == 1 ? first : second);
      for (size_t i = 0, total = std::exchange(kept_count, 0); i < total; ++i) {
        const bool is_kept = kept[i].reduced <= limit;
        kept[kept_count] = kept[i];
        kept_count += is_kept ? 1 : 0;
      }
    }
    for (size_t i = 0; i < kept_count; ++i) insert_neighbor(kept[i]);
    max_reduced_ = get_max_tied_reduced(neighbors_.back().reduced);
  }

  void insert_neighbor(KdNeighbor candidate) {
    KdNeighbor* neighbors = neighbors_.data();
    const double max_tied = get_max_tied_reduced(candidate.reduced);
    const auto precedes = [&](const KdNeighbor& other) {
      if (other.reduced > max_tied) [[likely]]
        return true;
      if (candidate.reduced > get_max_tied_reduced(other.reduced)) return false;
      if (candidate.reduced == other.reduced) return candidate.list_index < other.list_index;
      return std::pair(tree_.metric().to_distance(candidate.reduced), candidate.list_index) <
             std::pair(tree_.metric().to_distance(other.reduced), other.list_index);
    };
    if (found_count_ < neighbors_.size()) {
      ++found_count_;
    } else if (!precedes(neighbors_.back())) {
      return;
    }
    size_t slot = found_count_ - 1;
    for (; slot > 0 && precedes(neighbors[slot - 1]); --slot) neighbors[slot] = neighbors[slot - 1];
    neighbors[slot] = candidate;
  }

  const KdTree& tree_;
  const KdQueries& queries_;
  const bool is_squared_;
  std::vector<KdNeighbor> neighbors_;
  std::array<double, kMaxAxes> query_{};
  size_t found_count_ = 0;
  double max_reduced_ = 0;  // no farther point can become a neighbor
  Id index_limit_ = kNoIndex;
};

// The measured cycles per query.
double estimate_search_cost(size_t width, size_t neighbor_count) {
  constexpr double kBaseCycles = 750, kCyclesPerNeighbor = 150, kGrowthPerAxis = 2;
  const auto count = static_cast<double>(neighbor_count);
  const double insertion_cycles = count * count;
  return (kBaseCycles + kCyclesPerNeighbor * count) *
             std::pow(kGrowthPerAxis, static_cast<double>(width) - 2) +
         insertion_cycles;
}

}  // namespace

void search_neighbors(const KdTree& tree, const KdQueries& queries, Executor& executor,
                      const Visit& visit) {
  const size_t width = tree.metric().width;
  const double cost = estimate_search_cost(width, queries.neighbor_count);
  executor.parallel_for_ranges(queries.rows.count, cost, 32, [&](size_t begin, size_t end) {
    if (width == 2) {
      NeighborSearch<2>(tree, queries).search_range(begin, end, visit);
    } else if (width == 3) {
      NeighborSearch<3>(tree, queries).search_range(begin, end, visit);
    } else {
      NeighborSearch<0>(tree, queries).search_range(begin, end, visit);
    }
    executor.report_progress(static_cast<double>(end) / static_cast<double>(queries.rows.count));
  });
}

bool should_search_kd_tree(const Metric& metric, size_t point_count, size_t neighbor_count) {
  constexpr double kScanCyclesPerPair = 1.5;
  return KdTree::supports_metric(metric) && kScanCyclesPerPair * static_cast<double>(point_count) >
                                                estimate_search_cost(metric.width, neighbor_count);
}

}  // namespace fairspread
