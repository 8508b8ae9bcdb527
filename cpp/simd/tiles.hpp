// Packing of rows into GEMM panels, and approximate reduced distances between panels.
#pragma once

#include "simd/exact_distances.hpp"
#include "simd/vectors.hpp"

namespace fairspread {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

constexpr size_t kWidth = kLanes<float>;

// With kFloatArithmetic the arithmetic is float32, which must give the same bits.
template <class T, bool kFloatArithmetic = false, bool kDivide = false>
void pack_rows(const RowView& view, RowList list, const double* center, double scale, float* out) {
  for (size_t lane = 0; lane < kPanelRows; lane += kWidth) {
    const T* rows[kWidth];
    const T* next[kWidth];
    double inverse_norms[kWidth], divisors[kWidth];
    for (size_t r = 0; r < kWidth; ++r) {
      const size_t row = get_clamped_row(list, lane + r);
      rows[r] = get_row_data<T>(view, row);
      next[r] = get_row_data<T>(view, get_clamped_row(list, kPanelRows + lane + r));
      inverse_norms[r] = view.inverse_norms != nullptr ? view.inverse_norms[row] : 1;
      divisors[r] = kDivide ? view.divisors[row] : 1;
    }
    size_t j = 0;
    for (; j + kWidth <= view.width; j += kWidth) {
      constexpr size_t kHalf = kLanes<double>;
      Floats square[kWidth];
      if constexpr (kFloatArithmetic) {
        const Floats center_values = load_shifted(center + j, 0);
        FAIRSPREAD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
          square[r] = (load<float>(rows[r] + j) - center_values) * static_cast<float>(scale);
        }
      } else {
        float converted[kWidth][kWidth];
        for (size_t r = 0; r < kWidth; ++r) {
          FAIRSPREAD_UNROLL for (size_t c = 0; c < kWidth; c += kHalf) {
            Doubles x = load_doubles(rows[r] + j + c);
            if constexpr (kDivide) x /= divisors[r];
            x = x * inverse_norms[r] - load<double>(center + j + c);
            store(&converted[r][c], __builtin_convertvector(x * scale, Vec<float, kHalf>));
          }
        }
        FAIRSPREAD_UNROLL for (size_t r = 0; r < kWidth; ++r) square[r] = load<float>(converted[r]);
      }
      FAIRSPREAD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
        __builtin_prefetch(next[r] + j, 0, 2);
      }
      transpose(square);
      FAIRSPREAD_UNROLL for (size_t c = 0; c < kWidth; ++c) {
        store(out + (j + c) * kPanelRows + lane, square[c]);
      }
    }
    for (; j < view.width; ++j) {
      for (size_t r = 0; r < kWidth; ++r) {
        const double x = kDivide ? rows[r][j] / divisors[r] : rows[r][j];
        out[j * kPanelRows + lane + r] =
            static_cast<float>((x * inverse_norms[r] - center[j]) * scale);
      }
    }
  }
}

void pack_floats(const RowView& view, RowList list, const double* center, double scale,
                 float* out) {
  bool has_divisor = false;
  for (size_t r = 0; view.divisors != nullptr && r < kPanelRows; ++r)
    has_divisor |= view.divisors[get_clamped_row(list, r)] != 1;
  // The center of float32 rows is float32, and such scales are representable.
  if (view.element_type == ElementType::kFloat32 && view.inverse_norms == nullptr &&
      scale > 0x1p-60 && scale < 0x1p60)
    return pack_rows<float, true>(view, list, center, scale, out);
  dispatch_element_type(view.element_type, [&]<class T>() {
    (has_divisor ? pack_rows<T, false, true> : pack_rows<T>)(view, list, center, scale, out);
  });
}

void compute_panel_norms(Term term, const float* panel, size_t width, float* norms) {
  for (size_t lane = 0; lane < kPanelRows; lane += kWidth) {
    Floats sum{};
    for (size_t j = 0; j < width; ++j) {
      const Floats x = load<float>(panel + j * kPanelRows + lane);
      sum += term == Term::kSquare ? x * x : absolute(x);
    }
    store(norms + lane, sum);
  }
}

FAIRSPREAD_INLINE Floats round_to_integer(Floats x) { return (x + 0x1.8p23F) - 0x1.8p23F; }

// The smallest step per row at which no entry exceeds 16 bits and, by Cauchy-Schwarz, no dot
// product over kDotWords exceeds 32 bits.
Floats find_min_step(const float* rows, size_t width) {
  Floats step = splat(0x1p-40F);
  for (size_t start = 0; start < width; start += 2 * kDotWords) {
    Floats sum{};
    for (size_t j = start; j < minimum(width, start + 2 * kDotWords); ++j) {
      const Floats x = load<float>(rows + j * kPanelRows);
      sum += x * x;
      step = maximum(step, absolute(x) * (1.0F / 32700));
    }
    step = maximum(step, square_root(sum) * (1.0F / 46300));
  }
  return step;
}

