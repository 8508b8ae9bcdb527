#include "radii/neighbor_graph.hpp"

#include <bit>
#include <mutex>

#include "index/kd_search.hpp"
#include "radii/nearest_lists.hpp"
#include "radii/radii.hpp"
#include "runtime/random.hpp"
#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

constexpr float kAboveOne = 1 + std::numeric_limits<float>::epsilon();

// Converts one row's list from approximate values to ratios, in place.
class ListRefiner {
 public:
  ListRefiner(const Prefilter& prefilter, const RowMatrix& rows, const NeighborGraph& graph)
      : prefilter_(prefilter),
        rows_(rows),
        graph_(graph),
        values_(graph.count + kPanelRows),
        weights_(values_.size()),
        exact_(values_.size()),
        scratch_(4 * values_.size()) {}

  // Returns false, and changes nothing, if the list does not determine the radius.
  bool refine_with_weights(Id row, const ErrorBound& bound, std::span<const double> weights,
                           double target_weight) {
    load_list(row);
    double total_weight = 0;
    float largest = 0;
    for (size_t i = 0; i < graph_.count; ++i) {
      total_weight += weights_[i] = weights.empty() ? 1 : weights[ids_[i]];
      largest = std::max(largest, values_[i]);
    }
    if (total_weight < target_weight) return false;
    const float approximate = kernels->select_float({values_.data(), weights_.data(), graph_.count},
                                                    target_weight, scratch_.data());
    const float low = bound.get_ambiguous_min(approximate);
    const float high = bound.get_ambiguous_max(approximate);
    if (!bound.preserves_order && high >= largest && graph_.count < rows_.size()) return false;

    compute_exact(row, low, high);
    for (size_t i = 0, kept = 0; i < graph_.count; ++i) {
      if (values_[i] < low) {
        target_weight -= weights_[i];
      } else if (values_[i] <= high) {
        weights_[kept++] = weights_[i];
      }
    }
    graph_.radii[row] = rows_.metric().to_distance(kernels->select_double(
        {exact_.data(), weights_.data(), ambiguous_ids_.size()}, target_weight, scratch_.data()));
    write_ratios(row, bound, low, high);
    return true;
  }

  void refine_with_radius(Id row, const ErrorBound& bound) {
    load_list(row);
    const double reduced = rows_.metric().to_reduced(graph_.radii[row]) * prefilter_.reduced_scale;
    const float low = ErrorBound::to_float(bound.get_lower(reduced));
    const float high = ErrorBound::to_float(bound.get_upper(reduced));
    compute_exact(row, low, high);
    write_ratios(row, bound, low, high);
  }

 private:
  void load_list(Id row) {
    std::copy_n(graph_.ratios + row * graph_.count, graph_.count, values_.data());
    ids_ = graph_.indices + row * graph_.count;
  }

  void compute_exact(Id row, float low, float high) {
    ambiguous_ids_.clear();
    for (size_t i = 0; i < graph_.count; ++i) {
      if (values_[i] >= low && values_[i] <= high) ambiguous_ids_.push_back(ids_[i]);
    }
    computer_.set_query(rows_, row);
    if (!ambiguous_ids_.empty())
      computer_.compute_reduced(rows_, list_rows(ambiguous_ids_), exact_.data());
  }

  // Values below `low` are inside the radius, and values above `high` are outside it.
  void write_ratios(Id row, const ErrorBound& bound, float low, float high) {
    float* ratios = graph_.ratios + row * graph_.count;
    const double zero_limit = bound.get_upper(0);
    for (size_t i = 0, exact_index = 0; i < graph_.count; ++i) {
      const bool is_ambiguous = values_[i] >= low && values_[i] <= high;
      double reduced = is_ambiguous ? exact_[exact_index++]
                                    : bound.get_upper(values_[i]) / prefilter_.reduced_scale;
      // The bound is loose for a value that may be 0, and for a saturated one.
      if (!is_ambiguous && (values_[i] <= zero_limit || reduced == kInfiniteDistance))
        computer_.compute_reduced(rows_, {nullptr, static_cast<size_t>(ids_[i]), 1}, &reduced);
      ratios[i] = compute_ratio_bound(rows_.metric().to_distance(reduced), graph_.radii[row]);
      if (values_[i] < low) ratios[i] = std::min(ratios[i], 1.0F);
    }
    sort_neighbors(graph_, row);
  }

