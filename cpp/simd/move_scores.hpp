// Move scores and cover counts of the tabu search, vectorized over candidates.
#pragma once

#include "simd/vectors.hpp"

namespace fairspread {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

// Calls visit(first, mask) for each vector of members.
template <class Visit>
FAIRSPREAD_INLINE void for_each_vector(ChunkList list, Visit visit) {
  for (size_t c = 0; c < list.count; ++c) {
    const Chunk chunk = list.chunks[c];
    FAIRSPREAD_UNROLL for (size_t lane = 0; lane < kPanelRows; lane += kLanes<float>) {
      visit((chunk >> 16) * kPanelRows + lane,
            static_cast<Mask>(chunk >> lane) & mask_first_lanes<float>(kLanes<float>));
    }
  }
}

template <class V>
FAIRSPREAD_INLINE V evaluate_hinge(const Hinge& hinge, V distances) {
  return distances < hinge.cap ? distances * hinge.slope + hinge.offset : V{};
}

// Totals are float64, so that adding and later subtracting a float32 term leaves a negligible
// error.
void add_hinge(Hinge hinge, size_t count, double* totals) {
  for (size_t i = 0; i < count; i += kLanes<double>) {
    const Doubles terms = widen(evaluate_hinge(hinge, load<float, kLanes<double>>(hinge.row + i)));
    store(totals + i, load<double>(totals + i) + terms);
  }
}

uint32_t count_members(ChunkList list) {
  uint32_t count = 0;
  for_each_vector(list, [&](size_t /*first*/, Mask members) { count += count_lanes(members); });
  return count;
}

void add_to_members(ChunkList list, int32_t amount, int32_t* totals) {
  for_each_vector(list, [&](size_t i, Mask members) {
    store(totals + i, load<int32_t>(totals + i) + mask_lanes(members, splat(amount)));
  });
}

size_t update_cover_counts(ChunkList list, int32_t change, int32_t slot, int32_t* counts,
                           int32_t* owners, const int32_t* weights, uint32_t* changed) {
  size_t changed_count = 0;
  for_each_vector(list, [&](size_t i, Mask members) {
    const Ints before = load<int32_t>(counts + i);
    const Ints after = before + mask_lanes(members, splat(change));
    store(counts + i, after);
    store(owners + i, load<int32_t>(owners + i) ^ mask_lanes(members, splat(slot)));
    const Ints limit = minimum(load<int32_t>(weights + i), splat(1)) + 1;
    const Mask is_changed = less(minimum(before, after), limit) & members;
    store(changed + changed_count,
          compress(is_changed, make_iota<uint32_t>() + static_cast<uint32_t>(i)));
    changed_count += count_lanes(is_changed);
  });
  return changed_count;
}

Move find_best_move(const MoveInputs& inputs) {
  Floats best = splat(-kInfinity);
  Ints best_indices = splat(-1);
  for_each_vector(inputs.entering_candidates, [&](size_t i,
                                                  Mask members) __attribute__((always_inline)) {
    Floats score = load<float>(inputs.noise + i) * inputs.noise_scale;
    if (inputs.base != nullptr) score += load_shifted(inputs.base + i, inputs.shift);
    for (size_t h = 0; h < inputs.hinge_count; ++h) {
      score += evaluate_hinge(inputs.hinges[h], load<float>(inputs.hinges[h].row + i));
    }
    if (inputs.top2.first != nullptr) {
      score += load<int32_t>(inputs.top2.first_index + i) == inputs.slot
                   ? load<float>(inputs.top2.second + i)
                   : load<float>(inputs.top2.first + i);
    }
    score +=
        to_floats(load<int32_t>(inputs.gain + i) + load<int32_t>(inputs.recovered_weight + i)) *
        inputs.penalty_scale;
    Ints tabu_until = load<int32_t>(inputs.entry_tabu_until + i);
    if (inputs.groups != nullptr) {
      const Ints group_has_capacity = inputs.group_has_capacity != nullptr
                                          ? load<int32_t>(inputs.group_has_capacity + i)
                                          : Ints{};
      tabu_until = load<int32_t>(inputs.groups + i) == inputs.group
                       ? tabu_until
                       : tabu_until | (~group_has_capacity & INT32_MAX);
    }
    score = tabu_until < mask_lanes(members, splat(inputs.iteration)) ? score : splat(-kInfinity);
    best_indices = score > best ? make_iota<int32_t>() + static_cast<int32_t>(i) : best_indices;
    best = maximum(score, best);
  });
  const float score = reduce(best, kMax);
  return {score, reduce(best == score ? best_indices : splat(INT32_MAX), kMin)};
}

}  // namespace
}  // namespace fairspread
