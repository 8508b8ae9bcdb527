#include "distance/row_matrix.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "simd/dispatch.hpp"

namespace fairspread {
namespace {

// The greatest common odd divisor of the significands, scaled into [1, 2). Dividing by it is exact,
// and leaves any two rows that are multiples of each other a power of two apart.
template <class T>
double compute_common_divisor(const T* row, size_t width) {
  constexpr uint64_t kImplicitBit = uint64_t{1} << 52;
  uint64_t divisor = 0;
  for (size_t j = 0; j < width && divisor != 1; ++j) {
    if (row[j] == 0) continue;
    const auto bits = std::bit_cast<uint64_t>(std::abs(static_cast<double>(row[j])));
    uint64_t odd = bits < kImplicitBit ? bits : bits % kImplicitBit + kImplicitBit;
    odd >>= std::countr_zero(odd);
    if (divisor == 0) divisor = odd;
    while (odd != divisor) {  // Stein's algorithm
      const uint64_t difference = odd > divisor ? odd - divisor : divisor - odd;
      divisor = std::min(divisor, odd);
      odd = divisor == 1 ? 1 : difference >> std::countr_zero(difference);
    }
  }
  return divisor <= 1 ? 1 : static_cast<double>(divisor) / std::bit_floor(divisor);
}

}  // namespace

RowMatrix::RowMatrix(const Metric& metric, RowView view, size_t count, Executor& executor)
    : metric_(metric), view_(view), count_(count) {
  is_consecutive_ = metric.source == Metric::Source::kMatrix;
  for (size_t i = 1; is_consecutive_ && i < count; ++i)
    is_consecutive_ =
        read_unaligned<size_t>(bytes(i).data()) == read_unaligned<size_t>(view.data) + i;
  if (!metric.normalizes_rows) return;
  inverse_norms_.resize(count);
  divisors_.resize(metric.is_scale_invariant ? count : 0);
  std::atomic<bool> has_divisors = false;
  const std::vector<double> origin(view.width);
  executor.parallel_for_ranges(count, metric.cost(), kPanelRows, [&](size_t begin, size_t end) {
    double* norms = inverse_norms_.data();
    kernels->compute_distances(Term::kSquare, origin.data(), view, {nullptr, begin, end - begin},
                               norms + begin);
    for (size_t i = begin; metric.is_scale_invariant && i < end; ++i) {
      const auto reduce_row = [&](const auto* row) {
        divisors_[i] = compute_common_divisor(row, view.width);
        if (divisors_[i] == 1) return;
        has_divisors.store(true, std::memory_order_relaxed);
        norms[i] = 0;
        for (size_t j = 0; j < view.width; ++j)
          norms[i] += (row[j] / divisors_[i]) * (row[j] / divisors_[i]);
      };
      dispatch_element_type(view.element_type, [&]<class T>() {
        reduce_row(reinterpret_cast<const T*>(bytes(i).data()));
      });
    }
    for (size_t i = begin; i < end; ++i) norms[i] = 1 / std::sqrt(norms[i]);
  });
  view_.inverse_norms = inverse_norms_.data();
  if (has_divisors) view_.divisors = divisors_.data();
}

DistanceComputer& DistanceComputer::set_query(const RowMatrix& points, size_t row) {
  row_ = points.bytes(row).data();
  if (points.metric().source == Metric::Source::kNumbers) {
    points.copy_coordinates(row, ensure_size(coordinates_, points.view().width));
  }
  return *this;
}

void DistanceComputer::compute_reduced(const RowMatrix& others, RowList list, double* out) const {
  const Metric& metric = others.metric();
  const RowView& view = others.view();
  if (metric.source == Metric::Source::kNumbers) {
    kernels->compute_distances(metric.term, coordinates_.data(), view, list, out);
  } else if (metric.source == Metric::Source::kMatrix) {
    const PrecomputedMatrix matrix = metric.matrix;
    const auto query_index = read_unaligned<size_t>(row_);
    const auto fill_output = [&](auto get_entry) {
      for (size_t i = 0; i < list.count; ++i)
        out[i] = get_entry(read_unaligned<size_t>(view.data + get_row_id(list, i) * view.stride));
    };
    if (matrix.is_condensed || !matrix.is_symmetric)
      return fill_output([&](size_t j) { return matrix.get_distance(query_index, j); });
    const char* matrix_row = matrix.data + static_cast<ptrdiff_t>(query_index) * matrix.row_stride;
    if (list.ids != nullptr || list.count == 0 || !others.is_consecutive() ||
        !matrix.has_contiguous_rows())
      return fill_output(
          [&](size_t j) { return j == query_index ? 0 : matrix.read_entry(matrix_row, j); });
    const size_t first = read_unaligned<size_t>(view.data) + list.first;
    dispatch_element_type(matrix.element_type, [&]<class T>() {
      const T* entries = reinterpret_cast<const T*>(matrix_row) + first;
      for (size_t i = 0; i < list.count; ++i) out[i] = PrecomputedMatrix::clamp_entry(entries[i]);
    });
    if (query_index >= first && query_index - first < list.count) out[query_index - first] = 0;
  } else {
    kernels->compute_bit_distances(metric.source == Metric::Source::kJaccard,
                                   reinterpret_cast<const uint64_t*>(row_), view, list, out);
  }
}

void DistanceComputer::compute_distances(const RowMatrix& others, RowList list, double* out) const {
  compute_reduced(others, list, out);
  const Metric metric = others.metric();  // a copy, so that the compiler vectorises the loop
  for (size_t i = 0; i < list.count; ++i) out[i] = metric.to_distance(out[i]);
}

std::span<const double> DistanceComputer::compute_distances(const RowMatrix& others, RowList list) {
  compute_distances(others, list, ensure_size(distances_, list.count));
  return {distances_.data(), list.count};
}

}  // namespace fairspread
