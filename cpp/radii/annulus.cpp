// Range counts and range queries, from which radii over partitioned data are assembled.
#include <bit>

#include "index/pivot_filter.hpp"
#include "radii/radii.hpp"
#include "runtime/random.hpp"
#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

// Equal distances share one entry, so that ties do not increase the size of the result.
class AnnulusBuilder {
 public:
  AnnulusBuilder(Annulus& annulus, double low, double high)
      : annulus_(annulus), low_(low), high_(high) {}

  void add(double distance, double weight) {
    if (distance < low_) annulus_.below += weight;
    if (distance < low_ || distance > high_) return;
    if (2 * annulus_.distances.size() >= table_.size()) {
      table_.assign(std::max<size_t>(256, 4 * table_.size()), 0);
      for (Id i = 0; i < annulus_.distances.size(); ++i) find_entry(annulus_.distances[i]) = i + 1;
    }
    Id& entry = find_entry(distance);
    if (entry == 0) {
      annulus_.distances.push_back(distance);
      annulus_.weights.push_back(0);
      entry = static_cast<Id>(annulus_.distances.size());
    }
    annulus_.weights[entry - 1] += weight;
  }

 private:
  Id& find_entry(double distance) {
    for (uint64_t hash = mix_bits(std::bit_cast<uint64_t>(distance));; ++hash) {
      Id& entry = table_[hash & (table_.size() - 1)];
      if (entry == 0 || annulus_.distances[entry - 1] == distance) return entry;
    }
  }

  Annulus& annulus_;
  double low_, high_;
  Ids table_;  // hash table of 1-based indices into the annulus
};

struct QueryState {
  AnnulusBuilder builder;
  float min_value, max_value;  // approximate values outside this range are outside the annulus
  Ids ambiguous = {};
};

struct AnnulusTask {
  const Prefilter& prefilter;
  const RowMatrix& queries;
  const RowMatrix& rows;
  std::span<const double> weights;
  const double* low;
  const double* high;
};

void search_rows(const AnnulusTask& task, const Ids& query_ids, const Ids& row_ids,
                 Executor& executor, std::vector<Annulus>& result) {
  const auto to_reduced = [&](double distance) {
    return task.rows.metric().to_reduced(distance) * task.prefilter.reduced_scale;
  };
  const PackedMatrix packed_queries(task.prefilter, task.queries, list_rows(query_ids), executor);
  const PackedMatrix columns(task.prefilter, task.rows, list_rows(row_ids), executor);
  const bool weighted = !task.weights.empty();
  std::vector<double> weights = gather(task.weights, weighted ? row_ids : Ids());
  weights.resize(weights.size() + kPanelRows);
  const size_t batch = choose_scan_batch_size(packed_queries.size(), executor);
  executor.parallel_for((packed_queries.size() + batch - 1) / batch, [&](size_t task_index) {
    const size_t first = task_index * batch;
    const size_t last = std::min(packed_queries.size(), first + batch);
    std::vector<QueryState> states;
    for (size_t i = first; i < last; ++i) {
      const ErrorBound error_bound = packed_queries.get_error_bound(i, columns);
      const Id id = query_ids[i];
      states.push_back({{result[id], task.low[id], task.high[id]},
                        ErrorBound::to_float(error_bound.get_lower(to_reduced(task.low[id]))),
                        ErrorBound::to_float(error_bound.get_upper(to_reduced(task.high[id])))});
    }
    DistanceComputer computer;
    Buffer<float> kept_values;
    Buffer<Id> kept;
    const auto add_values = [&](size_t i, size_t column, float* values, size_t count) {
      auto& [builder, min_value, max_value, ambiguous] = states[i - first];
      const FilterResult part = kernels->filter_range(
          {values, weighted ? &weights[column] : nullptr, count}, nullptr, static_cast<Id>(column),
          min_value, max_value, ensure_size(kept_values, count + kPanelRows),
          ensure_size(kept, count + kPanelRows));
      result[query_ids[i]].below += part.below;
      for (size_t j = 0; j < part.kept; ++j) ambiguous.push_back(row_ids[kept[j]]);
      if (ambiguous.size() < 32 && column + count < columns.size()) return;
      const auto exact = computer.set_query(task.queries, query_ids[i])
                             .compute_distances(task.rows, list_rows(ambiguous));
      for (size_t j = 0; j < ambiguous.size(); ++j) {
        builder.add(exact[j], weighted ? task.weights[ambiguous[j]] : 1);
      }
      ambiguous.clear();
    };
    packed_queries.scan_rows(first, last, columns, executor, add_values);
    executor.report_progress(static_cast<double>(last) /
                             static_cast<double>(packed_queries.size()));
  });
}

}  // namespace

std::vector<Annulus> search_annulus(const Prefilter& prefilter, const RowMatrix& queries,
                                    const RowMatrix& rows, std::span<const double> weights,
                                    const double* low, const double* high, Executor& executor) {
  const AnnulusTask task{prefilter, queries, rows, weights, low, high};
  std::vector<Annulus> result(queries.size());
  const Ids query_ids = make_id_range(queries.size());
  const Ids row_ids = make_id_range(rows.size());
  std::vector<double> values;
  for (const Id id : query_ids) values.push_back(rows.metric().to_reduced(high[id]));
  const RangeQueries range_queries{queries, query_ids, rows, row_ids, values, {}, 0, 1};
  const Ids remaining = visit_neighborhoods(
      prefilter, range_queries, executor, [&](const Neighborhood& neighborhood) {
        search_rows(task, neighborhood.queries, neighborhood.rows, executor, result);
      });
  if (!remaining.empty()) search_rows(task, remaining, row_ids, executor, result);
  return result;
}

}  // namespace fairspread
