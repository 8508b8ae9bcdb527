// Exact radii in one pass over the pairs, by streaming Floyd-Rivest selection.
//
// Columns arrive in random order, so those seen so far are a sample of the rest. Each query keeps a
// confidence interval for its result, counts the weight below it, stores the values inside it, and
// narrows it as the sample grows. A query whose interval missed is repeated with intervals that
// cannot miss.
#include <array>
#include <mutex>
#include <numeric>

#include "distance/pair_filter.hpp"
#include "radii/interval.hpp"
#include "radii/kth_query.hpp"
#include "runtime/random.hpp"
#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

constexpr double kDeviations = 3;  // about one query in 200 is repeated
// Actual errors are far below their bound, so this fraction of it usually proves a result.
constexpr float kTypicalErrorFraction = 0.58F;
constexpr size_t kBlockRows = PairFilter::kBlockRows;
constexpr size_t kFilterRows = 16;  // per call of filter_rows
constexpr size_t kMaxIntervalBytes = size_t{384}
                                     << 20;  // of the intervals that a symmetric scan keeps
constexpr double kMinSymmetricCost = 2.2;    // cycles per pair

constexpr size_t kMinSymmetricBlocks = 6;
constexpr double kMaxWeightRatio = 12;   // of one column's weight to the mean
constexpr double kSkewCorrection = 0.7;  // in columns per standard deviation
// An interval is narrowed when its count has grown by a percentage, and is at least the minimum.
constexpr size_t kGrowthPercent = 250, kCompactGrowthPercent = 180;
constexpr size_t kMinNarrowCount = 160, kMinCompactCount = 200;
constexpr size_t kListedGrowthPercent = 150, kMinListedCount = 32;

static_assert(PackedMatrix::kTileRows <= kFilterRows);

// The rows in random order. Rows of large weight are split, so that any range is a representative
// sample of the weight.
struct ShuffledColumns {
  Ids ids;
  Buffer<double> weights;
  std::vector<double> prefix_sums;  // of the weights before each column, and at the end of all
  double squared_weight_sum = 0;    // of the weights

  explicit ShuffledColumns(const KthQuery& query) {
    const size_t n = query.row_ids.size();
    if (query.weights.empty()) {
      ids = query.row_ids;
      Random(n).shuffle(ids);
      squared_weight_sum = static_cast<double>(n);
      return;
    }
    const double total = std::accumulate(query.weights.begin(), query.weights.end(), 0.0);
    const double max_weight = std::ceil(kMaxWeightRatio * total / static_cast<double>(n));
    std::vector<std::pair<Id, double>> entries;
    for (size_t i = 0; i < n; ++i) {
      double remaining = query.weights[i];
      for (; remaining > max_weight; remaining -= max_weight) {  // NOLINT: whole numbers
        entries.emplace_back(query.row_ids[i], max_weight);
      }
      entries.emplace_back(query.row_ids[i], remaining);
    }
    Random(n).shuffle(entries);
    prefix_sums.push_back(0);
    for (const auto& [id, weight] : entries) {
      ids.push_back(id);
      weights.push_back(weight);
      prefix_sums.push_back(prefix_sums.back() + weight);
      squared_weight_sum += weight * weight;
    }
    weights.resize(ids.size() + kPanelRows, 0);
  }

  double get_weight_before(size_t column) const {
    return prefix_sums.empty() ? static_cast<double>(column) : prefix_sums[column];
  }
  double get_range_weight(size_t first, size_t count) const {
    return get_weight_before(first + count) - get_weight_before(first);
  }
};

// One thread's operations on intervals.
class IntervalSelector {
 public:
  IntervalSelector(const ShuffledColumns& columns, const PackedMatrix& rows,
                   const PackedMatrix& packed, double target_weight, double deviations)
      : columns_(columns),
        rows_(rows),
        packed_(packed),
        target_weight_(target_weight),
        deviations_(deviations) {}

