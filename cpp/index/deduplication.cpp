#include "index/deduplication.hpp"

#include <bit>

#include "runtime/random.hpp"

namespace fairspread {
namespace {

uint64_t hash_bytes(std::span<const char> bytes) {
  uint64_t hash = 0;
  // Rows are compared in full afterwards, so a long row is hashed by a sum that vectorises.
  for (size_t i = 0; i < bytes.size() / 4; ++i) {
    uint32_t word = 0;
    std::memcpy(&word, &bytes[4 * i], 4);
    hash += uint64_t{word ^ word >> 15} * (static_cast<uint32_t>(i * i + i + 1) * 0x9E3779B1U);
  }
  return mix_bits(hash);
}

}  // namespace

Ids find_first_occurrences(const RowMatrix& rows, RowList list, Executor& executor) {
  const size_t n = list.count;
  // Multiples of a row differ in their bytes, but not in their coordinates.
  const auto bytes = [&](size_t i, Buffer<double>& buffer) {
    if (!rows.metric().is_scale_invariant) return rows.bytes(get_row_id(list, i));
    rows.copy_coordinates(get_row_id(list, i), ensure_size(buffer, rows.view().width));
    return std::span(reinterpret_cast<const char*>(buffer.data()), buffer.size() * sizeof(double));
  };
  Buffer<uint64_t> hashes(n);
  executor.parallel_for_ranges(n, rows.metric().cost(), 1, [&](size_t begin, size_t end) {
    Buffer<double> buffer;
    for (size_t i = begin; i < end; ++i) hashes[i] = hash_bytes(bytes(i, buffer));
  });
  constexpr Id kEmpty = std::numeric_limits<Id>::max();
  constexpr size_t kMaxProbes = 8;  // a missed duplicate costs only time
  Buffer<Id> table(std::bit_ceil(2 * n), kEmpty);
  Ids first_occurrences = make_id_range(n);
  Buffer<double> left, right;
  for (Id i = 0; i < n; ++i) {
    if (i % 65536 == 0) executor.check_interrupt();
    for (size_t probe = 0; probe < kMaxProbes; ++probe) {
      Id& entry = table[(hashes[i] + probe) & (table.size() - 1)];
      if (entry == kEmpty) entry = i;
      if (hashes[entry] == hashes[i] &&
          (entry == i || std::ranges::equal(bytes(entry, left), bytes(i, right)))) {
        first_occurrences[i] = entry;
        break;
      }
    }
  }
  return first_occurrences;
}

}  // namespace fairspread
