#include "radii/range_count.hpp"

#include "distance/pair_filter.hpp"
#include "index/pivot_filter.hpp"

namespace fairspread {
namespace {

struct RangeCounter {
  const Prefilter& prefilter;
  const RowMatrix& queries;
  const RowMatrix& rows;
  const double* thresholds;
  int64_t* counts;

  void count_rows(const Ids& query_ids, const Ids& row_ids, Executor& executor) const {
    const PackedMatrix packed_rows(prefilter, rows, list_rows(row_ids), executor);
    const PairFilter columns(packed_rows, query_ids.size(), executor);
    const size_t batch_size =
        std::min(PairFilter::kBlockRows,
                 PackedMatrix::pad_to_panels(query_ids.size() / (4 * executor.thread_count()) + 1));
    executor.parallel_for((query_ids.size() + batch_size - 1) / batch_size, [&](size_t task) {
      const size_t end = std::min(query_ids.size(), (task + 1) * batch_size);
      count_batch(slice_rows(list_rows(query_ids), task * batch_size, end), columns, executor);
      executor.report_progress(static_cast<double>(end) / static_cast<double>(query_ids.size()));
    });
  }

  // Each batch of queries is packed separately, so that its copy stays in the cache.
  void count_batch(RowList batch, const PairFilter& columns, Executor& executor) const {
    Executor serial_executor;
    const PackedMatrix packed(prefilter, queries, batch, serial_executor);
    const PairFilter filter(packed, columns.has_bytes() ? columns.packed().size() : 0,
                            serial_executor);
    // Approximate values in [min_values, block.limits] are ambiguous.
    PairFilter::Block block = filter.get_block(0);
    std::array<float, PairFilter::kBlockRows> min_values;
    for (size_t i = 0; i < batch.count; ++i) {
      const ErrorBound error_bound = packed.get_error_bound(i, columns.packed());
      const double reduced =
          rows.metric().to_reduced(thresholds[packed.id(i)]) * prefilter.reduced_scale;
      min_values[i] = ErrorBound::to_float(error_bound.get_lower(reduced));
      block.limits[i] = ErrorBound::to_float(error_bound.get_upper(reduced));
    }
    std::array<uint32_t, PairFilter::kBlockRows> hits = {};
    std::vector<Ids> ambiguous(batch.count);
    DistanceComputer computer;
    const auto refine_ambiguous = [&](size_t i) {
      computer.set_query(queries, packed.id(i));
      for (const double distance : computer.compute_distances(rows, list_rows(ambiguous[i])))
        hits[i] += distance < thresholds[packed.id(i)];
      ambiguous[i].clear();
    };
    Buffer<RowPair> storage;
    for (size_t index = 0; index < columns.count_blocks(); ++index) {
      executor.check_interrupt();
      const PairFilter::Block others = columns.get_block(index);
      for (const RowPair& pair : filter.find_pairs(block, columns, others, storage)) {
        if (pair.value < min_values[pair.row]) {
          ++hits[pair.row];
        } else if (pair.value <= block.limits[pair.row]) {
          ambiguous[pair.row].push_back(columns.packed().id(others.first + pair.column));
          if (ambiguous[pair.row].size() == PairFilter::kBlockRows) refine_ambiguous(pair.row);
        }
      }
    }
    for (size_t i = 0; i < batch.count; ++i) {
      if (!ambiguous[i].empty()) refine_ambiguous(i);
      counts[packed.id(i)] = hits[i];
    }
  }
};

}  // namespace

void count_within(const Prefilter& prefilter, const RowMatrix& queries, const RowMatrix& rows,
                  const double* thresholds, Executor& executor, int64_t* counts) {
  const RangeCounter counter{prefilter, queries, rows, thresholds, counts};
  const Ids query_ids = make_id_range(queries.size()), row_ids = make_id_range(rows.size());
  std::vector<double> reduced_radii(queries.size());
  for (const Id id : query_ids) reduced_radii[id] = rows.metric().to_reduced(thresholds[id]);
  const Ids remaining =
      visit_neighborhoods(prefilter, {queries, query_ids, rows, row_ids, reduced_radii, {}, 0, 1},
                          executor, [&](const Neighborhood& neighborhood) {
                            counter.count_rows(neighborhood.queries, neighborhood.rows, executor);
                          });
  if (!remaining.empty()) counter.count_rows(remaining, row_ids, executor);
}

}  // namespace fairspread