  // Adds `count` values, from column `first`, to each interval of the rows from `row`.
  void add_tile(std::span<Interval> intervals, size_t row, size_t first, const float* tile_values,
                size_t count) {
    std::array<float, kFilterRows> lows, highs;
    std::array<FilterResult, kFilterRows> parts;
    for (size_t i = 0; i < intervals.size(); ++i) {
      lows[i] = intervals[i].low;
      highs[i] = intervals[i].high;
      __builtin_prefetch(intervals[i].values() + intervals[i].count, 1);
      __builtin_prefetch(intervals[i].columns() + intervals[i].count, 1);
    }
    const WeightedValues<float> first_row{
        tile_values, is_weighted() ? &columns_.weights[first] : nullptr, count};
    float* values = ensure_size(new_values_, intervals.size() * count + kPanelRows);
    Id* ids = ensure_size(new_columns_, intervals.size() * count + kPanelRows);
    kernels->filter_rows({first_row, PackedMatrix::pad_to_panels(count), intervals.size(),
                          lows.data(), highs.data()},
                         nullptr, static_cast<Id>(first), values, ids, parts.data());
    const double seen_weight = columns_.get_range_weight(first, count);
    for (size_t i = 0, done = 0; i < intervals.size(); done += parts[i++].kept) {
      Interval& interval = intervals[i];
      interval.append(values + done, ids + done, parts[i].kept);
      interval.below += parts[i].below;
      interval.seen_weight += seen_weight;
      if (interval.count >= interval.narrow_at) narrow_interval(interval, row + i, false);
    }
  }

  // The same for a block of columns, given every pair up to the upper end of its interval. If
  // `kIsTransposed`, the intervals belong to the columns of `pairs`.
  template <bool kIsTransposed>
  void add_pairs(std::span<Interval> intervals, size_t row, const PairFilter::Block& columns,
                 std::span<const RowPair> pairs) {
    for (const RowPair& pair : pairs) {
      Interval& interval = intervals[kIsTransposed ? pair.column : pair.row];
      const size_t column = columns.first + (kIsTransposed ? pair.row : pair.column);
      const bool is_below = pair.value < interval.low;
      interval.below += (is_weighted() ? columns_.weights[column] : 1) * is_below;
      if (is_below != (pair.value <= interval.high))
        interval.append(pair.value, static_cast<Id>(column));
    }
    const double seen_weight = columns_.get_range_weight(columns.first, columns.count);
    for (Interval& interval : intervals) {
      interval.seen_weight += seen_weight;
      if (interval.count >= interval.narrow_at) narrow_interval(interval, row, true);
      ++row;
    }
  }

  // The exact reduced radius, unless it is outside the interval.
  std::optional<double> finish_selection(Interval& interval, size_t row) {
    const WeightedValues<float> kept = get_contents(interval);
    const std::optional<float> approximate = find_quantile(interval, kept, target_weight_);
    if (!approximate) return std::nullopt;
    const ErrorBound error_bound = rows_.get_error_bound(row, packed_);
    const float low = error_bound.get_ambiguous_min(*approximate);
    const float high = error_bound.get_ambiguous_max(*approximate);
    const bool has_all_ambiguous = low >= interval.low && high <= interval.high;
    computer_.set_query(rows_.points(), rows_.id(row));
    shrink(interval, kept, low, high);
    if (error_bound.preserves_order) {
      interval.count = 1;
      return compute_exact(interval).values[0];
    }
    if (interval.count > 8 || !has_all_ambiguous) {
      inner_.copy(interval);
      shrink(inner_, get_contents(inner_), std::lerp(*approximate, low, kTypicalErrorFraction),
             std::lerp(*approximate, high, kTypicalErrorFraction));
      const double reduced = select_exact(inner_);
      const double scaled = reduced * rows_.prefilter().reduced_scale;
      if (error_bound.get_lower(scaled) >= inner_.low &&
          error_bound.get_upper(scaled) <= inner_.high)
        return reduced;
    }
    return has_all_ambiguous ? std::optional(select_exact(interval)) : std::nullopt;
  }

 private:
  bool is_weighted() const { return !columns_.weights.empty(); }