  const Prefilter& prefilter_;
  const RowMatrix& rows_;
  const NeighborGraph& graph_;
  const int32_t* ids_ = nullptr;
  Buffer<float> values_;
  Buffer<double> weights_, exact_, scratch_;
  Ids ambiguous_ids_;
  DistanceComputer computer_;
};

// Any metric: one prefiltered pass over the pairs.
void find_graph_by_scan(const Prefilter& prefilter, const RowMatrix& rows,
                        std::span<const double> weights, double target_weight, Executor& executor,
                        const NeighborGraph& graph) {
  const double row_cost = 100.0 * static_cast<double>(graph.count) + 4 * rows.metric().cost();
  std::vector<std::pair<Id, ErrorBound>> unresolved;
  {
    Ids order = make_id_range(rows.size());
    Random(order.size()).shuffle(order);
    const PackedMatrix packed(prefilter, rows, list_rows(order), executor);
    find_nearest_lists(packed, graph.count, executor, graph.ratios,
                       reinterpret_cast<Id*>(graph.indices));
    std::mutex mutex;
    executor.parallel_for_ranges(rows.size(), row_cost, 1, [&](size_t begin, size_t end) {
      ListRefiner refiner(prefilter, rows, graph);
      for (size_t i = begin; i < end; ++i) {
        const ErrorBound bound = packed.get_error_bound(i, packed);
        if (refiner.refine_with_weights(order[i], bound, weights, target_weight)) continue;
        const std::scoped_lock lock(mutex);
        unresolved.emplace_back(order[i], bound);
      }
    });
  }
  if (unresolved.empty()) return;

  Ids query_ids;
  for (const auto& [id, bound] : unresolved) query_ids.push_back(id);
  executor.set_progress_range(1, 0);
  find_kth_distances(prefilter, rows, query_ids, rows, weights, target_weight, executor,
                     graph.radii);
  executor.parallel_for_ranges(unresolved.size(), row_cost, 1, [&](size_t begin, size_t end) {
    ListRefiner refiner(prefilter, rows, graph);
    for (size_t i = begin; i < end; ++i)
      refiner.refine_with_radius(unresolved[i].first, unresolved[i].second);
  });
}

}  // namespace

float compute_ratio_bound(double distance, double radius) {
  if (distance == 0) return 0;
  const double ratio = distance / radius;
  const auto rounded = static_cast<float>(ratio);
  const auto bound = std::bit_cast<float>(std::bit_cast<uint32_t>(rounded) + (rounded < ratio));
  return distance > radius ? std::max(bound, kAboveOne) : bound;
}

void sort_neighbors(const NeighborGraph& graph, size_t row) {
  float* ratios = graph.ratios + row * graph.count;
  int32_t* indices = graph.indices + row * graph.count;
  // Non-negative floats are ordered as their bits.
  Buffer<uint64_t> keys(graph.count);
  for (size_t i = 0; i < graph.count; ++i)
    keys[i] = uint64_t{std::bit_cast<uint32_t>(ratios[i])} << 32 | static_cast<Id>(indices[i]);
  std::ranges::sort(keys);
  for (size_t i = 0; i < graph.count; ++i) {
    ratios[i] = std::bit_cast<float>(static_cast<uint32_t>(keys[i] >> 32));
    indices[i] = static_cast<int32_t>(keys[i]);
  }
}

void find_neighbor_graph(const Prefilter& prefilter, const RowMatrix& rows,
                         std::span<const double> weights, double target_weight, Executor& executor,
                         const NeighborGraph& graph) {
  if (should_search_kd_tree(rows.metric(), rows.size(), graph.count))
    return find_graph_with_kd_tree(prefilter, rows, weights, target_weight, executor, graph);
  find_graph_by_scan(prefilter, rows, weights, target_weight, executor, graph);
}

}  // namespace fairspread
