// The SIMD kernels, as one table of functions per instruction set.
//
// Kernels take raw pointers and use no library template, so that the linker cannot substitute one
// instruction set's code for another's. Every table computes the same bits. In this directory,
// `values` are reduced distances (see distance/metric.hpp).
#pragma once

#include <cstddef>
#include <cstdint>

#include "simd/row_view.hpp"
#include "simd/terms.hpp"

namespace fairspread {

// Rows are processed in panels of this size. An array that a kernel accesses by vectors has this
// much padding after its end, or is a whole number of panels long.
constexpr size_t kPanelRows = 16;
// Integer dot products are converted to float after this many words, before they can overflow.
constexpr size_t kDotWords = 64;
// A group is as many rows as have one bit each in a bitmap. Row i has bit i / kBitmapWords of word
// i % kBitmapWords.
constexpr size_t kBitmapWords = 8, kGroupRows = 32 * kBitmapWords;
constexpr size_t kGroupPanels = kGroupRows / kPanelRows;
constexpr size_t kBitListPadding = 8;
constexpr size_t kMaxAxes = 8;

// The prefilter's kernel. A word is one float, two 16-bit integers, or 32 bits.
enum class TileKernel : uint8_t { kSquares, kAbsolutes, kIntegerDot, kHamming, kJaccard };

// Words in the order [panel][word][row of the panel].
struct PanelView {
  const uint32_t* words;
  size_t depth;
  const float* norms;  // squared, or the count of set bits
  const float* steps;  // quantization step of each row
  // Sparse bits have another order: for each group, a bitmap for each bit and then empty ones. Each
  // row also lists its set bits, padded with the index of an empty bitmap.
  const uint16_t* const* bit_lists = nullptr;
};

// Rows quantized to 8 bits: panels as in `PanelView`, with four entries per word.
struct BytePanels {
  uint32_t* words;
  size_t depth;
  uint32_t* offsets;  // what the bias of the entries adds to each dot product
  float* norms;
  float* steps;
  float* errors;  // bounds on the distance to the 16-bit row
};

struct RowPair {
  uint16_t row, column;
  float value;
};

// Null `weights` are all 1.
template <class T>
struct WeightedValues {
  const T* values;
  const double* weights;
  size_t count;
};

struct FilterResult {
  size_t kept;
  double below;  // total weight of the values below the range
};

// Rows of values, `stride` apart, with shared weights and one range per row.
struct RangeFilter {
  WeightedValues<float> first_row;
  size_t stride, row_count;
  const float* lows;
  const float* highs;
};

// Low-dimensional points as a structure of arrays.
struct SoaPoints {
  double* axes[kMaxAxes];
  double* weights;
  size_t width, count;
};

// For each column, the two smallest values so far.
struct Top2 {
  float* first;
  float* second;
  int32_t* first_index;  // row index of `first`
};

// One block of a sparse bitset: bits 16-47 are a panel index, and bits 0-15 its members.
using Chunk = uint64_t;
struct ChunkList {
  const Chunk* chunks;
  size_t count;
};

// The function of a distance d in `row` that is slope * d + offset if d < cap, and 0 otherwise.
struct Hinge {
  const float* row;
  float cap, slope, offset;
};

// The terms of the score of every candidate as the replacement of one pick.
struct MoveInputs {
  ChunkList entering_candidates;
  const double* base;  // each candidate's score before the pick is removed, or null
  double shift;        // added to `base`
  const Hinge* hinges;
  size_t hinge_count;
  Top2 top2;  // if set, the distance to the nearest pick other than `slot` counts too
  int32_t slot;
  const int32_t* gain;              // weight of the uncovered clients that a candidate covers
  const int32_t* recovered_weight;  // the same for the clients that only the removed pick covers
  float penalty_scale;              // score per unit of client weight
  const float* noise;
  float noise_scale;
  const int32_t* entry_tabu_until;
  int32_t iteration;
  const int32_t* groups;              // null if any swap keeps the quotas
  const int32_t* group_has_capacity;  // -1 or 0 per candidate; null if the group must equal `group`
  int32_t group;
};

struct Move {
  float score;
  int32_t candidate;  // -1 if there is none
};

struct KernelTable {
  // Exact reduced distances: float64, accumulated in column order.
  void (*compute_distances)(Term, const double* query, const RowView&, RowList, double* out);
  void (*compute_bit_distances)(bool jaccard, const uint64_t* query, const RowView&, RowList,
                                double* out);

