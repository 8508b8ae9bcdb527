// Rows under a metric, and exact distances between them.
#pragma once

#include <memory>
#include <mutex>
#include <span>

#include "distance/metric.hpp"
#include "runtime/buffer.hpp"
#include "runtime/parallel.hpp"

namespace fairspread {

struct PackedBlocks;

// A view of the caller's rows. It owns the norms that the metric needs, and a packed copy.
class RowMatrix {
 public:
  RowMatrix(const Metric& metric, RowView view, size_t count, Executor& executor);
  RowMatrix(const RowMatrix&) = delete;
  RowMatrix& operator=(const RowMatrix&) = delete;

  const Metric& metric() const { return metric_; }
  const RowView& view() const { return view_; }
  size_t size() const { return count_; }
  // Whether these are consecutive rows of a precomputed matrix.
  bool is_consecutive() const { return is_consecutive_; }
  std::span<const char> bytes(size_t row) const {
    return {view_.data + static_cast<ptrdiff_t>(row) * view_.stride,
            view_.width * get_element_size(view_.element_type)};
  }
  // Writes the coordinates that the exact formula uses.
  void copy_coordinates(size_t row, double* out) const {
    const double inverse_norm = view_.inverse_norms != nullptr ? view_.inverse_norms[row] : 1;
    const double divisor = view_.divisors != nullptr ? view_.divisors[row] : 1;
    dispatch_element_type(view_.element_type, [&]<class T>() {
      const auto* elements = reinterpret_cast<const T*>(bytes(row).data());
      if (divisor == 1) {
        for (size_t j = 0; j < view_.width; ++j) out[j] = elements[j] * inverse_norm;
      } else {
        for (size_t j = 0; j < view_.width; ++j) out[j] = elements[j] / divisor * inverse_norm;
      }
    });
  }

  // The packed copy, or null. These three methods are thread-safe.
  std::shared_ptr<const PackedBlocks> get_packed_blocks() const {
    const std::scoped_lock lock(mutex_);
    return packed_blocks_;
  }
  void set_packed_blocks(std::shared_ptr<const PackedBlocks> blocks) const {
    const std::scoped_lock lock(mutex_);
    packed_blocks_.swap(blocks);
  }
  // Returns the number of earlier scans.
  size_t count_scan() const { return scan_count_++; }

 private:
  const Metric& metric_;
  RowView view_;
  size_t count_;
  bool is_consecutive_ = false;
  Buffer<double> inverse_norms_, divisors_;
  mutable std::mutex mutex_;
  mutable std::shared_ptr<const PackedBlocks> packed_blocks_;
  mutable std::atomic<size_t> scan_count_ = 0;
};

inline RowList list_all_rows(const RowMatrix& points) { return {nullptr, 0, points.size()}; }
inline RowList list_rows(std::span<const Id> ids) { return {ids.data(), 0, ids.size()}; }
inline Id get_row_id(RowList list, size_t i) {
  return list.ids != nullptr ? list.ids[i] : static_cast<Id>(list.first + i);
}
inline Ids get_row_ids(RowList list, std::span<const Id> indices) {
  Ids ids(indices.size());
  std::ranges::transform(indices, ids.begin(), [&](Id i) { return get_row_id(list, i); });
  return ids;
}
inline RowList slice_rows(RowList list, size_t begin, size_t end) {
  if (list.ids != nullptr) return {list.ids + begin, 0, end - begin};
  return {nullptr, list.first + begin, end - begin};
}

// Computes exact distances from one query row to many rows.
class DistanceComputer {
 public:
  DistanceComputer& set_query(const RowMatrix& points, size_t row);

  void compute_reduced(const RowMatrix& others, RowList list, double* out) const;
  void compute_distances(const RowMatrix& others, RowList list, double* out) const;
  // The same, into a buffer that is valid until the next call.
  std::span<const double> compute_distances(const RowMatrix& others, RowList list);

 private:
  const char* row_ = nullptr;
  Buffer<double> coordinates_, distances_;
};

}  // namespace fairspread
