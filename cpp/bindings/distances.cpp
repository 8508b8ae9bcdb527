// The methods of `DistanceBackend`.
#include "bindings/backend.hpp"
#include "distance/distance_sums.hpp"
#include "distance/pair_filter.hpp"
#include "index/nearest_centers.hpp"
#include "radii/neighbor_graph.hpp"
#include "radii/radii.hpp"
#include "radii/range_count.hpp"
#include "solvers/select_k.hpp"

namespace fairspread {
namespace methods {
namespace {

using Rows = const py::object&;

DoubleArray compute_distances(const Backend& backend, Rows queries, Rows rows) {
  const auto from = backend.prepare_rows(queries), to = backend.prepare_rows(rows);
  DoubleArray table({from->size(), to->size()});
  backend.run_without_gil([&](Executor& executor) {
    fairspread::compute_distances(*from, *to, executor, table.mutable_data());
  });
  return table;
}

double sum_pair_distances(const Backend& backend, Rows rows) {
  const auto matrix = backend.prepare_rows(rows);
  return backend.run_without_gil([&](Executor& executor) {
    return fairspread::sum_pair_distances(*matrix, list_all_rows(*matrix), executor);
  });
}

py::tuple find_nearest(const Backend& backend, Rows rows, Rows centers) {
  const auto from = backend.prepare_rows(rows), to = backend.prepare_rows(centers);
  IndexArray indices(from->size());
  DoubleArray distances(from->size());
  backend.run_without_gil([&](Executor& executor) {
    fairspread::find_nearest(backend.prefilter(), *from, *to, list_all_rows(*to), executor,
                             indices.mutable_data(), distances.mutable_data());
  });
  return py::make_tuple(indices, distances);
}

py::tuple find_uncovered(const Backend& backend, Rows rows, Rows centers, const DoubleArray& radii,
                         double alpha) {
  const auto from = backend.prepare_rows(rows), to = backend.prepare_rows(centers);
  const UncoveredRows found = backend.run_without_gil([&](Executor& executor) {
    return fairspread::find_uncovered(backend.prefilter(), *from, *to, radii.data(), alpha,
                                      executor);
  });
  return py::make_tuple(to_array<int64_t>(found.ids), to_array<double>(found.distances));
}

DoubleArray find_kth_distances(const Backend& backend, Rows queries, Rows rows,
                               const std::optional<DoubleArray>& weights, double target_weight) {
  const auto from = backend.prepare_rows(queries), to = backend.prepare_rows(rows);
  DoubleArray radii(from->size());
  backend.run_without_gil([&](Executor& executor) {
    fairspread::find_kth_distances(backend.prefilter(), *from, *to, to_span(weights), target_weight,
                                   executor, radii.mutable_data());
  });
  return radii;
}

py::tuple find_neighbor_graph(const Backend& backend, Rows rows,
                              const std::optional<DoubleArray>& weights, double target_weight,
                              size_t count) {
  const auto matrix = backend.prepare_rows(rows);
  if (count < 1 || count > matrix->size())
    throw std::invalid_argument("count must be between 1 and the number of rows.");
  DoubleArray radii(matrix->size());
  ContiguousArray<int32_t> indices({matrix->size(), count});
  ContiguousArray<float> ratios({matrix->size(), count});
  const NeighborGraph graph{count, radii.mutable_data(), indices.mutable_data(),
                            ratios.mutable_data()};
  backend.run_without_gil([&](Executor& executor) {
    fairspread::find_neighbor_graph(backend.prefilter(), *matrix, to_span(weights), target_weight,
                                    executor, graph);
  });
  return py::make_tuple(radii, indices, ratios);
}

IndexArray count_within(const Backend& backend, Rows queries, Rows rows,
                        const DoubleArray& thresholds) {
  const auto from = backend.prepare_rows(queries), to = backend.prepare_rows(rows);
  IndexArray counts(from->size());
  backend.run_without_gil([&](Executor& executor) {
    fairspread::count_within(backend.prefilter(), *from, *to, thresholds.data(), executor,
                             counts.mutable_data());
  });
  return counts;
}

py::tuple search_annulus(const Backend& backend, Rows queries, Rows rows,
                         const std::optional<DoubleArray>& weights, const DoubleArray& lower,
                         const DoubleArray& upper) {
  const auto from = backend.prepare_rows(queries), to = backend.prepare_rows(rows);
  std::vector<double> weights_below, distances, distance_weights;
  std::vector<int64_t> sizes;
  backend.run_without_gil([&](Executor& executor) {
    for (const Annulus& annulus :
         fairspread::search_annulus(backend.prefilter(), *from, *to, to_span(weights), lower.data(),
                                    upper.data(), executor)) {
      weights_below.push_back(annulus.below);
      sizes.push_back(std::ssize(annulus.distances));
      distances.insert(distances.end(), annulus.distances.begin(), annulus.distances.end());
      distance_weights.insert(distance_weights.end(), annulus.weights.begin(),
                              annulus.weights.end());
    }
  });
  return py::make_tuple(to_array<double>(weights_below), to_array<int64_t>(sizes),
                        to_array<double>(distances), to_array<double>(distance_weights));
}

py::tuple estimate_top2(const Backend& backend, Rows rows, Rows centers, bool sum_others) {
  const auto from = backend.prepare_rows(rows), to = backend.prepare_rows(centers);
  IndexArray indices(from->size());
  DoubleArray nearest(from->size()), others(from->size());
  backend.run_without_gil([&](Executor& executor) {
    fairspread::estimate_top2(backend.prefilter(), *from, *to, sum_others, executor,
                              indices.mutable_data(), nearest.mutable_data(),
                              others.mutable_data());
  });
  return py::make_tuple(indices, nearest, others);
}

IndexArray select_k_per_group(const Backend& backend, const DoubleArray& scores,
                              const IndexArray& groups, const IndexArray& counts) {
  return to_array<int64_t>(backend.run_without_gil([&](Executor& executor) {
    return fairspread::select_k_per_group(to_span(scores), to_span(groups), to_span(counts),
                                          executor);
  }));
}

// For tests of the error bound; _core.pyi describes the result.
DoubleArray compute_prefilter_bounds(const Backend& backend, Rows queries, Rows rows,
                                     const std::string& kind) {
  const auto from = backend.prepare_rows(queries), to = backend.prepare_rows(rows);
  const Metric& metric = to->metric();
  Prefilter prefilter = backend.prefilter();
  if (kind == "rounded") {
    prefilter.tile_kernel.reset();
  } else if (kind == "float32" && metric.has_axes()) {
    prefilter.tile_kernel = metric.is_squared() ? TileKernel::kSquares : TileKernel::kAbsolutes;
  } else if (kind == "int16" && metric.is_squared()) {
    prefilter.tile_kernel = TileKernel::kIntegerDot;
  } else if (kind != "tuned") {
    throw std::invalid_argument("This metric has no prefilter of kind '" + kind + "'.");
  }
  Executor executor;
  const PackedMatrix packed_queries(prefilter, *from, list_all_rows(*from), executor);
  const PackedMatrix packed_rows(prefilter, *to, list_all_rows(*to), executor);
  Buffer<float> approximate(packed_rows.padded_size());
  Buffer<double> exact(to->size());
  DoubleArray result({from->size(), to->size(), size_t{2}, size_t{3}});
  double* out = result.mutable_data();
  for (size_t i = 0; i < from->size(); ++i) {
    packed_queries.compute_tile(i, 1, packed_rows, 0, to->size(), approximate.data());
    DistanceComputer().set_query(*from, i).compute_reduced(*to, list_all_rows(*to), exact.data());
    const ErrorBound bound = packed_queries.get_error_bound(i, packed_rows);
    for (size_t j = 0; j < to->size(); ++j) {
      const double values[] = {exact[j] * prefilter.reduced_scale, approximate[j]};
      for (size_t side = 0; side < 2; ++side) {
        *out++ = bound.get_lower(values[1 - side]);
        *out++ = values[side];
        *out++ = bound.get_upper(values[1 - side]);
      }
    }
  }
  return result;
}

// For tests of the 8-bit lower bound; _core.pyi describes the result.
ContiguousArray<float> find_close_pairs(const Backend& backend, Rows rows,
                                        const ContiguousArray<float>& limits) {
  const auto matrix = backend.prepare_rows(rows);
  const size_t n = matrix->size();
  if (!matrix->metric().is_squared() || n > PairFilter::kBlockRows || to_span(limits).size() != n)
    throw std::invalid_argument("rows must be at most 256 Euclidean rows, with one limit each.");
  Prefilter prefilter = backend.prefilter();
  prefilter.tile_kernel = TileKernel::kIntegerDot;
  Executor executor;
  const PackedMatrix packed(prefilter, *matrix, list_all_rows(*matrix), executor);
  const PairFilter filter(packed, std::numeric_limits<size_t>::max(), executor);
  PairFilter::Block block = filter.get_block(0);
  std::ranges::copy(to_span(limits), block.limits.begin());
  ContiguousArray<float> values({n, n});
  std::fill_n(values.mutable_data(), n * n, std::numeric_limits<float>::infinity());
  Buffer<RowPair> storage;
  for (const RowPair& pair : filter.find_pairs(block, filter, block, storage))
    values.mutable_at(pair.row, pair.column) = pair.value;
  return values;
}

}  // namespace
}  // namespace methods

void bind_distances(BackendClass& backend_class) {
  using namespace py::literals;
  backend_class.def("compute_distances", &methods::compute_distances, "queries"_a, "rows"_a)
      .def("sum_pair_distances", &methods::sum_pair_distances, "rows"_a)
      .def("find_nearest", &methods::find_nearest, "rows"_a, "centers"_a)
      .def("find_uncovered", &methods::find_uncovered, "rows"_a, "centers"_a, "radii"_a, "alpha"_a)
      .def("find_kth_distances", &methods::find_kth_distances, "queries"_a, "rows"_a, "weights"_a,
           "target_weight"_a)
      .def("find_neighbor_graph", &methods::find_neighbor_graph, "rows"_a, "weights"_a,
           "target_weight"_a, "count"_a)
      .def("count_within", &methods::count_within, "queries"_a, "rows"_a, "thresholds"_a)
      .def("search_annulus", &methods::search_annulus, "queries"_a, "rows"_a, "weights"_a,
           "lower"_a, "upper"_a)
      .def("estimate_top2", &methods::estimate_top2, "rows"_a, "centers"_a, "sum_others"_a)
      .def("select_k_per_group", &methods::select_k_per_group, "scores"_a, "groups"_a, "counts"_a)
      .def("find_close_pairs", &methods::find_close_pairs, "rows"_a, "limits"_a)
      .def("compute_prefilter_bounds", &methods::compute_prefilter_bounds, "queries"_a, "rows"_a,
           "kind"_a);
}

}  // namespace fairspread
