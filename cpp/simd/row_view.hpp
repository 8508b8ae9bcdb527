// Non-owning, typed views of the caller's rows.
#pragma once

#include <cstddef>
#include <cstdint>

namespace fairspread {

// kUint64 holds 64 packed bits, or an index into a precomputed matrix.
enum class ElementType : uint8_t { kFloat32, kFloat64, kUint64 };

struct RowView {
  const char* data;
  ptrdiff_t stride;  // in bytes
  size_t width;      // in elements
  ElementType element_type;
  // If set, the coordinates of row i are row[j] / divisors[i] * inverse_norms[i].
  const double* inverse_norms = nullptr;
  const double* divisors = nullptr;  // null if all are 1
};

// `count` rows: ids[0], ids[1], ... or, if `ids` is null, first, first + 1, ...
struct RowList {
  const uint32_t* ids;
  size_t first, count;
};

// Calls visit<T>() with the C++ type of numeric elements.
template <class Visit>
[[gnu::always_inline]] inline auto dispatch_element_type(ElementType type, Visit visit) {
  if (type == ElementType::kFloat32) return visit.template operator()<float>();
  return visit.template operator()<double>();
}

[[gnu::always_inline]] inline size_t get_element_size(ElementType type) {
  return type == ElementType::kFloat32 ? 4 : 8;
}

}  // namespace fairspread
