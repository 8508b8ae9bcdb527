// Aligned buffers and lists of row ids.
#pragma once

#include <cstddef>
#include <cstdint>
#include <new>
#include <numeric>
#include <utility>
#include <vector>

#ifdef __linux__
#include <sys/mman.h>
#endif

namespace fairspread {

// Aligns to cache lines, and leaves elements uninitialized so that unused pages are never touched.
template <class T>
struct UninitializedAllocator {
  using value_type = T;
  static constexpr size_t kHugePage = size_t{2} << 20;

  UninitializedAllocator() = default;
  template <class U>
  explicit UninitializedAllocator(const UninitializedAllocator<U>& /*other*/) {}

  static std::align_val_t get_alignment(size_t count) {
    return std::align_val_t{count * sizeof(T) >= 2 * kHugePage ? kHugePage : 64};
  }
  T* allocate(size_t count) {
    void* memory = ::operator new(count * sizeof(T), get_alignment(count));
#ifdef MADV_HUGEPAGE
    // Faulting in small pages takes longer than a pass over the data.
    if (count * sizeof(T) >= 2 * kHugePage) madvise(memory, count * sizeof(T), MADV_HUGEPAGE);
#endif
    return static_cast<T*>(memory);
  }
  void deallocate(T* memory, size_t count) { ::operator delete(memory, get_alignment(count)); }
  void construct(T* /*pointer*/) {}
  void construct(T* pointer, const T& value) { *pointer = value; }
  bool operator==(const UninitializedAllocator&) const = default;
};

template <class T>
using Buffer = std::vector<T, UninitializedAllocator<T>>;

// Grows `buffer` to at least `count` elements, keeping its contents.
template <class T>
T* ensure_size(Buffer<T>& buffer, size_t count) {
  if (buffer.size() < count) buffer.resize(count);
  return buffer.data();
}

using Id = uint32_t;
using Ids = std::vector<Id>;

inline Ids make_id_range(size_t count) {
  Ids ids(count);
  std::iota(ids.begin(), ids.end(), Id{0});
  return ids;
}

template <class Values>
auto gather(const Values& values, const Ids& indices) {
  constexpr size_t kSpareCapacity = 16;  // callers append one SIMD panel of padding
  std::vector<typename Values::value_type> result;
  result.reserve(indices.size() + kSpareCapacity);
  for (const Id index : indices) result.push_back(values[index]);
  return result;
}

}  // namespace fairspread