  WeightedValues<float> get_contents(Interval& interval) {
    if (!is_weighted()) return {interval.values(), nullptr, interval.count};
    double* weights = ensure_size(weights_, interval.count + kPanelRows);
    std::ranges::transform(std::span(interval.columns(), interval.count), weights,
                           [all = columns_.weights.data()](Id column) { return all[column]; });
    return {interval.values(), weights, interval.count};
  }

  double* get_scratch(const Interval& interval) {
    return ensure_size(scratch_, 4 * (interval.count + kPanelRows));
  }

  // The value at which the cumulative weight reaches `weight`, if that is inside the interval.
  std::optional<float> find_quantile(const Interval& interval, WeightedValues<float> kept,
                                     double weight) {
    const double remaining_weight = std::ceil(weight) - interval.below;
    if (remaining_weight <= 0) return std::nullopt;
    const double stored_weight = is_weighted()
                                     ? std::reduce(kept.weights, kept.weights + kept.count)
                                     : static_cast<double>(kept.count);
    if (remaining_weight > stored_weight) return std::nullopt;
    return kernels->select_float(kept, remaining_weight, get_scratch(interval));
  }

  void shrink(Interval& interval, WeightedValues<float> kept, float low, float high) {
    interval.low = std::max(interval.low, low);
    interval.high = std::min(interval.high, high);
    const FilterResult part =
        kernels->filter_range(kept, interval.columns(), 0, interval.low, interval.high,
                              interval.values(), interval.columns());
    interval.count = part.kept;
    interval.below += part.below;
  }

  void narrow_interval(Interval& interval, size_t row, bool is_listed) {
    const double total = columns_.get_weight_before(columns_.ids.size());
    const double seen_weight = interval.seen_weight / total;
    const double fraction = target_weight_ / total;
    const double variance =
        fraction * (1 - fraction) * seen_weight * (1 - seen_weight) * columns_.squared_weight_sum;
    // The second term allows for the skew of small counts.
    const double half_width =
        deviations_ * (std::sqrt(variance) + kSkewCorrection * columns_.squared_weight_sum / total);
    const WeightedValues<float> kept = get_contents(interval);
    const auto low = find_quantile(interval, kept,
                                   std::max(target_weight_ * seen_weight - half_width,
                                            target_weight_ - (total - interval.seen_weight)));
    const auto high = find_quantile(
        interval, kept, std::min(target_weight_ * seen_weight + half_width, target_weight_));
    const ErrorBound error_bound = rows_.get_error_bound(row, packed_);
    const float error_fraction = deviations_ == kInfiniteDistance ? 1 : kTypicalErrorFraction;
    shrink(interval, kept,
           low ? std::lerp(*low, error_bound.get_ambiguous_min(*low), error_fraction)
               : -Interval::kUnbounded,
           high ? std::lerp(*high, error_bound.get_ambiguous_max(*high), error_fraction)
                : Interval::kUnbounded);
    if (is_listed) {  // every pair below a stale upper end would be listed
      interval.narrow_at = std::max(kMinListedCount, interval.count * kListedGrowthPercent / 100);
      return;
    }
    // If pairs are expensive, narrow more often, so that more intervals fit in kMaxIntervalBytes.
    const size_t percent = packed_.cost() >= kMinSymmetricCost && interval.count > kMinCompactCount
                               ? kCompactGrowthPercent
                               : kGrowthPercent;
    interval.set_narrow_count(std::max<size_t>(kMinNarrowCount, interval.count * percent / 100));
  }

  WeightedValues<double> compute_exact(Interval& interval) {
    ids_.resize(interval.count);
    for (size_t i = 0; i < interval.count; ++i) ids_[i] = columns_.ids[interval.columns()[i]];
    computer_.compute_reduced(packed_.points(), list_rows(ids_),
                              ensure_size(exact_, interval.count + kPanelRows));
    return {exact_.data(), get_contents(interval).weights, interval.count};
  }

  double select_exact(Interval& interval) {
    return kernels->select_double(compute_exact(interval), target_weight_ - interval.below,
                                  get_scratch(interval));
  }

