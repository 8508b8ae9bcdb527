#include "bindings/backend.hpp"

#include <cstdlib>

#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

ElementType get_element_type(const py::array& array) {
  if (array.dtype().kind() != 'f') return ElementType::kUint64;
  return array.itemsize() == 4 ? ElementType::kFloat32 : ElementType::kFloat64;
}

PrecomputedMatrix to_matrix(const py::array& array, size_t row_count, bool symmetric) {
  const bool condensed = array.ndim() == 1;
  return {static_cast<const char*>(array.data()),
          condensed ? 0 : array.strides(0),
          array.strides(condensed ? 0 : 1),
          row_count,
          get_element_type(array),
          condensed,
          symmetric};
}

RowView to_row_view(const py::array& values, const Metric& metric) {
  const auto width =
      static_cast<py::ssize_t>(metric.is_binary() ? (metric.width + 63) / 64 : metric.width);
  if (values.ndim() != 2 || values.shape(1) != width ||
      (values.size() > 0 && width > 1 && values.strides(1) != values.itemsize())) {
    throw std::invalid_argument("rows must have shape (n, " + std::to_string(width) +
                                ") and contiguous columns, got shape " +
                                py::str(values.attr("shape")).cast<std::string>() + ".");
  }
  const ElementType type = get_element_type(values);
  if (std::cmp_not_equal(values.itemsize(), get_element_size(type)) ||
      (type == ElementType::kUint64) == (metric.source == Metric::Source::kNumbers)) {
    throw std::invalid_argument("rows of dtype " + py::str(values.dtype()).cast<std::string>() +
                                " are not encoded for this metric.");
  }
  return {static_cast<const char*>(values.data()), values.strides(0), static_cast<size_t>(width),
          type};
}

}  // namespace

Backend::Backend(const py::object& spec, size_t thread_count, py::object progress_callback)
    : precomputed_matrix_(spec.attr("matrix")),
      progress_callback_(std::move(progress_callback)),
      thread_count_(thread_count) {
  const auto width = spec.attr("width").cast<size_t>();
  Metric& metric = settings_->metric;
  metric = Metric::from_name(spec.attr("formula").cast<std::string>(), width);
  if (metric.source == Metric::Source::kMatrix)
    metric.matrix = to_matrix(precomputed_matrix_, width, spec.attr("symmetric").cast<bool>());
  const py::object summary = spec.attr("summary");
  const ValueRange value_range{summary.attr("low").cast<double>(),
                               summary.attr("high").cast<double>(),
                               summary.attr("integral").cast<bool>()};
  const auto sample = create_row_matrix(spec.attr("sample").attr("values"));
  settings_->prefilter = run_without_gil(
      [&](Executor& executor) { return Prefilter::tune(*sample, value_range, executor); });
}

std::shared_ptr<const RowMatrix> Backend::prepare_rows(const py::object& rows) const {
  const py::object owner = rows.attr("get_prepared")(py::type::of<PreparedRows>());
  auto& prepared = owner.cast<PreparedRows&>();
  if (prepared.settings != settings_.get() &&
      (prepared.settings == nullptr || *prepared.settings != *settings_)) {
    prepared.matrix = create_row_matrix(prepared.values);
    prepared.settings = settings_.get();
  }
  return prepared.matrix;
}

std::shared_ptr<const RowMatrix> Backend::create_row_matrix(const py::array& values) const {
  const RowView view = to_row_view(values, settings_->metric);
  const size_t row_count = values.shape(0);
  return run_without_gil([&](Executor& executor) {
    // The matrix refers to the metric, and may outlive this backend.
    const auto deleter = [settings = settings_](const RowMatrix* matrix) { delete matrix; };
    return std::shared_ptr<const RowMatrix>(
        new RowMatrix(settings_->metric, view, row_count, executor), deleter);
  });
}

void Backend::poll_python(double fraction) const {
  const py::gil_scoped_acquire gil;
  if (PyErr_CheckSignals() != 0) throw py::error_already_set();
  if (!progress_callback_.is_none()) progress_callback_(fraction);
}

}  // namespace fairspread

PYBIND11_MODULE(_core, module) {
  using namespace fairspread;
  const char* isa = std::getenv("FAIRSPREAD_ISA");
  module.attr("isa") = select_isa(isa != nullptr ? isa : "");
  module.attr("version") = FAIRSPREAD_VERSION;
  py::class_<PreparedRows>(module, "PreparedRows")
      .def(py::init([](const py::array& values) { return PreparedRows{values}; }))
      .def_property_readonly("is_packed", [](const PreparedRows& rows) {
        return rows.matrix && rows.matrix->get_packed_blocks();
      });
  BackendClass backend_class(module, "DistanceBackend");
  backend_class.def(py::init<const py::object&, size_t, py::object>());
  bind_distances(backend_class);
  bind_solvers(module, backend_class);
}
