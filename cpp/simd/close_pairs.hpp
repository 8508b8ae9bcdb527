// The kernels of `PairFilter`: masks of the pairs within a limit, and the values of listed pairs.
#pragma once

#include "simd/tiles.hpp"

namespace fairspread {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

void mark_close_values(const float* tile, size_t row_count, size_t panel_count,
                       const float* row_limits, const float* column_limits, uint16_t* masks) {
  for (size_t row = 0; row < row_count; ++row, masks += kGroupPanels) {
    const Floats row_limit = splat(row_limits[row]);
    _Pragma("GCC unroll 4") for (size_t panel = 0; panel < panel_count; ++panel) {
      Mask mask = 0;
      FAIRSPREAD_UNROLL for (size_t lane = 0; lane < kPanelRows; lane += kWidth) {
        const size_t column = panel * kPanelRows + lane;
        mask |= less_equal(load<float>(tile + row * panel_count * kPanelRows + column),
                           maximum(row_limit, load<float>(column_limits + column)))
                << lane;
      }
      masks[panel] = static_cast<uint16_t>(mask);
    }
  }
}

// The arithmetic is that of `compute_register_tiles`, so both give the same bits.
void compute_pair_values(const PanelView& rows, const PanelView& columns, RowPair* pairs,
                         size_t count) {
  constexpr size_t kPrefetchDistance = 3;
  const size_t depth = rows.depth;
  for (size_t i = 0; i < count; ++i) {
    const RowPair pair = pairs[i], next = pairs[minimum(i + kPrefetchDistance, count - 1)];
    const uint32_t *a = rows.words + pair.row * depth, *b = columns.words + pair.column * depth;
    const uint32_t* next_a = rows.words + next.row * depth;
    const uint32_t* next_b = columns.words + next.column * depth;
    const auto sum_words = [&](size_t start, size_t length) __attribute__((always_inline)) {
      Ints part{};
      _Pragma("GCC unroll 4") for (size_t j = start; j < start + length; j += kPanelRows) {
        __builtin_prefetch(next_a + j);
        __builtin_prefetch(next_b + j);
        FAIRSPREAD_UNROLL for (size_t lane = 0; lane < kPanelRows; lane += kWidth) {
          part = add_dots(part, load<int32_t>(a + j + lane), load<int32_t>(b + j + lane));
        }
      }
      return static_cast<float>(reduce(part, kSum));
    };
    float sum = 0;
    size_t start = 0;
    for (; start + kDotWords <= depth; start += kDotWords) sum += sum_words(start, kDotWords);
    if (start < depth) sum += sum_words(start, depth - start);
    const float dot_scale = 2 * columns.steps[pair.column] * rows.steps[pair.row];
    pairs[i].value =
        __builtin_fabsf(columns.norms[pair.column] + rows.norms[pair.row] - sum * dot_scale);
  }
}

#ifdef __AVX2__

// Products of unsigned bytes below 128, four to a word. Without VNNI, each half of a word has its
// own sum modulo 2^16.
#ifdef __AVX512F__
using ByteSums = Vec<uint32_t>;
FAIRSPREAD_INLINE ByteSums add_byte_dots(ByteSums sum, Ints a, Ints b) {
  asm("vpdpbusd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}
FAIRSPREAD_INLINE Ints finish_byte_dots(ByteSums sum) { return Ints(sum); }
#else
using ByteSums = Vec<uint16_t>;
FAIRSPREAD_INLINE ByteSums add_byte_dots(ByteSums sum, Ints a, Ints b) {
  sum += ByteSums(_mm256_maddubs_epi16(__m256i(a), __m256i(b)));
  asm("" : "+x"(sum));  // as in `add_dots`
  return sum;
}
FAIRSPREAD_INLINE Ints finish_byte_dots(ByteSums sum) {
  return add_dots(Ints{}, Ints(sum), splat(0x00010001));
}
#endif

constexpr int32_t kByteBias = 64;  // added to each entry, which is at most 63 in magnitude

void quantize_bytes(const PanelView& from, size_t panel, const BytePanels& to) {
  const size_t depth = from.depth;
  for (size_t lane = 0; lane < kPanelRows; lane += kWidth) {
    const size_t row = panel * kPanelRows + lane;
    const auto load_column = [&](size_t j) __attribute__((always_inline)) {
      if (j >= 2 * depth) return Floats{};
      const Ints pair = load<int32_t>(from.words + (panel * depth + j / 2) * kPanelRows + lane);
      return to_floats((j % 2 == 0 ? pair << 16 : pair) >> 16);
    };
    Floats largest{}, half_norms[2] = {};
    for (size_t j = 0; j < 4 * to.depth; j += 4) {
      FAIRSPREAD_UNROLL for (size_t byte = 0; byte < 4; ++byte) {
        const Floats x = load_column(j + byte);
        largest = maximum(largest, absolute(x));
        half_norms[byte / 2] += x * x;
      }
    }
    // By Cauchy-Schwarz, a sum fits 16 bits if each half of each row has a squared norm that does.
    // Rounding changes the norms, so the step is verified.
    constexpr float kTargetNorm = 179, kStepGrowth = 1.02F;
    Floats step = maximum(maximum(largest / (kByteBias - 1), splat(1.0F)),
                          square_root(maximum(half_norms[0], half_norms[1])) / kTargetNorm);
    Floats squared_error;
    ByteSums offset;
    for (bool overflows = true; overflows;) {
      const Floats inverse = 1 / step;
      squared_error = half_norms[0] = half_norms[1] = Floats{};
      offset = ByteSums{};
      for (size_t word = 0; word < to.depth; ++word) {
        Ints bytes{};
        FAIRSPREAD_UNROLL for (size_t byte = 0; byte < 4; ++byte) {
          const Floats x = load_column(4 * word + byte) * inverse;
          const Floats nearest = round_to_integer(x);
          squared_error += (x - nearest) * (x - nearest);
          half_norms[byte / 2] += nearest * nearest;
          bytes |= (__builtin_convertvector(nearest, Ints) + kByteBias) << 8 * byte;
        }
        store(to.words + (panel * to.depth + word) * kPanelRows + lane, bytes);
        // (a + bias)(b + bias) - ab is bias (a + bias) - bias^2 / 2, plus the same for b.
        const Ints biases = splat(kByteBias * 0x01010101);
        offset =
            add_byte_dots(offset, biases, bytes) - add_byte_dots(ByteSums{}, biases, biases / 2);
      }
      const Floats half_norm = maximum(half_norms[0], half_norms[1]);
      overflows = less(splat(32767.0F), half_norm) != 0;
      step = half_norm > 32767 ? step * kStepGrowth : step;
    }
    step *= load<float>(from.steps + row);
    const Floats norm = (half_norms[0] + half_norms[1]) * step * step;
    // See "8-bit lower bound" in docs/kernels.md.
    const auto width = static_cast<float>(2 * depth);
    const float cancellation = __builtin_sqrtf((12 + width / 64) * 0x1p-24F);
    const Floats lengths = square_root(norm) + square_root(load<float>(from.norms + row));
    store(to.errors + row, (square_root(squared_error) * step + cancellation * lengths) *
                               (1.01F + width * 0x1p-23F));
    store(to.norms + row, norm);
    store(to.steps + row, step);
    store(to.offsets + row, offset);
  }
}

void mark_close_bytes(const BytePanels& rows, size_t row_panel, const BytePanels& columns,
                      size_t first_panel, size_t panel_count, const float* row_lengths,
                      const float* column_lengths, uint16_t* masks) {
  constexpr size_t kVectors = kPanelRows / kWidth, kRows = kBytes == 64 ? 16 : 4;
  const size_t panel_words = rows.depth * kPanelRows;
  for (size_t panel = 0; panel < panel_count; ++panel) {
    const size_t column = (first_panel + panel) * kPanelRows;
    const uint32_t* b = columns.words + (first_panel + panel) * panel_words;
    for (size_t first = 0; first < kPanelRows; first += kRows) {
      const uint32_t* a = rows.words + row_panel * panel_words + first;
      ByteSums sums[kRows * kVectors];
      FAIRSPREAD_UNROLL for (size_t i = 0; i < kRows * kVectors; ++i) sums[i] = ByteSums{};
      size_t j = 0;
      _Pragma("GCC unroll 4") do {
        Ints words[kVectors];
        FAIRSPREAD_UNROLL for (size_t c = 0; c < kVectors; ++c) {
          words[c] = load<int32_t>(b + j + c * kWidth);
        }
        FAIRSPREAD_UNROLL for (size_t r = 0; r < kRows; ++r) {
          const Ints word = splat(load<int32_t, 1>(a + j + r)[0]);
          FAIRSPREAD_UNROLL for (size_t c = 0; c < kVectors; ++c) {
            sums[r * kVectors + c] = add_byte_dots(sums[r * kVectors + c], word, words[c]);
          }
        }
        j += kPanelRows;
      }
      while (j < panel_words);

      FAIRSPREAD_UNROLL for (size_t r = 0; r < kRows; ++r) {
        const size_t row = row_panel * kPanelRows + first + r;
        Mask mask = 0;
        FAIRSPREAD_UNROLL for (size_t c = 0; c < kVectors; ++c) {
          const size_t i = column + c * kWidth;
          const Floats dot = to_floats(
              finish_byte_dots(sums[r * kVectors + c] - ByteSums(splat(rows.offsets[row])) -
                               ByteSums(load<uint32_t>(columns.offsets + i))));
          const Floats reduced = load<float>(columns.norms + i) + rows.norms[row] -
                                 dot * (load<float>(columns.steps + i) * (2 * rows.steps[row]));
          const Floats length =
              maximum(splat(row_lengths[first + r]),
                      load<float>(column_lengths + panel * kPanelRows + c * kWidth)) +
              load<float>(columns.errors + i) + rows.errors[row];
          mask |= less_equal(reduced, length * length) << c * kWidth;
        }
        masks[(first + r) * kGroupPanels + panel] = static_cast<uint16_t>(mask);
      }
    }
  }
}

#else

// Without an instruction for them, 8-bit products are no faster than 16-bit products.
constexpr decltype(KernelTable::quantize_bytes) quantize_bytes = nullptr;
constexpr decltype(KernelTable::mark_close_bytes) mark_close_bytes = nullptr;

#endif

}  // namespace
}  // namespace fairspread