  Interval inner_;
  const ShuffledColumns& columns_;
  const PackedMatrix& rows_;
  const PackedMatrix& packed_;
  double target_weight_, deviations_;
  Buffer<double> weights_, scratch_, exact_;
  Buffer<float> new_values_;
  Buffer<Id> new_columns_;
  Ids ids_;
  DistanceComputer computer_;
};

PairFilter::Block get_upper_ends(std::span<const Interval> intervals, size_t first) {
  PairFilter::Block block{first, intervals.size()};
  std::ranges::transform(intervals, block.limits.begin(), &Interval::high);
  return block;
}

// Both are null if whole tiles are filtered.
struct PairFilters {
  const PairFilter *rows = nullptr, *columns = nullptr;
};

class SelectionPass {
 public:
  SelectionPass(const KthQuery& query, const ShuffledColumns& columns, const PackedMatrix& rows,
                const PackedMatrix& packed, PairFilters filters, double deviations,
                Executor& executor)
      : query_(query),
        columns_(columns),
        rows_(rows),
        packed_(packed),
        filters_(filters),
        deviations_(deviations),
        executor_(executor) {}

  // Scans rows [first, last) against all columns. Returns the mean number of words per interval.
  size_t scan_asymmetric(size_t first, size_t last) {
    size_t batch = choose_scan_batch_size(last - first, executor_);
    if (filters_.rows != nullptr) batch = PackedMatrix::pad_to_panels(batch);
    std::atomic<size_t> words = 0;
    executor_.parallel_for((last - first + batch - 1) / batch, [&](size_t task) {
      const size_t begin = first + task * batch;
      const size_t end = std::min(last, begin + batch);
      std::vector<Interval> intervals(end - begin);
      IntervalSelector selector = make_selector();
      if (filters_.rows == nullptr) {
        rows_.scan_tiles(begin, end, packed_, executor_,
                         [&](size_t row, size_t row_count, size_t column, float* values, size_t n) {
                           selector.add_tile({&intervals[row - begin], row_count}, row, column,
                                             values, n);
                         });
      } else {
        Buffer<RowPair> storage;
        for (size_t other = 0; other < filters_.columns->count_blocks(); ++other) {
          executor_.check_interrupt();
          const PairFilter::Block block = filters_.columns->get_block(other);
          selector.add_pairs<false>(intervals, begin, block,
                                    filters_.rows->find_pairs(get_upper_ends(intervals, begin),
                                                              *filters_.columns, block, storage));
        }
      }
      for (const Interval& interval : intervals) words += interval.word_count();
      finish_selection(selector, intervals, begin);
      add_progress(static_cast<double>(end - begin));
    });
    return words / std::max<size_t>(last - first, 1);
  }

