// Native vector types, and the operations for which compilers need an intrinsic.
#pragma once

#include <cstddef>
#include <cstdint>
#include <utility>

#ifdef __x86_64__
#include <immintrin.h>
#endif

#include "simd/kernel_table.hpp"

#define FAIRSPREAD_UNROLL _Pragma("GCC unroll 32")
#define FAIRSPREAD_INLINE [[gnu::always_inline]] inline

// Internal linkage keeps each instruction set's copy apart.
namespace fairspread {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

#if defined(__AVX512F__)
constexpr size_t kBytes = 64;
#elif defined(__AVX2__)
constexpr size_t kBytes = 32;
#else
constexpr size_t kBytes = 16;
#endif

template <class T>
constexpr size_t kLanes = kBytes / sizeof(T);

template <class T, size_t N>
struct VectorOf {
  typedef T Type __attribute__((vector_size(sizeof(T) * N)));  // NOLINT(modernize-use-using)
};
template <class T, size_t N = kLanes<T>>
using Vec = typename VectorOf<T, N>::Type;
using Floats = Vec<float>;
using Doubles = Vec<double>;
using Ints = Vec<int32_t>;

constexpr float kInfinity = __builtin_inff();

template <class T, size_t N = kLanes<T>>
FAIRSPREAD_INLINE Vec<T, N> load(const void* from) {
  Vec<T, N> v;
  __builtin_memcpy(&v, from, sizeof v);
  return v;
}

template <class V>
FAIRSPREAD_INLINE void store(void* to, V v) {
  __builtin_memcpy(to, &v, sizeof v);
}

template <class T>
FAIRSPREAD_INLINE Vec<T> splat(T value) {
  return value - Vec<T>{};
}

template <class V>
FAIRSPREAD_INLINE V minimum(V a, V b) {
  return a < b ? a : b;
}

template <class V>
FAIRSPREAD_INLINE V maximum(V a, V b) {
  return a > b ? a : b;
}

FAIRSPREAD_INLINE Floats to_floats(Ints v) { return __builtin_convertvector(v, Floats); }

// 0, 1, 2, ...
template <class T>
FAIRSPREAD_INLINE Vec<T> make_iota() {
  Vec<T> v{};
  FAIRSPREAD_UNROLL for (size_t i = 0; i < kLanes<T>; ++i) v[i] = static_cast<T>(i);
  return v;
}

template <size_t... I, class V>
FAIRSPREAD_INLINE V shuffle(V a, V b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, I...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){I...});
#endif
}

// Combines all lanes, by halves.
template <class V, class Combine>
FAIRSPREAD_INLINE auto reduce(V v, Combine combine) {
  constexpr size_t kCount = sizeof v / sizeof v[0];
  [&]<size_t... I>(std::index_sequence<I...>) {
    if constexpr (kCount > 8) v = combine(v, shuffle<(I ^ 8)...>(v, v));
    if constexpr (kCount > 4) v = combine(v, shuffle<(I ^ 4)...>(v, v));
    if constexpr (kCount > 2) v = combine(v, shuffle<(I ^ 2)...>(v, v));
    v = combine(v, shuffle<(I ^ 1)...>(v, v));
  }(std::make_index_sequence<kCount>());
  return v[0] + 0;
}
constexpr auto kSum = [](auto a, auto b) { return a + b; };
constexpr auto kMin = [](auto a, auto b) { return minimum(a, b); };
constexpr auto kMax = [](auto a, auto b) { return maximum(a, b); };

// Within each run of 2 * Half lanes, interleaves the first halves of both vectors into `upper` and
// the second halves into `lower`, Piece lanes at a time.
template <size_t Half, size_t Piece, class V, size_t... I>
FAIRSPREAD_INLINE void interleave(V& upper, V& lower, std::index_sequence<I...> /*lanes*/) {
  constexpr auto kSource = [](size_t lane) {
    const size_t piece = lane % (2 * Half) / Piece;
    return piece % 2 * sizeof...(I) + lane / (2 * Half) * 2 * Half + piece / 2 * Piece +
           lane % Piece;
  };
  const V first = shuffle<kSource(I)...>(upper, lower);
  lower = shuffle<(kSource(I) + Half)...>(upper, lower);
  upper = first;
}

// Swaps blocks of doubling size. The small ones stay within 128 bits, where a shuffle is cheapest.
template <size_t Span = 1, class V, size_t N>
FAIRSPREAD_INLINE void transpose(V (&square)[N]) {
  constexpr bool kFourLanes = sizeof square[0][0] == 4;
  constexpr size_t kHalf = Span == 1 && kFourLanes ? 2 : Span;
  FAIRSPREAD_UNROLL for (size_t i = 0; i < N; ++i) {
    if ((i & Span) == 0)
      interleave<kHalf, Span>(square[i], square[i + Span], std::make_index_sequence<N>());
  }
  FAIRSPREAD_UNROLL for (size_t i = 0; i < N && Span == 2 && kFourLanes; i += 4) {
    const V third = square[i + 1];
    square[i + 1] = square[i + 2];
    square[i + 2] = third;
  }
  if constexpr (2 * Span < N) transpose<2 * Span>(square);
}

