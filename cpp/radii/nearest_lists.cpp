// Streaming top-k: each row appends the entries up to its threshold to a list, and lowers the
// threshold when the list has grown.
//
// Columns arrive in random order, so the threshold can be an upper confidence bound on the final
// one. A row whose list ends too short is repeated with thresholds that cannot be too low.
#include "radii/nearest_lists.hpp"

#include <bit>
#include <mutex>

#include "distance/pair_filter.hpp"
#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

constexpr double kDeviations = 3;

// A value and an id as one normal double, ordered by the value and then by the id.
constexpr uint64_t kKeyOffset = uint64_t{1} << 52;
double make_key(float value, Id id) {
  return std::bit_cast<double>((uint64_t{std::bit_cast<uint32_t>(value)} << 32 | id) + kKeyOffset);
}
float get_key_value(double key) {
  return std::bit_cast<float>(
      static_cast<uint32_t>((std::bit_cast<uint64_t>(key) - kKeyOffset) >> 32));
}
Id get_key_id(double key) { return static_cast<Id>(std::bit_cast<uint64_t>(key)); }

// One thread's buffers.
struct Workspace {
  Buffer<RowPair> pairs;
  Buffer<double> scratch;
};

// The lists of one block of rows.
class BlockLists {
 public:
  // `keys` has `get_capacity(count)` elements per row, and one panel of padding.
  BlockLists(const PairFilter::Block& block, const PackedMatrix& columns, size_t count,
             bool is_speculative, double* keys)
      : block_(block),
        columns_(columns),
        count_(count),
        capacity_(get_capacity(count)),
        is_speculative_(is_speculative),
        keys_(keys) {
    block_.limits.fill(kSaturation);
    lists_.fill({make_key(kSaturation, std::numeric_limits<Id>::max()), 0,
                 static_cast<uint32_t>(capacity_)});
  }

  static size_t get_capacity(size_t count) { return count + count / 4 + 2 * kPanelRows; }

  PairFilter::Block get_block() {
    const std::scoped_lock lock(mutex_);
    return block_;
  }

  // Adds the pairs with `other`. If `kIsTransposed`, this block is their columns.
  template <bool kIsTransposed>
  void add_pairs(std::span<const RowPair> pairs, const PairFilter::Block& other,
                 Buffer<double>& scratch) {
    const std::scoped_lock lock(mutex_);
    seen_count_ += other.count;
    const size_t rank = compute_threshold_rank();
    for (const RowPair& pair : pairs) {
      const size_t row = kIsTransposed ? pair.column : pair.row;
      if (pair.value > block_.limits[row]) continue;
      const double key =
          make_key(pair.value, columns_.id(other.first + (kIsTransposed ? pair.row : pair.column)));
      List& list = lists_[row];
      keys_[row * capacity_ + list.size] = key;
      list.size += key <= list.threshold;
      if (list.size == list.truncate_at) truncate_list(row, rank, scratch);
    }
  }

  // Returns the ids of the rows whose lists are too short.
  Ids write_lists(const PackedMatrix& rows, Buffer<double>& scratch, float* values, Id* ids) {
    Ids failed_ids;
    for (size_t row = 0; row < block_.count; ++row) {
      const Id id = rows.id(block_.first + row);
      if (lists_[row].size < count_) {
        failed_ids.push_back(id);
        continue;
      }
      truncate_list(row, count_, scratch);
      const std::span keys(keys_ + row * capacity_, count_);
      std::ranges::transform(keys, values + id * count_, get_key_value);
      std::ranges::transform(keys, ids + id * count_, get_key_id);
    }
    return failed_ids;
  }

 private:
  struct List {
    double threshold;  // the list has every key so far up to this one
    uint32_t size, truncate_at;
  };

  // An upper confidence bound on the number of final entries among the columns so far.
  size_t compute_threshold_rank() const {
    if (!is_speculative_) return count_;
    const double fraction = static_cast<double>(seen_count_) / static_cast<double>(columns_.size());
    const double mean = fraction * static_cast<double>(count_);
    // The constant allows for the skew of small counts, and for the row itself.
    const double bound = mean + kDeviations * std::sqrt(mean * (1 - fraction)) + kDeviations + 2;
    return std::min(count_, static_cast<size_t>(bound));
  }