  // For rows that are also the columns: each pair within blocks [first, last) is computed once.
  void scan_symmetric(size_t first, size_t last, size_t words) {
    std::vector<std::vector<Interval>> intervals(last - first);
    std::vector<std::mutex> locks(last - first);
    // Every block accesses every interval, so they share huge pages.
    const std::span storage(ensure_size(storage_, (last - first) * kBlockRows * words),
                            (last - first) * kBlockRows * words);
    for (size_t row = 0; row < (last - first) * kBlockRows; ++row)
      intervals[row / kBlockRows].emplace_back(storage.subspan(row * words, words));
    const size_t blocks = (packed_.size() + kBlockRows - 1) / kBlockRows;
    std::vector<size_t> pending_counts(last - first, blocks);

    executor_.parallel_for(last - first, [&](size_t task) {
      const size_t own_block = first + task;
      IntervalSelector selector = make_selector();
      Buffer<float> values(kBlockRows * kBlockRows), transposed_values(kFilterRows * kBlockRows);
      Buffer<RowPair> pair_storage;
      const auto update_block = [&](size_t block, auto update) {
        const std::scoped_lock lock(locks[block - first]);
        std::vector<Interval>& block_intervals = intervals[block - first];
        update(block_intervals);
        if (--pending_counts[block - first] > 0) return;
        finish_selection(selector, block_intervals, block * kBlockRows);
        block_intervals = std::vector<Interval>();
      };
      // get_tile(i) returns the values of the rows from i, which are then still in the L1 cache.
      const auto add_block = [&](size_t block, size_t from, auto get_tile) {
        update_block(block, [&](std::span<Interval> block_intervals) {
          for (size_t i = 0; i < kBlockRows; i += kFilterRows) {
            if (i + kFilterRows < kBlockRows)
              prefetch({&block_intervals[i + kFilterRows], kFilterRows});
            selector.add_tile({&block_intervals[i], kFilterRows}, block * kBlockRows + i,
                              from * kBlockRows, get_tile(i), get_block_size(from));
          }
        });
      };
      const auto add_tiles = [&](size_t other, bool is_shared) {
        const size_t begin = other * kBlockRows;
        add_block(own_block, other, [&](size_t i) {
          float* tile_values = &values[i * kBlockRows];
          rows_.compute_tile(own_block * kBlockRows + i, kFilterRows, packed_, begin,
                             begin + get_block_size(other), tile_values);
          return tile_values;
        });
        if (!is_shared) return;
        add_block(other, own_block, [&](size_t i) {
          kernels->transpose_panel(&values[i], kBlockRows, transposed_values.data());
          return transposed_values.data();
        });
      };
      const auto get_limits = [&](size_t block) {
        const std::scoped_lock lock(locks[block - first]);
        return get_upper_ends(intervals[block - first], block * kBlockRows);
      };
      const auto add_pairs = [&](size_t other, bool is_shared) {
        const PairFilter& filter = *filters_.columns;
        const auto rows = get_limits(own_block);
        const auto columns = is_shared ? get_limits(other) : filter.get_block(other);
        const auto pairs = filter.find_pairs(rows, filter, columns, pair_storage);
        update_block(own_block, [&](std::span<Interval> block_intervals) {
          selector.add_pairs<false>(block_intervals, rows.first, columns, pairs);
        });
        if (!is_shared) return;
        update_block(other, [&](std::span<Interval> block_intervals) {
          selector.add_pairs<true>(block_intervals, columns.first, rows, pairs);
        });
      };
      for (size_t other = 0; other < blocks; ++other) {
        if (other >= first && other < own_block) continue;
        executor_.check_interrupt();
        const bool is_shared = other > own_block && other < last;
        filters_.rows == nullptr ? add_tiles(other, is_shared) : add_pairs(other, is_shared);
        add_progress((is_shared ? 2.0 : 1.0) * kBlockRows / static_cast<double>(blocks));
      }
    });
  }

  const Ids& failed_ids() const { return failed_ids_; }

 private:
  IntervalSelector make_selector() const {
    return {columns_, rows_, packed_, query_.target_weight, deviations_};
  }
  size_t get_block_size(size_t block) const {
    return std::min(kBlockRows, packed_.size() - block * kBlockRows);
  }

  static void prefetch(std::span<const Interval> intervals) {
    for (const Interval& interval : intervals) __builtin_prefetch(&interval, 1);
  }

  void add_progress(double rows) {
    const std::scoped_lock lock(mutex_);
    done_ += rows;
    executor_.report_progress(done_ / static_cast<double>(rows_.size()));
  }

  void finish_selection(IntervalSelector& selector, std::vector<Interval>& intervals,
                        size_t first) {
    for (size_t i = 0; i < intervals.size(); ++i) {
      if (intervals[i].count > 1024) executor_.check_interrupt();
      std::optional<double> reduced = selector.finish_selection(intervals[i], first + i);
      const Id id = rows_.id(first + i);
      if (reduced) {
        // All entries of a split row have the same result.
        __atomic_store(&query_.reduced_radii[id], &*reduced, __ATOMIC_RELAXED);
      } else {
        const std::scoped_lock lock(mutex_);
        failed_ids_.push_back(id);
      }
    }
  }

  const KthQuery& query_;
  const ShuffledColumns& columns_;
  const PackedMatrix& rows_;
  const PackedMatrix& packed_;
  PairFilters filters_;
  double deviations_;
  Executor& executor_;
  std::mutex mutex_;
  Buffer<Id> storage_;
  Ids failed_ids_;
  double done_ = 0;
};