// One bit per lane.
using Mask = unsigned;

template <class T>
FAIRSPREAD_INLINE Mask mask_first_lanes(size_t count) {
  return (Mask{1} << minimum(count, kLanes<T>)) - 1;
}
FAIRSPREAD_INLINE size_t count_lanes(Mask mask) { return __builtin_popcount(mask); }

#if defined(__AVX512F__)

FAIRSPREAD_INLINE Mask less(Floats a, Floats b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
FAIRSPREAD_INLINE Mask less(Doubles a, Doubles b) { return _mm512_cmp_pd_mask(a, b, _CMP_LT_OQ); }
FAIRSPREAD_INLINE Mask less_equal(Floats a, Floats b) {
  return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ);
}
FAIRSPREAD_INLINE Mask less_equal(Doubles a, Doubles b) {
  return _mm512_cmp_pd_mask(a, b, _CMP_LE_OQ);
}
FAIRSPREAD_INLINE Mask less(Ints a, Ints b) {
  return _mm512_cmplt_epi32_mask(__m512i(a), __m512i(b));
}
FAIRSPREAD_INLINE Ints mask_lanes(Mask mask, Ints v) {
  return Ints(_mm512_maskz_mov_epi32(mask, __m512i(v)));
}
FAIRSPREAD_INLINE Doubles mask_lanes(Mask mask, Doubles v) { return _mm512_maskz_mov_pd(mask, v); }
FAIRSPREAD_INLINE Floats square_root(Floats v) { return _mm512_maskz_sqrt_ps(0xFFFF, v); }
FAIRSPREAD_INLINE Doubles square_root(Doubles v) { return _mm512_maskz_sqrt_pd(0xFF, v); }
FAIRSPREAD_INLINE Doubles widen(Vec<float, 8> v) { return _mm512_maskz_cvtps_pd(0xFF, v); }

// Population counts can be accumulated over this many words before `sum_bit_counts`.
constexpr size_t kBitCountWords = size_t{1} << 24;
FAIRSPREAD_INLINE Ints count_bits(Ints v) { return Ints(_mm512_popcnt_epi32(__m512i(v))); }
FAIRSPREAD_INLINE Ints sum_bit_counts(Ints counts) { return counts; }

FAIRSPREAD_INLINE Ints add_dots(Ints sum, Ints a, Ints b) {
  // With the intrinsic, GCC copies every accumulator in every step.
  asm("vpdpwssd %2, %1, %0" : "+v"(sum) : "v"(a), "v"(b));
  return sum;
}

// The lanes in `mask`, moved to the front.
template <class V>
FAIRSPREAD_INLINE V compress(Mask mask, V v) {
  if constexpr (sizeof v[0] == 4)
    return V(_mm512_mask_compress_epi32(__m512i(v), mask, __m512i(v)));
  return V(_mm512_mask_compress_epi64(__m512i(v), mask, __m512i(v)));
}

#else

template <class V>
FAIRSPREAD_INLINE Mask less(V a, V b) {
  const auto lanes = a < b;
#if defined(__AVX2__)
  return sizeof a[0] == 4 ? _mm256_movemask_ps(__m256(lanes)) : _mm256_movemask_pd(__m256d(lanes));
#elif defined(__x86_64__)
  return sizeof a[0] == 4 ? _mm_movemask_ps(__m128(lanes)) : _mm_movemask_pd(__m128d(lanes));
#else
  Mask mask = 0;
  FAIRSPREAD_UNROLL for (size_t i = 0; i < kBytes / sizeof a[0]; ++i) mask |= lanes[i] & (1U << i);
  return mask;
#endif
}

template <class V>
FAIRSPREAD_INLINE Mask less_equal(V a, V b) {
  return less(b, a) ^ ((1U << kBytes / sizeof a[0]) - 1);
}

FAIRSPREAD_INLINE Ints mask_lanes(Mask mask, Ints v) {
  return ((splat(1) << make_iota<int32_t>()) & static_cast<int32_t>(mask)) != 0 ? v : Ints{};
}
FAIRSPREAD_INLINE Doubles mask_lanes(Mask mask, Doubles v) {
  const Ints bits = splat(1) << (make_iota<int32_t>() / 2);
  return Doubles(((bits & static_cast<int32_t>(mask)) == bits) & Ints(v));
}

