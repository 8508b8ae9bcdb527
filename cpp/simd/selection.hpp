// Stream compaction by range, and weighted selection built on it.
#pragma once

#include "simd/vectors.hpp"

namespace fairspread {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

// load_values(i) returns a vector of values; keep(i, values, mask, kept) copies the data of the
// lanes in range to output index `kept`.
template <class T, bool kWeighted, class LoadValues, class Keep>
FAIRSPREAD_INLINE FilterResult filter_values(size_t count, const double* weights, T low, T high,
                                             LoadValues load_values, Keep keep) {
  size_t kept = 0;
  size_t below_count = 0;
  Doubles below_weight[kLanes<T> / kLanes<double>] = {};
  const auto step = [&](size_t i, Vec<T> values, Mask valid) __attribute__((always_inline)) {
    const Mask below_mask = less(values, splat(low)) & valid;
    const Mask inside = less_equal(values, splat(high)) & ~below_mask & valid;
    if constexpr (kWeighted) {
      FAIRSPREAD_UNROLL for (size_t lane = 0; lane < kLanes<T>; lane += kLanes<double>) {
        below_weight[lane / kLanes<double>] +=
            mask_lanes(below_mask >> lane, load<double>(weights + i + lane));
      }
    } else {
      below_count += count_lanes(below_mask);
    }
    keep(i, values, inside, kept);
    kept += count_lanes(inside);
  };
  // Where speculation past stores is off, as on many cloud hosts, a load waits for the address of
  // every earlier store. Loading several vectors before storing any hides that.
  constexpr size_t kUnrollCount = 8;
  size_t i = 0;
  for (; i + kUnrollCount * kLanes<T> <= count; i += kUnrollCount * kLanes<T>) {
    Vec<T> values[kUnrollCount];
    FAIRSPREAD_UNROLL for (size_t v = 0; v < kUnrollCount; ++v) values[v] =
        load_values(i + v * kLanes<T>);
    FAIRSPREAD_UNROLL for (size_t v = 0; v < kUnrollCount; ++v)
        step(i + v * kLanes<T>, values[v], mask_first_lanes<T>(kLanes<T>));
  }
  for (; i < count; i += kLanes<T>) step(i, load_values(i), mask_first_lanes<T>(count - i));
  auto below = static_cast<double>(below_count);
  if constexpr (kWeighted) {
    for (const Doubles& part : below_weight) below += reduce(part, kSum);
  }
  return {kept, below};
}

template <class T>
FAIRSPREAD_INLINE void keep_weights(const double* from, Mask mask, double* to) {
  FAIRSPREAD_UNROLL for (size_t lane = 0; lane < kLanes<T>; lane += kLanes<double>) {
    const Mask part = mask >> lane & mask_first_lanes<double>(kLanes<double>);
    store(to, compress(part, load<double>(from + lane)));
    to += count_lanes(part);
  }
}

constexpr size_t kVectorsPerMask = 32;  // one bit each

// Returns a bit for each vector that has a value in range, and counts the lower values by lane.
// Non-negative floats are ordered as their bits, and more execution ports compare integers.
FAIRSPREAD_INLINE uint32_t mark_vectors_in_range(const float* values, size_t count, float low,
                                                 float high, Ints& below_mask) {
  constexpr size_t kWidth = kLanes<float>;
  Vec<uint32_t> outside = ~Vec<uint32_t>{};
  const auto mark_vector = [&](size_t i, Ints valid) __attribute__((always_inline)) {
    const Ints bits = load<int32_t>(values + i);
    const Ints lower = as_lanes(bits < Ints(splat(low))) & valid;
    below_mask -= lower;
    outside += outside - Vec<uint32_t>(as_lanes(bits > Ints(splat(high))) | lower | ~valid);
  };
  size_t i = count / kWidth * kWidth;
  if (i < count) mark_vector(i, make_iota<int32_t>() < static_cast<int32_t>(count - i));
  for (; i >= 8 * kWidth; i -= 8 * kWidth) {
    FAIRSPREAD_UNROLL for (size_t v = 1; v <= 8; ++v) mark_vector(i - v * kWidth, splat(-1));
  }
  for (; i > 0; i -= kWidth) mark_vector(i - kWidth, splat(-1));
  return ~reduce(outside, [](auto a, auto b) { return a & b; });
}

double sum_weight_below(WeightedValues<float> in, float low) {
  constexpr size_t kWidth = kLanes<double>, kSums = 4;
  Doubles sums[kSums] = {};
  const auto load_weights_below = [&](size_t i) {
    const auto lower = as_lanes(load_doubles(in.values + i) < double{low});
    return Doubles(lower & load<int64_t>(in.weights + i));
  };
  size_t i = 0;
  for (; i + kSums * kWidth <= in.count; i += kSums * kWidth) {
    FAIRSPREAD_UNROLL for (size_t v = 0; v < kSums; ++v) sums[v] +=
        load_weights_below(i + v * kWidth);
  }
  for (; i < in.count; i += kWidth)
    sums[0] += mask_lanes(mask_first_lanes<double>(in.count - i), load_weights_below(i));
  return reduce(sums[0] + sums[1] + sums[2] + sums[3], kSum);
}

struct MarkedRun {
  uint32_t row, start, marks;
};
constexpr size_t kMaxRuns = 32;

// Copies the values in range from the marked vectors, and returns their count. The loops are
// separate so that no branch or load depends on a comparison.
size_t keep_marked(const RangeFilter in, const MarkedRun* runs, size_t run_count,
                   const uint32_t* ids, uint32_t first_id, float* kept_values, uint32_t* kept_ids,
                   FilterResult* parts) {
  constexpr size_t kWidth = kLanes<float>, kMaxVectors = kMaxRuns * kVectorsPerMask + kWidth;
  uint32_t offsets[kMaxVectors], rows[kMaxVectors];
  size_t vector_count = 0;
  for (size_t i = 0; i < run_count; ++i) {
    const MarkedRun run = runs[i];
    FAIRSPREAD_UNROLL for (uint32_t v = 0; v < kVectorsPerMask; v += kWidth) {
      const Mask mask = run.marks >> v & mask_first_lanes<float>(kWidth);
      store(offsets + vector_count,
            compress(mask, (make_iota<uint32_t>() + v) * kWidth + run.start));
      store(rows + vector_count, splat(run.row));
      vector_count += count_lanes(mask);
    }
  }
  Floats found[kMaxVectors];
  Mask masks[kMaxVectors];
  for (size_t i = 0; i < vector_count; ++i) {
    const Floats values = load<float>(in.first_row.values + rows[i] * in.stride + offsets[i]);
    masks[i] = less_equal(values, splat(in.highs[rows[i]])) &
               ~less(values, splat(in.lows[rows[i]])) &
               mask_first_lanes<float>(in.first_row.count - offsets[i]);
    found[i] = values;
  }
  for (size_t i = 0; i < vector_count; ++i) parts[rows[i]].kept += count_lanes(masks[i]);
  size_t kept = 0;
  for (size_t i = 0; i < vector_count; ++i) {
    const Mask mask = masks[i];
    const auto lane_ids = ids != nullptr ? load<uint32_t>(ids + offsets[i])
                                         : make_iota<uint32_t>() + (first_id + offsets[i]);
    const auto kept_lane_ids = compress(mask, lane_ids);
    store(kept_values + kept, compress(mask, found[i]));
    store(kept_ids + kept, kept_lane_ids);
    kept += count_lanes(mask);
  }
  return kept;
}

// Most vectors have no value in range, so only the marked ones are compressed.
void filter_rows(const RangeFilter in, const uint32_t* ids, uint32_t first_id, float* kept_values,
                 uint32_t* kept_ids, FilterResult* parts) {
  constexpr size_t kWidth = kLanes<float>;
  const float* values = in.first_row.values;
  const double* weights = in.first_row.weights;
  const size_t count = in.first_row.count;
  MarkedRun runs[kMaxRuns];
  size_t run_count = 0, kept = 0;
  const auto flush = [&]() __attribute__((always_inline)) {
    kept +=
        keep_marked(in, runs, run_count, ids, first_id, kept_values + kept, kept_ids + kept, parts);
    run_count = 0;
  };
  for (uint32_t row = 0; row < in.row_count; ++row) {
    const float* row_values = values + row * in.stride;
    const float low = in.lows[row], high = in.highs[row];
    // Sum the weights first, since a flush may overwrite the values.
    parts[row] = {0, weights != nullptr ? sum_weight_below({row_values, weights, count}, low) : 0};
    Ints below_mask{};
    for (uint32_t start = 0; start < count; start += kVectorsPerMask * kWidth) {
      const size_t length = minimum(kVectorsPerMask * kWidth, count - start);
      runs[run_count++] = {
          row, start, mark_vectors_in_range(row_values + start, length, low, high, below_mask)};
      if (run_count == kMaxRuns) flush();
    }
    if (weights == nullptr) parts[row].below = reduce(below_mask, kSum);
  }
  flush();
}

FilterResult filter_range(WeightedValues<float> in, const uint32_t* ids, uint32_t first_id,
                          float low, float high, float* kept_values, uint32_t* kept_ids) {
  FilterResult part{};
  filter_rows({in, 0, 1, &low, &high}, ids, first_id, kept_values, kept_ids, &part);
  return part;
}

// Branch-free order statistics of at most N values, by comparing all pairs.
template <class T, size_t N>
class RankTable {
 public:
  template <bool kWeighted>
  FAIRSPREAD_INLINE void compute_ranks(WeightedValues<T> in) {
    FAIRSPREAD_UNROLL for (size_t v = 0; v < kVectors; ++v) {
      const size_t i = minimum(v * kLanes<T>, in.count - 1);
      const auto valid = make_iota<T>() + static_cast<T>(v * kLanes<T>) < static_cast<T>(in.count);
      values_[v] = valid ? load<T>(in.values + i) : splat<T>(kInfinity);
      ranks_[v] = Vec<T>{};
    }
    for (size_t j = 0; j < in.count; ++j) {
      const Vec<T> weight = splat<T>(kWeighted ? in.weights[j] : 1);
      FAIRSPREAD_UNROLL for (size_t v = 0; v < kVectors; ++v) {
        ranks_[v] = in.values[j] <= values_[v] ? ranks_[v] + weight : ranks_[v];
      }
    }
  }