// Whether listing the pairs up to the intervals' upper ends is faster than filtering whole tiles.
bool should_list_pairs(const KthQuery& query, const ShuffledColumns& columns,
                       const PackedMatrix& packed, size_t partner_count) {
  // In cycles: per query, per row of its ball, and saved per column. The second and third grow with
  // the cost of a pair.
  constexpr double kQueryCost = 6000, kRankCost = 50, kRankFactor = 10;
  constexpr double kFilterSaving = 0.2, kSavedFraction = 0.3, kMinPairCost = 1;
  const bool uses_bytes = PairFilter::should_quantize(packed, partner_count);
  const double cost = packed.cost();
  if (cost < kMinPairCost || !(uses_bytes || query.is_square())) return false;
  // Without 8-bit products, the saving comes from symmetry, which expensive pairs use anyway.
  const double saving =
      kFilterSaving + (uses_bytes || cost < kMinSymmetricCost ? kSavedFraction * cost : 0);
  const double fraction = query.target_weight / columns.get_weight_before(packed.size());
  return static_cast<double>(packed.size()) *
             (saving - fraction * (kRankCost + (uses_bytes ? kRankFactor * cost : 0))) >
         kQueryCost;
}

}  // namespace

void select_by_intervals(const Prefilter& prefilter, const KthQuery& query, Executor& executor) {
  const ShuffledColumns columns(query);
  const PackedMatrix packed(prefilter, query.rows, list_rows(columns.ids), executor);
  const size_t partner_count = query.query_ids.size() / (query.is_square() ? 2 : 1);
  const bool lists_pairs = should_list_pairs(query, columns, packed, partner_count);
  const PairFilter filter(packed, lists_pairs ? partner_count : 0, executor);
  const auto get_filters = [&](const PairFilter& rows) {
    return lists_pairs ? PairFilters{&rows, &filter} : PairFilters{};
  };
  const auto scan_asymmetric = [&](std::span<const Id> ids, double deviations) {
    constexpr size_t kQueryBlockRows = 1 << 15;  // bounds the packed copy of the queries
    Ids failed_ids;
    for (size_t first = 0; first < ids.size(); first += kQueryBlockRows) {
      const RowList block =
          list_rows(ids.subspan(first, std::min(kQueryBlockRows, ids.size() - first)));
      const PackedMatrix rows(prefilter, query.queries, block, executor);
      const PairFilter row_filter(rows, filter.has_bytes() ? packed.size() : 0, executor);
      SelectionPass pass(query, columns, rows, packed, get_filters(row_filter), deviations,
                         executor);
      pass.scan_asymmetric(0, rows.size());
      failed_ids.insert(failed_ids.end(), pass.failed_ids().begin(), pass.failed_ids().end());
    }
    return failed_ids;
  };

  Ids failed_ids;
  if (query.is_square()) {
    SelectionPass pass(query, columns, packed, packed, get_filters(filter), kDeviations, executor);
    const size_t whole_blocks = packed.size() / kBlockRows;
    size_t done = 0;
    if ((lists_pairs || packed.cost() >= kMinSymmetricCost) &&
        whole_blocks >= kMinSymmetricBlocks) {
      const size_t words = pass.scan_asymmetric(0, kBlockRows);
      // The intervals and the filter's copies share an allowance of the input's size.
      const size_t spare_bytes =
          packed.size() * packed.points().bytes(0).size() / (filter.has_bytes() ? 4 : 1);
      const size_t max_group_size =
          std::max((kMaxIntervalBytes + spare_bytes) / (words * sizeof(Id) * kBlockRows),
                   2 * executor.thread_count());
      for (done = 1; done < whole_blocks;) {
        const size_t groups = (whole_blocks - done + max_group_size - 1) / max_group_size;
        const size_t group = (whole_blocks - done) / groups;
        pass.scan_symmetric(done, done + group, words);
        done += group;
      }
    }
    pass.scan_asymmetric(done * kBlockRows, packed.size());
    failed_ids = pass.failed_ids();
  } else {
    failed_ids = scan_asymmetric(query.query_ids, kDeviations);
  }
  scan_asymmetric(failed_ids, kInfiniteDistance);
}

}  // namespace fairspread
