// SplitMix64, whose output is the same with every standard library.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>
#include <vector>

namespace fairspread {

// The finaliser of SplitMix64.
inline uint64_t mix_bits(uint64_t x) {
  x = (x ^ (x >> 30)) * 0xBF58476D1CE4E5B9;
  x = (x ^ (x >> 27)) * 0x94D049BB133111EB;
  return x ^ (x >> 31);
}

class Random {
 public:
  explicit Random(uint64_t seed) : state_(mix_bits(seed)) {}

  uint64_t draw_bits() { return mix_bits(state_ += 0x9E3779B97F4A7C15); }
  uint32_t draw_below(size_t bound) {
    return static_cast<uint32_t>(((draw_bits() >> 32) * bound) >> 32);
  }
  double draw_uniform() { return static_cast<double>(draw_bits() >> 11) * 0x1p-53; }

  template <class T>
  const T& draw_from(const std::vector<T>& items) {
    return items[draw_below(items.size())];
  }

  // One integer from each of `count` equal strata of [0, bound).
  std::vector<uint32_t> draw_stratified(size_t bound, size_t count) {
    std::vector<uint32_t> numbers(count);
    for (size_t i = 0; i < count; ++i) {
      const size_t first = i * bound / count;
      numbers[i] = static_cast<uint32_t>(first + draw_below((i + 1) * bound / count - first));
    }
    return numbers;
  }

  template <class T>
  void shuffle(std::vector<T>& items) {
    for (size_t i = items.size(); i > 1; --i) std::swap(items[i - 1], items[draw_below(i)]);
  }

 private:
  uint64_t state_;
};

}  // namespace fairspread
