// The state behind `DistanceBackend` and `Solvers`, which _backends/protocol.py documents.
#pragma once

#include <memory>

#include "bindings/arrays.hpp"
#include "distance/prefilter.hpp"

namespace fairspread {

// All that the norms and the packed copy of a row matrix depend on.
struct DistanceSettings {
  Metric metric;
  Prefilter prefilter;

  bool operator==(const DistanceSettings&) const = default;
};

// Stored in a Python `RowMatrix`, and accessed with the GIL held.
struct PreparedRows {
  py::array values;
  std::shared_ptr<const RowMatrix> matrix = nullptr;
  const DistanceSettings* settings = nullptr;  // of `matrix`, which keeps them alive
};

class Backend {
 public:
  Backend(const py::object& spec, size_t thread_count, py::object progress_callback);

  const Prefilter& prefilter() const { return settings_->prefilter; }

  // Returns the native form of a Python `RowMatrix`, which is reused by all backends with equal
  // settings.
  std::shared_ptr<const RowMatrix> prepare_rows(const py::object& rows) const;

  // Calls function(executor) without the GIL, which is reacquired only to report progress and to
  // check for signals.
  template <class Function>
  auto run_without_gil(const Function& function) const {
    Executor executor(pools_, thread_count_, [this](double fraction) { poll_python(fraction); });
    const py::gil_scoped_release no_gil;
    return function(executor);
  }

 private:
  void poll_python(double fraction) const;
  std::shared_ptr<const RowMatrix> create_row_matrix(const py::array& values) const;

  py::object precomputed_matrix_;  // keeps the memory of `Metric::matrix` alive
  py::object progress_callback_;
  size_t thread_count_;
  mutable PoolCache pools_;
  std::shared_ptr<DistanceSettings> settings_ = std::make_shared<DistanceSettings>();
};

using BackendClass = py::class_<Backend, std::shared_ptr<Backend>>;

void bind_distances(BackendClass& backend_class);
void bind_solvers(py::module_& module, BackendClass& backend_class);

}  // namespace fairspread
