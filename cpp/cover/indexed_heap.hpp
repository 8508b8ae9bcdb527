// A binary min-heap of row ids whose keys can change.
#pragma once

#include <optional>
#include <span>

#include "runtime/buffer.hpp"

namespace fairspread {

template <class Key>
class IndexedHeap {
 public:
  struct Entry {
    Key key;
    Id id;
  };

  // `indices` maps an id to its entry. Heaps of disjoint ids can share it.
  explicit IndexedHeap(std::span<Id> indices) : indices_(indices) {}

  void insert(Id id, Key key) {
    entries_.emplace_back();
    restore_order(entries_.size() - 1, {key, id});
  }
  void update(Id id, Key key) { restore_order(indices_[id], {key, id}); }
  void erase(Id id) {
    const Entry last = entries_.back();
    entries_.pop_back();
    if (last.id != id) restore_order(indices_[id], last);
  }

  // The entry with the lowest key, other than that of `excluded`.
  std::optional<Entry> find_min(Id excluded) const {
    if (entries_.empty()) return std::nullopt;
    if (entries_[0].id != excluded) return entries_[0];
    if (entries_.size() == 1) return std::nullopt;
    return entries_[get_smaller_child(0)];
  }

 private:
  size_t get_smaller_child(size_t index) const {
    const size_t left = 2 * index + 1;
    return left + (left + 1 < entries_.size() && entries_[left + 1].key < entries_[left].key);
  }

  void restore_order(size_t index, Entry entry) {
    const auto move_from = [&](size_t source) {
      entries_[index] = entries_[source];
      indices_[entries_[index].id] = static_cast<Id>(index);
      index = source;
    };
    while (index > 0 && entry.key < entries_[(index - 1) / 2].key) move_from((index - 1) / 2);
    while (2 * index + 1 < entries_.size() && entries_[get_smaller_child(index)].key < entry.key)
      move_from(get_smaller_child(index));
    entries_[index] = entry;
    indices_[entry.id] = static_cast<Id>(index);
  }

  std::span<Id> indices_;
  std::vector<Entry> entries_;
};

}  // namespace fairspread