  // One panel from the first 16 rows: (row - center) * scale, as floats.
  void (*pack_floats)(const RowView&, RowList, const double* center, double scale, float* out);
  // Squared norms, or sums of absolute values, of a panel of floats.
  void (*compute_panel_norms)(Term, const float* panel, size_t width, float* norms);
  // Quantizes a panel of floats to 16 bits and replaces the norms. Returns the largest relative
  // error.
  float (*quantize_panel)(const float* panel, size_t width, bool is_integral, uint32_t* words,
                          float* norms, float* steps);
  // Approximate reduced distances from `row_count` rows to `panel_count` panels, in row-major
  // order.
  void (*compute_tile)(TileKernel, const PanelView& rows, size_t first_row, size_t row_count,
                       const PanelView& columns, size_t first_panel, size_t panel_count,
                       float* out);
  // The same for sparse bits.
  decltype(compute_tile) compute_sparse_tile;
  // Transposes the first panel of columns of a square matrix into rows.
  void (*transpose_panel)(const float* square, size_t side, float* out);
  // Replaces each value by its square root or, if `arc`, by half the arc of the chord root * unit.
  void (*compute_roots)(float* values, size_t count, bool arc, float unit);

  // For each row of a tile, kGroupPanels masks of the values within the row's or column's limit.
  void (*mark_close_values)(const float* tile, size_t row_count, size_t panel_count,
                            const float* row_limits, const float* column_limits, uint16_t* masks);
  // A superset of those masks for one panel of rows, given the square roots of the limits. This
  // kernel and the next are null if the instruction set has no 8-bit products.
  void (*mark_close_bytes)(const BytePanels& rows, size_t row_panel, const BytePanels& columns,
                           size_t first_panel, size_t panel_count, const float* row_lengths,
                           const float* column_lengths, uint16_t* masks);
  // Converts one panel from 16 to 8 bits.
  void (*quantize_bytes)(const PanelView& from, size_t panel, const BytePanels& to);
  // Sets each value to that of `compute_tile`, from row-major 16-bit rows of whole cache lines.
  void (*compute_pair_values)(const PanelView& rows, const PanelView& columns, RowPair* pairs,
                              size_t count);

  // Stream compaction: copies the values in [low, high], with ids[i] or else first_id + i. May work
  // in place. Values may be negative only if `low` is not.
  FilterResult (*filter_range)(WeightedValues<float>, const uint32_t* ids, uint32_t first_id,
                               float low, float high, float* kept_values, uint32_t* kept_ids);
  // The same for many rows, whose outputs are concatenated.
  void (*filter_rows)(RangeFilter, const uint32_t* ids, uint32_t first_id, float* kept_values,
                      uint32_t* kept_ids, FilterResult* parts);
  // The smallest value with `target_weight` at or below it. `scratch` holds 4 * (count +
  // kPanelRows) doubles.
  float (*select_float)(WeightedValues<float>, double target_weight, double* scratch);
  double (*select_double)(WeightedValues<double>, double target_weight, double* scratch);
  // Copies the points whose reduced distance to `query` is in [low, high] or, given `kept_values`,
  // only those distances and their weights.
  FilterResult (*filter_points)(Term, const double* query, const SoaPoints&, double low,
                                double high, const SoaPoints& kept, double* kept_values);

  // Lowers each value to the point's reduced distance to `query`. Returns the maximum, or
  // -infinity.
  double (*update_min_distances)(Term, const double* query, const SoaPoints&, double* values);
  // Adds to each sum the root of the point's reduced distance to `query` or, without `take_root`,
  // that distance times `factor`. Also writes to the padding of `sums`.
  void (*add_point_distances)(Term, bool take_root, double factor, const double* query,
                              const SoaPoints&, double* sums);

  // Merges `row_count` rows of `count` values, numbered from `first_row`, into each column's top 2.
  // Only `first` is required; `sums` is optional too.
  void (*update_top2)(const float* rows, size_t row_count, size_t count, size_t first_row, Top2,
                      float* sums);
  // Recomputes the top 2 from all rows, in the columns where the row `removed` was one of them.
  void (*recompute_top2)(const float* const* rows, size_t row_count, size_t count,
                         const float* removed, Top2);
  float (*find_max)(const float* values, size_t count);
  // For each of up to 64 panels, a bit mask of the values that are at most `limit`. Returns a bit
  // mask of the panels that have any.
  uint64_t (*mark_at_most)(const float* values, size_t count, float limit, uint16_t* bits);

  void (*add_hinge)(Hinge, size_t count, double* totals);
  uint32_t (*count_members)(ChunkList);
  void (*add_to_members)(ChunkList, int32_t amount, int32_t* totals);
  // Adds `change` (1 or -1) to the members' counts and XORs `slot` into their owners. Lists the
  // members whose count was or is below 2, except for changes between 1 and 2 at weight 0.
  size_t (*update_cover_counts)(ChunkList, int32_t change, int32_t slot, int32_t* counts,
                                int32_t* owners, const int32_t* weights, uint32_t* changed);
  Move (*find_best_move)(const MoveInputs&);
};

extern const KernelTable baseline_kernels, avx2_kernels, avx512_kernels;

}  // namespace fairspread
