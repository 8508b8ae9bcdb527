// Compiled once per instruction set, with FAIRSPREAD_KERNEL_TABLE as the name of its table.
#include "simd/kernel_table.hpp"

#include "simd/close_pairs.hpp"
#include "simd/exact_distances.hpp"
#include "simd/move_scores.hpp"
#include "simd/selection.hpp"
#include "simd/soa_points.hpp"
#include "simd/sparse_bits.hpp"
#include "simd/tiles.hpp"

namespace fairspread {

constexpr KernelTable FAIRSPREAD_KERNEL_TABLE = {
    .compute_distances = compute_distances,
    .compute_bit_distances = compute_bit_distances,
    .pack_floats = pack_floats,
    .compute_panel_norms = compute_panel_norms,
    .quantize_panel = quantize_panel,
    .compute_tile = compute_tile,
    .compute_sparse_tile = compute_sparse_tile,
    .transpose_panel = transpose_panel,
    .compute_roots = compute_roots,
    .mark_close_values = mark_close_values,
    .mark_close_bytes = mark_close_bytes,
    .quantize_bytes = quantize_bytes,
    .compute_pair_values = compute_pair_values,
    .filter_range = filter_range,
    .filter_rows = filter_rows,
    .select_float = select<float>,
    .select_double = select<double>,
    .filter_points = filter_points,
    .update_min_distances = update_min_distances,
    .add_point_distances = add_point_distances,
    .update_top2 = update_top2,
    .recompute_top2 = recompute_top2,
    .find_max = find_max,
    .mark_at_most = mark_at_most,
    .add_hinge = add_hinge,
    .count_members = count_members,
    .add_to_members = add_to_members,
    .update_cover_counts = update_cover_counts,
    .find_best_move = find_best_move,
};

}  // namespace fairspread