FAIRSPREAD_INLINE Floats square_root(Floats v) {
  FAIRSPREAD_UNROLL for (size_t i = 0; i < kLanes<float>; ++i) v[i] = __builtin_sqrtf(v[i]);
  return v;
}
FAIRSPREAD_INLINE Doubles square_root(Doubles v) {
#if defined(__AVX2__)
  return _mm256_sqrt_pd(v);
#else
  FAIRSPREAD_UNROLL for (size_t i = 0; i < kLanes<double>; ++i) v[i] = __builtin_sqrt(v[i]);
  return v;
#endif
}
FAIRSPREAD_INLINE Doubles widen(Vec<float, kLanes<double>> v) {
#if defined(__AVX2__)
  return _mm256_cvtps_pd(v);  // GCC would convert each half on its own
#else
  return __builtin_convertvector(v, Doubles);
#endif
}

FAIRSPREAD_INLINE Ints add_dots(Ints sum, Ints a, Ints b) {
#if defined(__AVX2__)
  sum += Ints(_mm256_madd_epi16(__m256i(a), __m256i(b)));
  asm("" : "+x"(sum));  // keeps GCC from reordering the sums out of their registers
  return sum;
#elif defined(__x86_64__)
  return sum + Ints(_mm_madd_epi16(__m128i(a), __m128i(b)));
#else
  return sum + (a >> 16) * (b >> 16) + (a << 16 >> 16) * (b << 16 >> 16);
#endif
}

// Each byte counts its own bits, and overflows after 31 words.
constexpr size_t kBitCountWords = 31;

FAIRSPREAD_INLINE Ints count_bits(Ints words) {
  auto v = Vec<uint32_t>(words);
#if defined(__AVX2__)
  const __m256i table = _mm256_set_epi64x(0x0403030203020201, 0x0302020102010100,
                                          0x0403030203020201, 0x0302020102010100);
  return Ints(_mm256_shuffle_epi8(table, __m256i(v & 0x0F0F0F0F))) +
         Ints(_mm256_shuffle_epi8(table, __m256i(v >> 4 & 0x0F0F0F0F)));
#else
  v -= v >> 1 & 0x55555555;
  v = (v & 0x33333333) + (v >> 2 & 0x33333333);
  return Ints((v + (v >> 4)) & 0x0F0F0F0F);
#endif
}

FAIRSPREAD_INLINE Ints sum_bit_counts(Ints counts) {
  const Ints pairs = (counts & 0x00FF00FF) + (counts >> 8 & 0x00FF00FF);
  return (pairs & 0xFFFF) + (pairs >> 16);
}

// For each mask, the 32-bit lanes that bring its lanes to the front.
template <size_t Words>
struct CompressionTable {
  int32_t order[1 << (kLanes<int32_t> / Words)][kLanes<int32_t>] = {};
  constexpr CompressionTable() {
    for (size_t mask = 0; mask < sizeof order / kBytes; ++mask) {
      for (size_t lane = 0, filled = 0; lane < kLanes<int32_t>; ++lane) {
        if ((mask >> (lane / Words) & 1) != 0) order[mask][filled++] = static_cast<int32_t>(lane);
      }
    }
  }
};

template <class V>
FAIRSPREAD_INLINE V compress(Mask mask, V v) {
  static constexpr CompressionTable<sizeof v[0] / 4> kTable;
#if defined(__AVX2__)
  return V(_mm256_permutevar8x32_epi32(__m256i(v), __m256i(load<int32_t>(kTable.order[mask]))));
#else
  const auto words = Ints(v);
  const int32_t* order = kTable.order[mask];
  return V(Ints{words[order[0]], words[order[1]], words[order[2]], words[order[3]]});
#endif
}

#endif

// A comparison as plain integers. GCC turns arithmetic on comparisons into slower blends.
template <class V>
FAIRSPREAD_INLINE V as_lanes(V comparison) {
#if defined(__AVX2__) && !defined(__AVX512F__)
  asm("" : "+x"(comparison));
#endif
  return comparison;
}

template <class T>
FAIRSPREAD_INLINE Doubles load_doubles(const T* from) {
  if constexpr (sizeof(T) == 4) {
    return widen(load<float, kLanes<double>>(from));
  } else {
    return load<double>(from);
  }
}

FAIRSPREAD_INLINE Floats load_shifted(const double* values, double shift) {
  using Half = Vec<float, kLanes<double>>;
  const Half low = __builtin_convertvector(load<double>(values) + shift, Half);
  const Half high = __builtin_convertvector(load<double>(values + kLanes<double>) + shift, Half);
  return [&]<size_t... I>(std::index_sequence<I...>) {
    return Floats{low[I]..., high[I]...};
  }(std::make_index_sequence<kLanes<double>>());
}

}  // namespace
}  // namespace fairspread