float quantize_panel(const float* panel, size_t width, bool is_integral, uint32_t* words,
                     float* norms, float* steps) {
  Floats max_error{};
  for (size_t lane = 0; lane < kPanelRows; lane += kWidth) {
    const Floats step = is_integral ? splat(1.0F) : find_min_step(panel + lane, width);
    const Floats inverse = 1 / step;
    Floats error{};
    const auto round_column = [&](size_t j) {
      if (j == width) return Vec<uint32_t>{};
      const Floats x = load<float>(panel + j * kPanelRows + lane) * inverse;
      const Floats nearest = round_to_integer(x);
      error += (x - nearest) * (x - nearest);
      return Vec<uint32_t>(__builtin_convertvector(nearest, Ints));
    };
    Floats norm{};
    for (size_t start = 0; start < width; start += 2 * kDotWords) {
      Ints part{};
      for (size_t j = start; j < minimum(width, start + 2 * kDotWords); j += 2) {
        const auto low = round_column(j) & 0xFFFF;
        const auto pair = Ints(low | round_column(j + 1) << 16);
        store(words + j / 2 * kPanelRows + lane, pair);
        part = add_dots(part, pair, pair);
      }
      norm += to_floats(part);
    }
    // The prefilter's absolute error covers a row that is too small for the minimum step.
    max_error = maximum(max_error, step > 0x1p-40F ? error / maximum(norm, splat(1.0F)) : Floats{});
    store(norms + lane, norm * step * step);
    store(steps + lane, step);
  }
  return __builtin_sqrtf(reduce(max_error, kMax));
}

template <TileKernel kTileKernel>
FAIRSPREAD_INLINE Ints accumulate(Ints sum, Ints a, Ints b) {
  if constexpr (kTileKernel == TileKernel::kIntegerDot) {
    return add_dots(sum, a, b);
  } else if constexpr (kTileKernel == TileKernel::kSquares) {
    return Ints(TermFunctor<Term::kSquare>::accumulate(Floats(sum), Floats(a), Floats(b)));
  } else if constexpr (kTileKernel == TileKernel::kAbsolutes) {
    return Ints(TermFunctor<Term::kAbsolute>::accumulate(Floats(sum), Floats(a), Floats(b)));
  } else {
    return Ints(Vec<uint32_t>(sum) + Vec<uint32_t>(count_bits(a & b)));
  }
}

template <TileKernel kTileKernel>
FAIRSPREAD_INLINE Floats finish_sum(Floats sum, Floats norm_sum, Floats dot_scale) {
  if constexpr (kTileKernel == TileKernel::kIntegerDot) {
    return absolute(norm_sum - sum * dot_scale);
  } else if constexpr (kTileKernel == TileKernel::kHamming) {
    return norm_sum - 2 * sum;
  } else if constexpr (kTileKernel == TileKernel::kJaccard) {
    return (norm_sum - 2 * sum) / maximum(norm_sum - sum, splat(1.0F));
  } else {
    return sum;
  }
}

