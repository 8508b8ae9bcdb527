// Exact reduced distances, computed from the caller's rows.
#pragma once

#include "simd/vectors.hpp"

namespace fairspread {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

// An index past the end repeats the last row.
FAIRSPREAD_INLINE size_t get_clamped_row(RowList list, size_t index) {
  index = minimum(index, list.count - 1);
  return list.ids != nullptr ? list.ids[index] : list.first + index;
}

template <class T>
FAIRSPREAD_INLINE const T* get_row_data(const RowView& view, size_t row) {
  return reinterpret_cast<const T*>(view.data + static_cast<ptrdiff_t>(row) * view.stride);
}

// Computes the rows from `first`. A sum in column order cannot be split across lanes, so each lane
// has its own row, and `kSums` independent vectors hide the latency of addition.
template <Term kTerm, class T, bool kNormalize, size_t kSums, bool kDivide = false>
FAIRSPREAD_INLINE void compute_row_group(const double* query, const RowView& view, RowList list,
                                         size_t first, double* out) {
  constexpr size_t kSide = kLanes<double>, kRows = kSums * kSide;
  const T* rows[kRows];
  const T* next[kRows];  // prefetched, since listed rows are not contiguous
  Doubles scales[kSums] = {}, divisors[kSums] = {}, sums[kSums] = {};
  FAIRSPREAD_UNROLL for (size_t r = 0; r < kRows; ++r) {
    const size_t row = get_clamped_row(list, first + r);
    rows[r] = get_row_data<T>(view, row);
    next[r] = get_row_data<T>(view, get_clamped_row(list, first + kRows + r));
    if constexpr (kNormalize) scales[r / kSide][r % kSide] = view.inverse_norms[row];
    if constexpr (kDivide) divisors[r / kSide][r % kSide] = view.divisors[row];
  }
  const auto add_column = [&](size_t s, Doubles column, size_t j) {
    if constexpr (kDivide) column /= divisors[s];
    sums[s] = TermFunctor<kTerm>::accumulate(sums[s], kNormalize ? column * scales[s] : column,
                                             splat(query[j]));
  };
  size_t j = 0;
  for (; j + kSide <= view.width; j += kSide) {
    if (j * sizeof(T) % 64 == 0) {
      FAIRSPREAD_UNROLL for (size_t r = 0; r < kRows; ++r) __builtin_prefetch(next[r] + j, 0, 2);
    }
    FAIRSPREAD_UNROLL for (size_t s = 0; s < kSums; ++s) {
      Doubles square[kSide];
      FAIRSPREAD_UNROLL for (size_t r = 0; r < kSide; ++r) square[r] =
          load_doubles(rows[s * kSide + r] + j);
      transpose(square);
      FAIRSPREAD_UNROLL for (size_t c = 0; c < kSide; ++c) add_column(s, square[c], j + c);
    }
  }
  for (; j < view.width; ++j) {
    FAIRSPREAD_UNROLL for (size_t s = 0; s < kSums; ++s) {
      add_column(
          s,
          [&]<size_t... R>(std::index_sequence<R...>) {
            return Doubles{rows[s * kSide + R][j]...};
          }(std::make_index_sequence<kSide>()),
          j);
    }
  }
  if (first + kRows <= list.count) {
    FAIRSPREAD_UNROLL for (size_t s = 0; s < kSums; ++s) store(out + first + s * kSide, sums[s]);
  } else {
    for (size_t r = 0; first + r < list.count; ++r) out[first + r] = sums[0][r];
  }
}

template <Term kTerm, class T, bool kNormalize>
void compute_typed_distances(const double* query, const RowView& view, RowList list, double* out) {
  const auto compute_group = [&]<size_t kSums>(size_t first) __attribute__((always_inline)) {
    if constexpr (kNormalize) {
      // Division is slow, so only groups with a divisor other than 1 use it.
      bool has_divisor = false;
      for (size_t r = 0; view.divisors != nullptr && r < kSums * kLanes<double>; ++r)
        has_divisor |= view.divisors[get_clamped_row(list, first + r)] != 1;
      if (has_divisor)
        return compute_row_group<kTerm, T, true, kSums, true>(query, view, list, first, out);
    }
    compute_row_group<kTerm, T, kNormalize, kSums>(query, view, list, first, out);
  };
  size_t done = 0;
  for (; done + 2 * kLanes<double> <= list.count; done += 2 * kLanes<double>)
    compute_group.template operator()<2>(done);
  for (; done < list.count; done += kLanes<double>) compute_group.template operator()<1>(done);
}

void compute_distances(Term term, const double* query, const RowView& view, RowList list,
                       double* out) {
  dispatch_element_type(view.element_type, [&]<class T>() {
    // Only squared distances are taken between normalized rows.
    if (view.inverse_norms != nullptr)
      return compute_typed_distances<Term::kSquare, T, true>(query, view, list, out);
    dispatch_term(term, [&]<Term kTerm>() {
      compute_typed_distances<kTerm, T, false>(query, view, list, out);
    });
  });
}

template <bool kJaccard>
FAIRSPREAD_INLINE void compute_word_distances(const uint64_t* query, const RowView view,
                                              size_t words, RowList list, double* out) {
  for (size_t i = 0; i < list.count; ++i) {
    const auto* row = get_row_data<uint64_t>(view, get_clamped_row(list, i));
    int64_t xor_count = 0;
    int64_t union_count = 0;
    for (size_t j = 0; j < words; ++j) {
      xor_count += __builtin_popcountll(query[j] ^ row[j]);
      union_count += __builtin_popcountll(query[j] | row[j]);
    }
    out[i] = static_cast<double>(xor_count);
    if constexpr (kJaccard) out[i] /= static_cast<double>(union_count ? union_count : 1);
  }
}

void compute_bit_distances(bool jaccard, const uint64_t* query, const RowView& view, RowList list,
                           double* out) {
  const auto compute_with_word_count = [&](size_t words) __attribute__((always_inline)) {
    jaccard ? compute_word_distances<true>(query, view, words, list, out)
            : compute_word_distances<false>(query, view, words, list, out);
  };
  view.width == 1 ? compute_with_word_count(1)
                  : compute_with_word_count(view.width);  // the loop costs more than one word
}

}  // namespace
}  // namespace fairspread
