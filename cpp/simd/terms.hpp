// One functor for each way in which a pair of coordinates contributes to a reduced distance.
#pragma once

#include <cstdint>

namespace fairspread {

enum class Term : uint8_t { kSquare, kAbsolute, kUnequal };

// Internal linkage keeps each instruction set's copy separate.
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

// `V` is a SIMD vector. `accumulate` adds one pair of coordinates to `total`, which starts at 0.
template <Term>
struct TermFunctor;

template <class V>
[[gnu::always_inline]] inline V absolute(V v) {
  using Bits = decltype(v < v);
  return V(Bits(v) & ~Bits(-V{}));
}

template <>
struct TermFunctor<Term::kSquare> {
  template <class V>
  [[gnu::always_inline]] static V accumulate(V total, V a, V b) {
    return total + (a - b) * (a - b);
  }
};

template <>
struct TermFunctor<Term::kAbsolute> {
  template <class V>
  [[gnu::always_inline]] static V accumulate(V total, V a, V b) {
    return total + absolute(a - b);
  }
};

template <>
struct TermFunctor<Term::kUnequal> {
  template <class V>
  [[gnu::always_inline]] static V accumulate(V total, V a, V b) {
    return total + (a != b ? V{} + 1 : V{});
  }
};

// Calls visit<term>().
template <class Visit>
[[gnu::always_inline]] inline void dispatch_term(Term term, Visit visit) {
  switch (term) {
    case Term::kSquare:
      return visit.template operator()<Term::kSquare>();
    case Term::kAbsolute:
      return visit.template operator()<Term::kAbsolute>();
    case Term::kUnequal:
      return visit.template operator()<Term::kUnequal>();
  }
}

}  // namespace
}  // namespace fairspread