// R rows of one panel against runs of C vectors of columns, over words [start, end), with every
// sum in a register. Any branch in here makes GCC spill them.
template <TileKernel kTileKernel, size_t R, size_t C, bool kFirstWords, bool kLastWords>
[[gnu::noinline]] void compute_register_tiles(const PanelView& rows, size_t row,
                                              const PanelView& columns, size_t column, size_t runs,
                                              size_t start, size_t end, float* out,
                                              size_t out_stride) {
  constexpr bool kFloats =
      kTileKernel == TileKernel::kSquares || kTileKernel == TileKernel::kAbsolutes;
  const auto get_lane = [](const PanelView& view, size_t i) {
    return view.words + i / kPanelRows * kPanelRows * view.depth + i % kPanelRows;
  };
  const uint32_t* a = get_lane(rows, row);
  for (; runs > 0; --runs, column += C * kWidth, out += C * kWidth) {
    const uint32_t* b[C];
    FAIRSPREAD_UNROLL for (size_t c = 0; c < C; ++c) b[c] = get_lane(columns, column + c * kWidth);
    Ints sums[R * C];
    FAIRSPREAD_UNROLL for (size_t i = 0; i < R * C; ++i) sums[i] = Ints{};
    size_t j = start * kPanelRows;
    _Pragma("GCC unroll 2") do {
      Ints words[C];
      FAIRSPREAD_UNROLL for (size_t c = 0; c < C; ++c) words[c] = load<int32_t>(b[c] + j);
      FAIRSPREAD_UNROLL for (size_t r = 0; r < R; ++r) {
        const Ints word = splat(load<int32_t, 1>(a + j + r)[0]);
        FAIRSPREAD_UNROLL for (size_t c = 0; c < C; ++c) {
          sums[r * C + c] = accumulate<kTileKernel>(sums[r * C + c], word, words[c]);
        }
      }
      j += kPanelRows;
    }
    while (j < end * kPanelRows);

    Floats norms[C] = {}, steps[C] = {};
    FAIRSPREAD_UNROLL for (size_t c = 0; c < C && kLastWords && !kFloats; ++c) {
      norms[c] = load<float>(columns.norms + column + c * kWidth);
      if (kTileKernel == TileKernel::kIntegerDot)
        steps[c] = 2 * load<float>(columns.steps + column + c * kWidth);
    }
    float* out_row = out;
    FAIRSPREAD_UNROLL for (size_t r = 0; r < R; ++r, out_row += out_stride) {
      const float norm = rows.norms[row + r];
      const float step = kTileKernel == TileKernel::kIntegerDot ? rows.steps[row + r] : 0;
      FAIRSPREAD_UNROLL for (size_t c = 0; c < C; ++c) {
        Floats sum =
            to_floats(kTileKernel == TileKernel::kIntegerDot ? sums[r * C + c]
                                                             : sum_bit_counts(sums[r * C + c]));
        if (kFloats) sum = Floats(sums[r * C + c]);
        if (!kFirstWords) sum += load<float>(out_row + c * kWidth);
        if (kLastWords) sum = finish_sum<kTileKernel>(sum, norms[c] + norm, steps[c] * step);
        store(out_row + c * kWidth, sum);
      }
      asm("" : "+r"(out_row));  // or GCC keeps a pointer for each sum
    }
  }
}

template <TileKernel kTileKernel, size_t R, size_t C>
void compute_strip(const PanelView& rows, size_t row, const PanelView& columns, size_t column,
                   size_t count, float* out, size_t out_stride) {
  const size_t runs = count / (C * kWidth);
  const size_t depth = rows.depth;
  constexpr bool kFloats =
      kTileKernel == TileKernel::kSquares || kTileKernel == TileKernel::kAbsolutes;
  constexpr size_t kWords = kTileKernel == TileKernel::kIntegerDot ? kDotWords : kBitCountWords;
  if (kFloats || depth <= kWords) {
    compute_register_tiles<kTileKernel, R, C, true, true>(rows, row, columns, column, runs, 0,
                                                          depth, out, out_stride);
  } else if constexpr (!kFloats) {
    for (size_t done = 0; done < runs * C * kWidth; done += C * kWidth) {
      for (size_t start = 0; start < depth; start += kWords) {
        const size_t end = minimum(depth, start + kWords);
        auto part = compute_register_tiles<kTileKernel, R, C, false, false>;
        if (start == 0) part = compute_register_tiles<kTileKernel, R, C, true, false>;
        if (end == depth) part = compute_register_tiles<kTileKernel, R, C, false, true>;
        part(rows, row, columns, column + done, 1, start, end, out + done, out_stride);
      }
    }
  }
  if constexpr (C > 1) {
    const size_t done = runs * C * kWidth;
    if (done < count)
      compute_strip<kTileKernel, R, 1>(rows, row, columns, column + done, count - done, out + done,
                                       out_stride);
  }
}

template <TileKernel kTileKernel>
void compute_typed_tile(const PanelView& rows, size_t first_row, size_t row_count,
                        const PanelView& columns, size_t first_panel, size_t panel_count,
                        float* out) {
  constexpr size_t kRows = kBytes == 64 ? 8 : 4;  // as the number of registers allows
  constexpr size_t kVectors = kBytes == 64 ? 3 : 2;
  const size_t count = panel_count * kPanelRows;
  for (size_t done = 0; done < row_count;) {
    const size_t row = first_row + done;
    const bool full = row % kRows == 0 && done + kRows <= row_count;
    (full ? compute_strip<kTileKernel, kRows, kVectors>
          : compute_strip<kTileKernel, 1, 6>)(rows, row, columns, first_panel * kPanelRows, count,
                                              out + done * count, count);
    done += full ? kRows : 1;
  }
}

void compute_tile(TileKernel tile_kernel, const PanelView& rows, size_t first_row, size_t row_count,
                  const PanelView& columns, size_t first_panel, size_t panel_count, float* out) {
  constexpr decltype(&compute_typed_tile<TileKernel::kSquares>) kByTileKernel[] = {
      compute_typed_tile<TileKernel::kSquares>, compute_typed_tile<TileKernel::kAbsolutes>,
      compute_typed_tile<TileKernel::kIntegerDot>, compute_typed_tile<TileKernel::kHamming>,
      compute_typed_tile<TileKernel::kJaccard>};
  kByTileKernel[static_cast<size_t>(tile_kernel)](rows, first_row, row_count, columns, first_panel,
                                                  panel_count, out);
}

