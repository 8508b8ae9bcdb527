// Farthest-first traversal (Gonzalez) with lazy updates.
//
// Updating every row after every pick is memory-bound. Distances only decrease, so the next picks
// all come from a candidate batch: the rows that are now farthest. The traversal runs on the batch
// until its maximum falls to the threshold of the other rows, and then one tiled pass updates all
// rows. A long traversal also partitions the rows around its first picks, and skips distant cells.
#include <limits>

#include "distance/nearest.hpp"
#include "index/pivot_partition.hpp"
#include "simd/dispatch.hpp"
#include "solvers/solvers.hpp"

namespace fairspread {
namespace {

constexpr float kUnreached = std::numeric_limits<float>::max();
constexpr float kPicked = -1;
constexpr size_t kPivotCount = 40;
// Rows are partitioned from these sizes, unless a pick would still visit this fraction of them.
constexpr size_t kMinPartitionPicks = 8 * kPivotCount, kMinPartitionRows = 200 * kPivotCount;
constexpr double kMaxVisitedFraction = 0.4;
constexpr size_t kRowsPerBatchRow = 48, kMinBatchSize = 256, kMaxBatchSize = 4096;

class BatchTraversal {
 public:
  BatchTraversal(const SolverContext& context, RowList row_list)
      : context_(context),
        packed_rows_(std::in_place, context.prefilter, context.points, row_list, context.executor),
        error_bound_(packed_rows_->get_max_error_bound(*packed_rows_)),
        values_(packed_rows_->padded_size(), kPicked),
        batch_(packed_rows_->size() + kPanelRows),
        batch_values_(packed_rows_->size() + 2 * kPanelRows) {
    std::fill_n(values_.begin(), packed_rows_->size(), kUnreached);
  }

  // Stops early only if the farthest row is provably nearer than `min_reduced`.
  Ids run(const Ids& start, size_t k, double min_reduced) {
    const bool is_metric = context_.points.metric().source != Metric::Source::kMatrix;
    if (is_metric && k >= kMinPartitionPicks && packed_rows_->size() >= kMinPartitionRows &&
        start.size() < kPivotCount) {
      first_index_.resize(packed_rows_->padded_size(), 0);
      second_ = values_;
    }
    for (const Id list_index : start) add_pick(list_index);
    while (picks_.size() < k) {
      update_all_rows();
      if (!first_index_.empty() && picks_.size() >= kPivotCount) partition_rows();
      const float threshold = select_batch();
      next_runner_up_ = runners_up_.size();
      Ids ids(batch_size_);
      for (size_t i = 0; i < batch_size_; ++i) ids[i] = packed_rows_->id(batch_[i]);
      const PackedMatrix batch(context_.prefilter, context_.points, list_rows(ids),
                               context_.executor);
      Buffer<float> row_values(batch.padded_size());
      while (picks_.size() < k) {
        const float max_value = kernels->find_max(batch_values_.data(), batch.padded_size());
        if (max_value == kPicked || error_bound_.get_ambiguous_min(max_value) < threshold) break;
        if (error_bound_.get_upper(max_value) < min_reduced) return picks_;
        const std::optional<Id> farthest_index = find_farthest_in_batch(max_value);
        if (!farthest_index) return pad_with_duplicates(k);
        add_pick(batch_[*farthest_index]);
        batch_values_[*farthest_index] = kPicked;
        batch.compute_tile(*farthest_index, 1, batch, 0, batch.size(), row_values.data());
        kernels->update_top2(row_values.data(), 1, batch.padded_size(), 0,
                             {batch_values_.data(), nullptr, nullptr}, nullptr);
        context_.executor.check_interrupt();
      }
      context_.executor.report_progress(static_cast<double>(picks_.size()) /
                                        static_cast<double>(k));
    }
    return picks_;
  }

 private:
  // A packed index differs from the list index once the rows are partitioned.
  Id get_list_index(Id packed_index) const {
    return partition_ ? partition_->order()[packed_index] : packed_index;
  }

  void add_pick(Id packed_index) {
    picks_.push_back(get_list_index(packed_index));
    pick_ids_.push_back(packed_rows_->id(packed_index));
    values_[packed_index] = kPicked;
  }