  FAIRSPREAD_INLINE T find_value(T target_weight) const {
    Vec<T> smallest = splat<T>(kInfinity);
    FAIRSPREAD_UNROLL for (size_t v = 0; v < kVectors; ++v) {
      smallest = ranks_[v] >= target_weight ? minimum(smallest, values_[v]) : smallest;
    }
    return reduce(smallest, kMin);
  }

 private:
  static constexpr size_t kVectors = N / kLanes<T>;
  Vec<T> values_[kVectors], ranks_[kVectors];
};

template <class T, bool kWeighted>
FAIRSPREAD_INLINE T select_small(WeightedValues<T> in, double target_weight) {
  constexpr size_t kMaxCount = 4 * kLanes<double>;
  if constexpr (kWeighted && sizeof(T) == 4) {  // floats cannot hold the sums of weights
    double values[kMaxCount + kLanes<double>] = {};
    for (size_t i = 0; i < in.count; ++i) values[i] = in.values[i];
    return static_cast<T>(
        select_small<double, true>({values, in.weights, in.count}, target_weight));
  } else {
    RankTable<T, kMaxCount> table;
    table.template compute_ranks<kWeighted>(in);
    return table.find_value(static_cast<T>(target_weight));
  }
}

// The next float in `direction`, for a finite, non-negative value.
FAIRSPREAD_INLINE float get_adjacent(float value, int32_t direction) {
  if (value == 0) return direction < 0 ? -1.0F : __FLT_DENORM_MIN__;
  return __builtin_bit_cast(float, __builtin_bit_cast(int32_t, value) + direction);
}
FAIRSPREAD_INLINE double get_adjacent(double value, int32_t direction) {
  if (value == 0) return direction < 0 ? -1.0 : __DBL_DENORM_MIN__;
  return __builtin_bit_cast(double, __builtin_bit_cast(int64_t, value) + direction);
}

FAIRSPREAD_INLINE double sum_weights(const double* weights, size_t count) {
  Doubles sum{};
  for (size_t i = 0; i < count; i += kLanes<double>) {
    sum += mask_lanes(mask_first_lanes<double>(count - i), load<double>(weights + i));
  }
  return reduce(sum, kSum);
}

// Floyd-Rivest selection: keep the values between two pivots from a sample, and repeat.
template <class T, bool kWeighted>
T select_floyd_rivest(WeightedValues<T> in, double target_weight, double* scratch) {
  constexpr size_t kSampleSize = 16;
  const size_t span = in.count + kPanelRows;
  const auto get_total_weight = [](const double* weights, size_t count) {
    return kWeighted ? sum_weights(weights, count) : static_cast<double>(count);
  };
  double total = get_total_weight(in.weights, in.count);
  T pivot_margin = 2;
  for (size_t buffer_index = 0; in.count > 4 * kLanes<double>; buffer_index ^= 2) {
    T sample[kSampleSize + kLanes<T>] = {};
    for (size_t i = 0; i < kSampleSize; ++i)
      sample[i] = in.values[(2 * i + 1) * in.count / (2 * kSampleSize)];
    RankTable<T, kSampleSize> table;
    table.template compute_ranks<false>({sample, nullptr, kSampleSize});
    const auto sample_rank = static_cast<T>(target_weight / total * kSampleSize);
    const T low = pivot_margin > 0 && sample_rank <= pivot_margin
                      ? -kInfinity
                      : table.find_value(sample_rank - pivot_margin);
    const T high =
        table.find_value(pivot_margin > 0 ? sample_rank + pivot_margin + 1 : sample_rank);

    T* values = reinterpret_cast<T*>(scratch + buffer_index * span);
    double* weights = scratch + (buffer_index + 1) * span;
    const auto keep_range = [&](T from, T to) {
      return filter_values<T, kWeighted>(
          in.count, in.weights, from, to, [&](size_t i) { return load<T>(in.values + i); },
          [&](size_t i, Vec<T> lanes, Mask mask, size_t kept) {
            store(values + kept, compress(mask, lanes));
            if constexpr (kWeighted) keep_weights<T>(in.weights + i, mask, weights + kept);
          });
    };
    FilterResult part = keep_range(low, high);
    if (target_weight <= part.below) {
      part = keep_range(-kInfinity, get_adjacent(low, -1));
    } else if (target_weight > part.below + get_total_weight(weights, part.kept)) {
      part = keep_range(get_adjacent(high, 1), kInfinity);
    } else if (low == high) {
      return low;
    }
    pivot_margin = part.kept > in.count / 4 * 3 && pivot_margin > 0
                       ? 0
                       : 2;  // with many ties, use a single pivot
    in = {values, weights, part.kept};
    target_weight -= part.below;
    total = get_total_weight(weights, part.kept);
  }
  return select_small<T, kWeighted>(in, target_weight);
}

template <class T>
T select(WeightedValues<T> in, double target_weight, double* scratch) {
  return (in.weights != nullptr ? select_floyd_rivest<T, true>
                                : select_floyd_rivest<T, false>)(in, target_weight, scratch);
}

}  // namespace
}  // namespace fairspread
