// Grouped top-k selection.
#pragma once

#include <algorithm>
#include <ranges>
#include <span>

#include "runtime/buffer.hpp"
#include "runtime/parallel.hpp"

namespace fairspread {

// The indices, ascending, of the `counts[g]` lowest scores in each group g. Ties go to the lowest
// index.
inline Ids select_k_per_group(std::span<const double> scores, std::span<const int64_t> groups,
                              std::span<const int64_t> counts, Executor& executor) {
  constexpr size_t kMinRangeSize = 1 << 15;
  using Heap = std::vector<std::pair<double, Id>>;  // a max-heap
  const auto push_index = [&](std::vector<Heap>& heaps, Id index) {
    Heap& heap = heaps[groups[index]];
    if (std::cmp_equal(heap.size(), counts[groups[index]])) {
      if (heap.empty() || scores[index] >= heap.front().first) return;
      std::ranges::pop_heap(heap);
      heap.pop_back();
    }
    heap.emplace_back(scores[index], index);
    std::ranges::push_heap(heap);
  };
  const auto select_among = [&](auto indices) {
    std::vector<Heap> heaps(counts.size());
    for (const Id index : indices) push_index(heaps, index);
    Ids kept;
    for (const Heap& heap : heaps) {
      for (const auto& [score, index] : heap) kept.push_back(index);
    }
    std::ranges::sort(kept);
    return kept;
  };

  std::vector<Ids> partial_results(
      std::clamp<size_t>(scores.size() / kMinRangeSize, 1, executor.thread_count()));
  const auto get_range_start = [&](size_t task) {
    return static_cast<Id>(task * scores.size() / partial_results.size());
  };
  executor.parallel_for(partial_results.size(), [&](size_t task) {
    partial_results[task] =
        select_among(std::views::iota(get_range_start(task), get_range_start(task + 1)));
  });
  return partial_results.size() == 1 ? partial_results[0]
                                     : select_among(std::views::join(partial_results));
}

}  // namespace fairspread
