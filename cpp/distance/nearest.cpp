#include "distance/nearest.hpp"

#include <limits>
#include <map>
#include <mutex>
#include <numeric>

#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

constexpr float kNoValue = std::numeric_limits<float>::infinity();

// The two nearest picks of each row, by approximate reduced distances or distances.
struct Top2Scan {
  Buffer<float> first, second, sums;
  Buffer<int32_t> first_index;

  Top2Scan(const PackedMatrix& rows, const PackedMatrix& picks, bool as_distances,
           Executor& executor)
      : first(rows.padded_size(), kNoValue),
        second(first),
        sums(first.size(), 0),
        first_index(first.size(), 0) {
    constexpr size_t kTileRows = 16;
    constexpr size_t kBlockColumns = 192;
    Buffer<float> values(kTileRows * kBlockColumns);
    for (size_t begin = 0; begin < rows.size(); begin += kBlockColumns) {
      const size_t end = std::min(rows.size(), begin + kBlockColumns);
      const size_t count = PackedMatrix::pad_to_panels(end - begin);
      for (size_t pick = 0; pick < picks.size(); pick += kTileRows) {
        const size_t row_count = std::min(kTileRows, picks.size() - pick);
        picks.compute_tile(pick, row_count, rows, begin, end, values.data());
        if (as_distances)
          rows.prefilter().to_distances(rows.points().metric(), values.data(), row_count * count);
        kernels->update_top2(values.data(), row_count, count, pick,
                             {&first[begin], &second[begin], &first_index[begin]}, &sums[begin]);
        if (pick % 1024 == 1024 - kTileRows) executor.check_interrupt();
      }
    }
  }
};

// Calls visit(block) on packed blocks of `rows`. The second scan of a matrix keeps the blocks for
// later scans, so that rows that are scanned once are never copied in full.
template <class Visit>
void for_each_packed_block(const RowMatrix& rows, const PackedMatrix& picks, Executor& executor,
                           Visit visit) {
  // Large blocks amortize their overhead, but there must be enough of them for all threads.
  constexpr size_t kMinBlockRows = 192, kMinBlockCount = 64, kMaxNarrowFactor = 32,
                   kMaxWideFactor = 4;
  constexpr double kMaxNarrowCycles = 12;
  const size_t max_factor =
      rows.metric().cost() <= kMaxNarrowCycles ? kMaxNarrowFactor : kMaxWideFactor;
  const size_t block_rows =
      kMinBlockRows *
      std::clamp<size_t>(rows.size() / (kMinBlockRows * kMinBlockCount), 1, max_factor);
  const size_t block_count = (rows.size() + block_rows - 1) / block_rows;

  const Prefilter& prefilter = picks.prefilter();
  std::shared_ptr<const PackedBlocks> kept = rows.get_packed_blocks();
  if (kept && kept->prefilter != prefilter) kept.reset();
  std::shared_ptr<PackedBlocks> created;
  if (rows.count_scan() > 0 && !kept && prefilter.tile_kernel && rows.size() >= kMinBlockRows) {
    created = std::make_shared<PackedBlocks>(
        PackedBlocks{prefilter, std::vector<std::optional<PackedMatrix>>(block_count)});
  }
  const double row_cost =
      static_cast<double>(picks.size()) * picks.cost() + 4 * rows.metric().cost();
  executor.parallel_for_ranges(
      block_count, row_cost * static_cast<double>(block_rows), 1, [&](size_t begin, size_t end) {
        Executor serial_executor;
        for (size_t i = begin; i < end; ++i) {
          const RowList list = slice_rows(list_all_rows(rows), i * block_rows,
                                          std::min(rows.size(), (i + 1) * block_rows));
          if (kept) {
            visit(*kept->blocks[i]);
          } else if (created) {
            visit(created->blocks[i].emplace(created->prefilter, rows, list, serial_executor));
          } else {
            visit(PackedMatrix(prefilter, rows, list, serial_executor));
          }
        }
        executor.report_progress(static_cast<double>(end) / static_cast<double>(block_count));
      });
  if (created) rows.set_packed_blocks(std::move(created));
}

// Makes the scan's nearest pick exact for `rows` of the block, and writes their distances.
void refine_nearest(const PackedMatrix& block, const PackedMatrix& picks, const Ids& rows,
                    Top2Scan& scan, double* distances) {
  const ErrorBound error_bound = block.get_max_error_bound(picks);
  NearestFinder find_nearest_column;
  // Rows are grouped by pick, so that the exact distances fill whole vectors.
  Ids starts(picks.size() + 2);
  for (const Id row : rows) {
    if (scan.second[row] <= error_bound.get_ambiguous_max(scan.first[row]) &&
        !error_bound.preserves_order)
      scan.first_index[row] =
          static_cast<int32_t>(find_nearest_column(block, row, picks, picks.size()).index);
    ++starts[scan.first_index[row] + 2];
  }
  std::partial_sum(starts.begin(), starts.end(), starts.begin());
  Ids grouped(rows.size());
  for (const Id row : rows) grouped[starts[scan.first_index[row] + 1]++] = block.id(row);
  DistanceComputer computer;
  for (size_t pick = 0; pick < picks.size(); ++pick) {
    const RowList members = slice_rows(list_rows(grouped), starts[pick], starts[pick + 1]);
    if (members.count == 0) continue;
    const auto exact = computer.set_query(picks.points(), picks.id(pick))
                           .compute_distances(block.points(), members);
    for (size_t i = 0; i < members.count; ++i) distances[members.ids[i] - block.id(0)] = exact[i];
  }
}

}  // namespace

