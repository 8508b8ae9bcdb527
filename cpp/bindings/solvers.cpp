// The methods of `Solvers`.
#include "solvers/solvers.hpp"

#include <cstdlib>

#include "bindings/backend.hpp"
#include "cover/set_cover.hpp"
#include "tabu/objective.hpp"
#include "tabu/search.hpp"

namespace fairspread {
namespace {

Quotas to_quotas(const py::object& quotas) {
  return {quotas.attr("k").cast<size_t>(), read_ids(quotas, "groups"), read_ids(quotas, "low"),
          read_ids(quotas, "high")};
}

class Solvers {
 public:
  using Rows = const py::object&;

  explicit Solvers(std::shared_ptr<const Backend> backend) : backend_(std::move(backend)) {}

  py::tuple traverse_farthest_first(Rows rows, const IndexArray& start, size_t k,
                                    double min_distance) const {
    const Traversal result = run_solver(rows, [&](const SolverContext& context) {
      return fairspread::traverse_farthest_first(context, list_all_rows(context.points),
                                                 to_ids(start), k, min_distance);
    });
    return py::make_tuple(to_array<int64_t>(result.picks), to_array<double>(result.distances));
  }

  IndexArray find_region_centers(Rows rows, const DoubleArray& radii, const IndexArray& order,
                                 double factor) const {
    return to_array<int64_t>(
        run_solver(rows, fairspread::find_region_centers, to_span(radii), to_ids(order), factor));
  }

  IndexArray assign_regions(Rows rows, const IndexArray& centers, const DoubleArray& radii,
                            double alpha) const {
    IndexArray regions(py::len(rows));
    run_solver(rows, fairspread::assign_regions, to_ids(centers), to_span(radii), alpha,
               regions.mutable_data());
    return regions;
  }

  IndexArray complete_selection(Rows rows, const py::object& quotas, const IndexArray& start,
                                const std::optional<ContiguousArray<uint8_t>>& allowed) const {
    return to_array<int64_t>(run_solver(rows, fairspread::complete_selection, to_quotas(quotas),
                                        to_ids(start), to_span(allowed)));
  }

  IndexArray complete_greedily(Rows rows, const IndexArray& start, size_t k,
                               const std::string& objective) const {
    const auto solver = find_objective(objective).complete_greedily;
    if (solver == nullptr)
      throw std::invalid_argument("Objective '" + objective + "' has no greedy completion.");
    return to_array<int64_t>(run_solver(rows, solver, to_ids(start), k));
  }

  IndexArray complete_outside_balls(Rows rows, const py::object& quotas, const IndexArray& centers,
                                    const DoubleArray& radii) const {
    return to_array<int64_t>(run_solver(rows, fairspread::complete_outside_balls, to_quotas(quotas),
                                        to_ids(centers), to_span(radii)));
  }

  IndexArray select_greedy_pairs(Rows rows, size_t k) const {
    return to_array<int64_t>(run_solver(rows, fairspread::select_greedy_pairs, k));
  }

  py::tuple solve_fmmd_s(Rows rows, const py::object& quotas, const IndexArray& fallback,
                         double eps) const {
    const auto [picks, finished] =
        run_solver(rows, fairspread::solve_fmmd_s, to_quotas(quotas), to_ids(fallback), eps);
    return py::make_tuple(to_array<int64_t>(picks), finished);
  }

  IndexArray solve_max_sum_local_search(Rows rows, const py::object& quotas, double eps) const {
    return to_array<int64_t>(
        run_solver(rows, fairspread::solve_max_sum_local_search, to_quotas(quotas), eps));
  }

  IndexArray solve_sum_min_coreset(Rows rows, const py::object& quotas,
                                   const IndexArray& fallback) const {
    return to_array<int64_t>(
        run_solver(rows, fairspread::solve_sum_min_coreset, to_quotas(quotas), to_ids(fallback)));
  }

  py::tuple run_local_search(const py::object& task) const {
    const Quotas quotas = to_quotas(task.attr("quotas"));
    const auto radii = task.attr("radii").cast<DoubleArray>();
    const SearchOptions options{
        .alpha = task.attr("alpha").cast<double>(),
        .objective = task.attr("objective").cast<std::string>(),
        .start = read_ids(task, "start"),
        .fixed_count = task.attr("fixed_count").cast<size_t>(),
        .fixed_weight = task.attr("fixed_weight").cast<double>(),
        .optimize_objective = task.attr("optimize_objective").cast<bool>(),
        .effort = task.attr("effort").cast<double>(),
        .improvement_budget = task.attr("improvement_budget").cast<double>(),
        .margin_alpha = task.attr("margin_alpha").cast<double>(),
        .min_diversity_ratio = task.attr("min_diversity_ratio").cast<double>(),
        .time_limit = task.attr("time_limit").cast<double>(),
        .seed = task.attr("seed").cast<uint64_t>(),
        .verify = std::getenv("FAIRSPREAD_AUDIT") != nullptr};
    const auto clients = backend_->prepare_rows(task.attr("clients"));
    const SearchResult result =
        run_solver(task.attr("candidates"), [&](const SolverContext& context) {
          return run_tabu_search(context.prefilter,
                                 {options, context.points, quotas, *clients, to_span(radii)},
                                 context.executor);
        });
    return py::make_tuple(to_array<int64_t>(result.picks), result.uncovered_count == 0);
  }

