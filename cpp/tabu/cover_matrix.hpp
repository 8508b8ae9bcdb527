// The exact incidence of clients and the candidates that cover them.
#pragma once

#include <bit>

#include "runtime/random.hpp"
#include "tabu/search.hpp"

namespace fairspread {

// Bitsets stored as lists of non-empty chunks, which is compact at any density.
class SparseBitsets {
 public:
  explicit SparseBitsets(size_t count) : sets_(count) {}

  size_t size() const { return sets_.size(); }
  ChunkList operator[](size_t i) const { return {sets_[i].data(), sets_[i].size()}; }

  void append(size_t i, size_t panel, uint16_t members) {
    if (members == 0) return;
    if (sets_[i].empty()) sets_[i].reserve(16);
    sets_[i].push_back(panel << 16 | members);
  }

  // For each element below `count`, the sets that contain it.
  SparseBitsets transpose(size_t count, Executor& executor) const;

 private:
  std::vector<std::vector<Chunk>> sets_;
};

inline Id draw_member(ChunkList set, Random& random) {
  const Chunk chunk = set.chunks[random.draw_below(set.count)];
  auto members = static_cast<uint16_t>(chunk);
  const Id rotation = random.draw_below(kPanelRows);
  members = std::rotr(members, static_cast<int>(rotation));
  return static_cast<Id>((chunk >> 16) * kPanelRows +
                         (std::countr_zero(members) + rotation) % kPanelRows);
}

// With a margin, each client appears a second time, with a smaller ball.
struct CoverMatrix {
  size_t required_count;              // the clients at `alpha`, which come first
  SparseBitsets covering_candidates;  // of each client
  SparseBitsets clients;              // of each candidate
  SparseBitsets all_candidates;       // one set, of all candidates
  Ids covering_counts;                // of each required client

  CoverMatrix(const Prefilter& prefilter, const SearchTask& task, Executor& executor);
};

}  // namespace fairspread