void transpose_panel(const float* square, size_t side, float* out) {
  for (size_t i = 0; i < side; i += kWidth) {
    for (size_t j = 0; j < kPanelRows; j += kWidth) {
      Floats part[kWidth];
      FAIRSPREAD_UNROLL for (size_t r = 0; r < kWidth; ++r) {
        part[r] = load<float>(square + (i + r) * side + j);
      }
      transpose(part);
      FAIRSPREAD_UNROLL for (size_t r = 0; r < kWidth; ++r)
          store(out + (j + r) * side + i, part[r]);
    }
  }
}

// The Taylor series reaches float32 precision on [0, 1/2]; larger arguments are reduced to that
// range.
FAIRSPREAD_INLINE Floats compute_arcsine(Floats x) {
  const auto is_reduced = x > 0.5F;
  const Floats square = is_reduced ? maximum((1 - x) * 0.5F, Floats{}) : x * x;
  Floats series = splat(1.0F);
  FAIRSPREAD_UNROLL for (int odd = 15; odd > 0; odd -= 2) {
    const auto ratio = static_cast<float>(odd * odd) / static_cast<float>((odd + 1) * (odd + 2));
    series = 1 + series * square * ratio;
  }
  return is_reduced ? 1.57079633F - 2 * series * square_root(square) : series * x;
}

void compute_roots(float* values, size_t count, bool arc, float unit) {
  for (size_t i = 0; i < count; i += kWidth) {
    const Floats length = square_root(load<float>(values + i));
    store(values + i, arc ? compute_arcsine(length * (unit / 2)) : length);
  }
}

struct Top2Registers {
  Floats first = splat(kInfinity), second = first;
  Ints first_index = {};

  FAIRSPREAD_INLINE void add(Floats reduced, size_t row) {
    first_index = reduced < first ? splat(static_cast<int32_t>(row)) : first_index;
    second = minimum(second, maximum(first, reduced));
    first = minimum(first, reduced);
  }
  FAIRSPREAD_INLINE void store_at(Top2 top2, size_t i) const {
    store(top2.first + i, first);
    if (top2.second == nullptr) return;
    store(top2.second + i, second);
    store(top2.first_index + i, first_index);
  }
};

void update_top2(const float* converted, size_t row_count, size_t count, size_t first_row,
                 Top2 top2, float* sums) {
  for (size_t i = 0; i < count; i += kWidth) {
    Top2Registers registers{load<float>(top2.first + i)};
    if (top2.second != nullptr) {
      registers = {registers.first, load<float>(top2.second + i),
                   load<int32_t>(top2.first_index + i)};
    }
    Floats sum{};
    for (size_t r = 0; r < row_count; ++r) {
      const Floats reduced = load<float>(converted + r * count + i);
      registers.add(reduced, first_row + r);
      sum += reduced;
    }
    registers.store_at(top2, i);
    if (sums != nullptr) store(sums + i, load<float>(sums + i) + sum);
  }
}

void recompute_top2(const float* const* converted, size_t row_count, size_t count,
                    const float* removed, Top2 top2) {
  for (size_t i = 0; i < count; i += kWidth) {
    if (count_lanes(less(load<float>(top2.second + i), load<float>(removed + i))) == kWidth)
      continue;
    Top2Registers registers;
    for (size_t r = 0; r < row_count; ++r) registers.add(load<float>(converted[r] + i), r);
    registers.store_at(top2, i);
  }
}

uint64_t mark_at_most(const float* values, size_t count, float limit, uint16_t* bits) {
  uint64_t panels = 0;
  for (size_t panel = (count + kPanelRows - 1) / kPanelRows; panel-- > 0;) {
    Mask within = 0;
    FAIRSPREAD_UNROLL for (size_t lane = 0; lane < kPanelRows; lane += kWidth) {
      within |= less_equal(load<float>(values + panel * kPanelRows + lane), splat(limit)) << lane;
    }
    bits[panel] = static_cast<uint16_t>(within);
    panels = 2 * panels + (within != 0 ? 1 : 0);
  }
  return panels;
}

float find_max(const float* values, size_t count) {
  Floats max_values = splat(-kInfinity);
  for (size_t i = 0; i < count; i += kWidth)
    max_values = maximum(max_values, load<float>(values + i));
  return reduce(max_values, kMax);
}

}  // namespace
}  // namespace fairspread