  void partition_rows() {
    partition_.emplace(*packed_rows_, pick_ids_, error_bound_, values_.data(), first_index_.data(),
                       context_.executor);
    first_index_ = {};
    if (partition_->estimate_visited_fraction() > kMaxVisitedFraction) return partition_.reset();
    sorted_ids_.reserve(packed_rows_->size());
    for (size_t packed_index = 0; packed_index < packed_rows_->size(); ++packed_index) {
      sorted_ids_.push_back(packed_rows_->id(get_list_index(packed_index)));
      second_[packed_index] = values_[get_list_index(packed_index)];
    }
    values_.swap(second_);
    exact_.clear();
    packed_rows_.emplace(context_.prefilter, context_.points, list_rows(sorted_ids_),
                         context_.executor);
  }

  void update_all_rows() {
    constexpr size_t kTileRows = 16;
    const size_t run = packed_rows_->cost() < 1 ? 384 : 192;
    const RowList new_ids = slice_rows(list_rows(pick_ids_), applied_count_, picks_.size());
    const PackedMatrix new_picks(context_.prefilter, context_.points, new_ids, context_.executor);
    if (partition_) partition_->set_queries(new_picks);
    const double cost =
        (static_cast<double>(new_ids.count) / (partition_ ? 4 : 1) + 2) * packed_rows_->cost();
    context_.executor.parallel_for_ranges(
        packed_rows_->size(), cost, run, [&](size_t first, size_t last) {
          Buffer<float> tile_values(kTileRows * run);
          Ids near;
          for (size_t begin = first; begin < last; begin += run) {
            const size_t end = std::min(last, begin + run);
            const size_t width = PackedMatrix::pad_to_panels(end - begin);
            if (partition_)
              partition_->find_nearby_queries(begin, end, kernels->find_max(&values_[begin], width),
                                              near);
            const bool uses_all_picks = !partition_ || 2 * near.size() > new_picks.size();
            const size_t total = uses_all_picks ? new_picks.size() : near.size();
            Top2 top2{&values_[begin], nullptr, nullptr};
            if (!first_index_.empty())
              top2 = {&values_[begin], &second_[begin], &first_index_[begin]};
            for (size_t done = 0; done < total; done += kTileRows) {
              const size_t count = std::min(kTileRows, total - done);
              if (uses_all_picks)
                new_picks.compute_tile(done, count, *packed_rows_, begin, end, tile_values.data());
              for (size_t i = 0; i < count && !uses_all_picks; ++i) {
                new_picks.compute_tile(near[done + i], 1, *packed_rows_, begin, end,
                                       &tile_values[i * width]);
              }
              kernels->update_top2(tile_values.data(), count, width, applied_count_ + done, top2,
                                   nullptr);
            }
          }
        });
    applied_count_ = picks_.size();
  }

  // Returns a threshold that exceeds the value of every row outside the batch.
  float select_batch() {
    const size_t n = packed_rows_->size();
    const size_t target_size =
        std::clamp<size_t>(n / kRowsPerBatchRow, kMinBatchSize, kMaxBatchSize);
    const size_t stride = target_size / 16;
    Buffer<float> sample;
    for (size_t i = 0; i < n; i += stride) sample.push_back(std::max(values_[i], 0.0F));
    float threshold = -kUnreached;
    if (n > 2 * target_size) {
      const auto cut = sample.end() - 16;
      std::ranges::nth_element(sample, cut);
      threshold = std::min(
          *cut, error_bound_.get_ambiguous_min(kernels->find_max(values_.data(), values_.size())));
    }
    batch_size_ =
        kernels
            ->filter_range({values_.data(), nullptr, n}, nullptr, 0, std::max(threshold, 0.0F),
                           kUnreached, batch_values_.data(), batch_.data())
            .kept;
    std::fill_n(&batch_values_[batch_size_], kPanelRows, kPicked);
    return threshold;
  }

  // Lists the batch indices whose exact value may be the largest, by list index.
  void list_runners_up(float max_value) {
    const size_t span = batch_size_ + kPanelRows;
    const FilterResult filtered =
        kernels->filter_range({batch_values_.data(), nullptr, batch_size_}, nullptr, 0,
                              std::max(error_bound_.get_ambiguous_min(max_value), 0.0F), kUnreached,
                              ensure_size(runner_up_values_, span), ensure_size(runners_up_, span));
    runners_up_.resize(filtered.kept);
    if (partition_)
      std::ranges::sort(runners_up_, {},
                        [&](Id runner_up) { return get_list_index(batch_[runner_up]); });
    next_runner_up_ = 0;
  }