  void truncate_list(size_t row, size_t rank, Buffer<double>& scratch) {
    List& list = lists_[row];
    list.truncate_at = std::min(capacity_, rank + rank / 2 + kPanelRows);
    if (list.size <= rank) return;
    double* keys = keys_ + row * capacity_;
    const double threshold =
        kernels->select_double({keys, nullptr, list.size}, static_cast<double>(rank),
                               ensure_size(scratch, 4 * (capacity_ + kPanelRows)));
    size_t kept = 0;
    for (const double key : std::span(keys, list.size)) {
      keys[kept] = key;
      kept += key <= threshold;
    }
    list.threshold = threshold;
    list.size = rank;
    block_.limits[row] = get_key_value(threshold);
  }

  PairFilter::Block block_;
  const PackedMatrix& columns_;
  size_t count_, capacity_, seen_count_ = 0;
  bool is_speculative_;
  double* keys_;
  std::array<List, PairFilter::kBlockRows> lists_;
  std::mutex mutex_;
};

// Returns the ids of the rows that must be repeated.
Ids scan_symmetric(const PairFilter& filter, size_t count, Executor& executor, float* values,
                   Id* ids) {
  const size_t block_count = filter.count_blocks();
  const size_t block_keys = PairFilter::kBlockRows * BlockLists::get_capacity(count) + kPanelRows;
  Buffer<double> keys(block_count * block_keys);
  std::vector<std::optional<BlockLists>> blocks(block_count);
  const auto join_blocks = [&](size_t own, size_t other, Workspace& workspace) {
    const auto rows = blocks[own]->get_block(), columns = blocks[other]->get_block();
    const auto pairs = filter.find_pairs(rows, filter, columns, workspace.pairs);
    blocks[own]->add_pairs<false>(pairs, columns, workspace.scratch);
    if (other != own) blocks[other]->add_pairs<true>(pairs, rows, workspace.scratch);
  };
  // The diagonal comes first, so that every row has a threshold afterwards.
  executor.parallel_for(block_count, [&](size_t own) {
    blocks[own].emplace(filter.get_block(own), filter.packed(), count, true,
                        &keys[own * block_keys]);
    Workspace workspace;
    join_blocks(own, own, workspace);
  });
  std::atomic<size_t> done = 0;
  executor.parallel_for(block_count, [&](size_t own) {
    Workspace workspace;
    for (size_t other = own + 1; other < block_count; ++other) {
      executor.check_interrupt();
      join_blocks(own, other, workspace);
      executor.report_progress(static_cast<double>(done += 2) /
                               static_cast<double>(block_count * block_count));
    }
  });
  Ids failed_ids;
  std::mutex mutex;
  executor.parallel_for(block_count, [&](size_t own) {
    Buffer<double> scratch;
    const Ids failed = blocks[own]->write_lists(filter.packed(), scratch, values, ids);
    const std::scoped_lock lock(mutex);
    failed_ids.insert(failed_ids.end(), failed.begin(), failed.end());
  });
  return failed_ids;
}

void scan_asymmetric(const Ids& row_ids, const PairFilter& columns, size_t count,
                     Executor& executor, float* values, Id* ids) {
  const PackedMatrix& packed = columns.packed();
  const size_t batch = choose_scan_batch_size(row_ids.size(), executor);
  executor.parallel_for((row_ids.size() + batch - 1) / batch, [&](size_t task) {
    const RowList list =
        slice_rows(list_rows(row_ids), task * batch, std::min(row_ids.size(), (task + 1) * batch));
    const PackedMatrix rows(packed.prefilter(), packed.points(), list, executor);
    const PairFilter filter(rows, packed.size(), executor);
    Buffer<double> keys(list.count * BlockLists::get_capacity(count) + kPanelRows);
    BlockLists lists(filter.get_block(0), packed, count, false, keys.data());
    Workspace workspace;
    for (size_t other = 0; other < columns.count_blocks(); ++other) {
      executor.check_interrupt();
      const PairFilter::Block block = columns.get_block(other);
      lists.add_pairs<false>(filter.find_pairs(lists.get_block(), columns, block, workspace.pairs),
                             block, workspace.scratch);
    }
    lists.write_lists(rows, workspace.scratch, values, ids);
  });
}

}  // namespace

void find_nearest_lists(const PackedMatrix& packed, size_t count, Executor& executor, float* values,
                        Id* ids) {
  const PairFilter filter(packed, packed.size() / 2, executor);
  scan_asymmetric(scan_symmetric(filter, count, executor, values, ids), filter, count, executor,
                  values, ids);
}

}  // namespace fairspread