  std::optional<IndexArray> solve_set_cover(const py::object& task) const {
    const Quotas quotas = to_quotas(task.attr("quotas"));
    const auto neighbors = task.attr("neighbors").cast<ContiguousArray<int32_t>>();
    const auto ratios = task.attr("ratios").cast<ContiguousArray<float>>();
    const auto radii = task.attr("radii").cast<DoubleArray>();
    const auto client_mask = task.attr("client_mask").cast<ContiguousArray<uint8_t>>();
    const auto candidate_mask = task.attr("candidate_mask").cast<ContiguousArray<uint8_t>>();
    const CoverTask cover_task{
        .neighbors = reinterpret_cast<const Id*>(neighbors.data()),
        .ratios = ratios.data(),
        .row_count = static_cast<size_t>(ratios.shape(0)),
        .neighbor_count = static_cast<size_t>(ratios.shape(1)),
        .radii = to_span(radii),
        .is_client = to_span(client_mask),
        .is_candidate = to_span(candidate_mask),
        .quotas = quotas,
        .alpha = task.attr("alpha").cast<double>(),
        .start = read_ids(task, "start"),
        .fixed_count = task.attr("fixed_count").cast<size_t>(),
        .goal = static_cast<CoverTask::Goal>(task.attr("goal").cast<uint8_t>()),
        .effort = task.attr("effort").cast<double>(),
        .time_limit = task.attr("time_limit").cast<double>(),
        .seed = task.attr("seed").cast<uint64_t>()};
    const std::optional<Ids> picks = backend_->run_without_gil(
        [&](Executor& executor) { return fairspread::solve_set_cover(cover_task, executor); });
    return picks ? std::optional(to_array<int64_t>(*picks)) : std::nullopt;
  }

 private:
  // Calls solver(context, arguments...) without the GIL.
  template <class Solver, class... Arguments>
  std::invoke_result_t<Solver, const SolverContext&, const Arguments&...> run_solver(
      Rows rows, Solver solver, const Arguments&... arguments) const {
    const auto matrix = backend_->prepare_rows(rows);
    return backend_->run_without_gil([&](Executor& executor) {
      return solver(SolverContext{backend_->prefilter(), *matrix, executor}, arguments...);
    });
  }

  std::shared_ptr<const Backend> backend_;
};

}  // namespace

void bind_solvers(py::module_& module, BackendClass& backend_class) {
  using namespace py::literals;
  py::class_<Solvers>(module, "Solvers")
      .def("traverse_farthest_first", &Solvers::traverse_farthest_first, "rows"_a, "start"_a, "k"_a,
           "min_distance"_a)
      .def("find_region_centers", &Solvers::find_region_centers, "rows"_a, "radii"_a, "order"_a,
           "factor"_a)
      .def("assign_regions", &Solvers::assign_regions, "rows"_a, "centers"_a, "radii"_a, "alpha"_a)
      .def("complete_selection", &Solvers::complete_selection, "rows"_a, "quotas"_a, "start"_a,
           "allowed"_a)
      .def("complete_greedily", &Solvers::complete_greedily, "rows"_a, "start"_a, "k"_a,
           "objective"_a)
      .def("complete_outside_balls", &Solvers::complete_outside_balls, "rows"_a, "quotas"_a,
           "centers"_a, "radii"_a)
      .def("select_greedy_pairs", &Solvers::select_greedy_pairs, "rows"_a, "k"_a)
      .def("solve_fmmd_s", &Solvers::solve_fmmd_s, "rows"_a, "quotas"_a, "fallback"_a, "eps"_a)
      .def("solve_max_sum_local_search", &Solvers::solve_max_sum_local_search, "rows"_a, "quotas"_a,
           "eps"_a)
      .def("solve_sum_min_coreset", &Solvers::solve_sum_min_coreset, "rows"_a, "quotas"_a,
           "fallback"_a)
      .def("solve_set_cover", &Solvers::solve_set_cover, "task"_a)
      .def("run_local_search", &Solvers::run_local_search, "task"_a);
  backend_class.def("create_solvers",
                    [](const std::shared_ptr<Backend>& backend) { return Solvers(backend); });
}

}  // namespace fairspread