  // The batch index of the farthest row, or none if all remaining rows are at distance 0.
  std::optional<Id> find_farthest_in_batch(float max_value) {
    if (error_bound_.preserves_order) {
      if (max_value == 0) return std::nullopt;
      // Exact ties are common, so one list of them is used until it is exhausted.
      while (next_runner_up_ < runners_up_.size() &&
             batch_values_[runners_up_[next_runner_up_]] < tied_value_)
        ++next_runner_up_;
      if (next_runner_up_ == runners_up_.size()) list_runners_up(tied_value_ = max_value);
      return runners_up_[next_runner_up_];
    }
    list_runners_up(max_value);
    const size_t runner_up_count = runners_up_.size();
    if (runner_up_count == 1) return runners_up_[0];
    exact_.resize(packed_rows_->size());
    std::optional<Id> farthest_index;
    double farthest = 0;
    for (size_t i = 0; i < runner_up_count; ++i) {
      ExactDistance& exact = exact_[batch_[runners_up_[i]]];
      if (exact.distance <= farthest) continue;
      computer_.set_query(context_.points, packed_rows_->id(batch_[runners_up_[i]]));
      // Most runners-up are eliminated after a few picks, and resume from there next time.
      while (exact.pick_count < picks_.size() && exact.distance > farthest) {
        const size_t end = std::min(picks_.size(), exact.pick_count + 32);
        const auto row_values = computer_.compute_distances(
            context_.points, slice_rows(list_rows(pick_ids_), exact.pick_count, end));
        exact = {std::min(exact.distance, std::ranges::min(row_values)), end};
      }
      if (exact.distance > farthest)
        std::tie(farthest_index, farthest) = std::pair(runners_up_[i], exact.distance);
      if (i % 256 == 255) context_.executor.check_interrupt();
    }
    return farthest_index;
  }

  Ids pad_with_duplicates(size_t k) {
    std::vector<bool> picked(packed_rows_->size());
    for (const Id list_index : picks_) picked[list_index] = true;
    for (Id list_index = 0; picks_.size() < k; ++list_index) {
      if (!picked[list_index]) picks_.push_back(list_index);
    }
    return picks_;
  }

  // The exact distance to the nearest of the first `pick_count` picks.
  struct ExactDistance {
    double distance = kInfiniteDistance;
    size_t pick_count = 0;
  };

  const SolverContext& context_;
  std::optional<PackedMatrix> packed_rows_;
  ErrorBound error_bound_;
  Ids picks_, pick_ids_;
  Buffer<float> values_;  // approximate, to the first `applied_count_` picks
  size_t applied_count_ = 0;
  Buffer<float> second_;  // this and `first_index_` are kept until the rows are partitioned
  Buffer<int32_t> first_index_;
  std::optional<PivotPartition> partition_;
  Ids sorted_ids_;
  Buffer<Id> batch_, runners_up_;
  Buffer<float> batch_values_, runner_up_values_;
  size_t batch_size_ = 0, next_runner_up_ = 0;
  float tied_value_ = 0;
  std::vector<ExactDistance> exact_;
  DistanceComputer computer_;
};

}  // namespace

Traversal traverse_farthest_first(const SolverContext& context, RowList row_list, const Ids& start,
                                  size_t k, double min_distance) {
  if (should_use_kd_tree(context.points.metric(), row_list.count, k))
    return traverse_with_kd_tree(context, row_list, start, k, min_distance);
  const double min_reduced =
      context.points.metric().to_reduced(min_distance) * context.prefilter.reduced_scale;
  Traversal result{BatchTraversal(context, row_list).run(start, k, min_reduced), {}};
  const size_t count = result.picks.size();
  const Ids ids = get_row_ids(row_list, result.picks);
  const PackedMatrix picks(context.prefilter, context.points, list_rows(ids), context.executor);
  result.distances.assign(count, kInfiniteDistance);
  context.executor.parallel_for_ranges(
      count, static_cast<double>(count) * picks.cost(), 1, [&](size_t begin, size_t end) {
        NearestFinder find_nearest_column;
        for (size_t i = std::max<size_t>(begin, 1); i < end; ++i) {
          result.distances[i] = find_nearest_column(picks, i, picks, i).distance;
        }
      });
  size_t kept = start.size();
  while (kept < count && result.distances[kept] >= min_distance) ++kept;
  result.picks.resize(kept);
  result.distances.resize(kept);
  return result;
}

}  // namespace fairspread