Neighbor NearestFinder::operator()(const PackedMatrix& rows, size_t row,
                                   const PackedMatrix& columns, size_t column_count) {
  const size_t padded_count = PackedMatrix::pad_to_panels(column_count) + kPanelRows;
  rows.compute_tile(row, 1, columns, 0, column_count, ensure_size(values_, padded_count));
  const WeightedValues<float> row_values{values_.data(), nullptr, column_count};
  const float min_value =
      kernels->select_float(row_values, 1, ensure_size(scratch_, 4 * padded_count));
  const ErrorBound error_bound = rows.get_error_bound(row, columns);
  const FilterResult filtered = kernels->filter_range(
      row_values, nullptr, 0, -kNoValue, error_bound.get_ambiguous_max(min_value), values_.data(),
      ensure_size(ambiguous_, padded_count));
  ids_.resize(error_bound.preserves_order ? 1 : filtered.kept);
  for (size_t i = 0; i < ids_.size(); ++i) ids_[i] = columns.id(ambiguous_[i]);
  const auto exact = computer_.set_query(rows.points(), rows.id(row))
                         .compute_distances(columns.points(), list_rows(ids_));
  const auto best = std::ranges::min_element(exact);
  return {ambiguous_[best - exact.begin()], *best};
}

void scan_nearest(const Prefilter& prefilter, const RowMatrix& rows, const RowMatrix& picks,
                  RowList pick_list, Executor& executor, int64_t* indices, double* distances) {
  const PackedMatrix packed_picks(prefilter, picks, pick_list, executor);
  for_each_packed_block(rows, packed_picks, executor, [&](const PackedMatrix& block) {
    Top2Scan scan(block, packed_picks, false, executor);
    refine_nearest(block, packed_picks, make_id_range(block.size()), scan, distances + block.id(0));
    std::copy_n(scan.first_index.begin(), block.size(), indices + block.id(0));
  });
}

UncoveredRows scan_uncovered(const Prefilter& prefilter, const RowMatrix& rows,
                             const RowMatrix& picks, const double* radii, double alpha,
                             Executor& executor) {
  const PackedMatrix packed_picks(prefilter, picks, list_all_rows(picks), executor);
  std::map<Id, UncoveredRows> parts;  // by their first rows
  std::mutex mutex;
  for_each_packed_block(rows, packed_picks, executor, [&](const PackedMatrix& block) {
    Top2Scan scan(block, packed_picks, false, executor);
    const ErrorBound error_bound = block.get_max_error_bound(packed_picks);
    Ids ambiguous;
    for (Id row = 0; row < block.size(); ++row) {
      const double threshold =
          rows.metric().to_reduced(alpha * radii[block.id(row)]) * prefilter.reduced_scale;
      const bool is_near = error_bound.get_upper(scan.first[row]) < threshold * (1 - 1e-9);
      if (!is_near) ambiguous.push_back(row);
    }
    Buffer<double> distances(block.size());
    refine_nearest(block, packed_picks, ambiguous, scan, distances.data());
    UncoveredRows part;
    for (const Id row : ambiguous) {
      if (!reaches_ratio(distances[row], radii[block.id(row)], alpha)) continue;
      part.ids.push_back(block.id(row));
      part.distances.push_back(distances[row]);
    }
    const std::scoped_lock lock(mutex);
    parts.emplace(block.id(0), std::move(part));
  });
  UncoveredRows all;
  for (const auto& [first, part] : parts) {
    all.ids.insert(all.ids.end(), part.ids.begin(), part.ids.end());
    all.distances.insert(all.distances.end(), part.distances.begin(), part.distances.end());
  }
  return all;
}

void scan_top2(const Prefilter& prefilter, const RowMatrix& rows, const RowMatrix& picks,
               bool summed, Executor& executor, int64_t* indices, double* nearest_distances,
               double* others) {
  const PackedMatrix packed_picks(prefilter, picks, list_all_rows(picks), executor);
  for_each_packed_block(rows, packed_picks, executor, [&](const PackedMatrix& block) {
    Top2Scan scan(block, packed_picks, summed, executor);
    if (!summed) {
      prefilter.to_distances(rows.metric(), scan.first.data(), block.padded_size());
      prefilter.to_distances(rows.metric(), scan.second.data(), block.padded_size());
    }
    for (size_t row = 0; row < block.size(); ++row) {
      indices[block.id(row)] = scan.first_index[row];
      nearest_distances[block.id(row)] = scan.first[row];
      others[block.id(row)] = summed ? scan.sums[row] - scan.first[row] : scan.second[row];
    }
  });
}

void compute_distances(const RowMatrix& queries, const RowMatrix& rows, Executor& executor,
                       double* out) {
  const double cost = static_cast<double>(rows.size()) * rows.metric().cost();
  executor.parallel_for_ranges(queries.size(), cost, 1, [&](size_t begin, size_t end) {
    DistanceComputer computer;
    for (size_t i = begin; i < end; ++i) {
      computer.set_query(queries, i)
          .compute_distances(rows, list_all_rows(rows), out + i * rows.size());
    }
  });
}

}  // namespace fairspread
