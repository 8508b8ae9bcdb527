// Exact reduced distances to points stored as a structure of arrays.
#pragma once

#include "simd/selection.hpp"

namespace fairspread {
namespace {  // NOLINT(misc-anonymous-namespace-in-header)

// kAxes is the width if it is specialized at compile time, and 0 otherwise.
template <Term kTerm, size_t kAxes>
FAIRSPREAD_INLINE Doubles compute_point_distances(const SoaPoints& points, size_t i,
                                                  const Doubles* center) {
  // Adding to -0 is the identity, so the compiler removes the first addition.
  Doubles sum =
      TermFunctor<kTerm>::accumulate(-Doubles{}, load<double>(points.axes[0] + i), center[0]);
  for (size_t j = 1; j < (kAxes != 0 ? kAxes : points.width); ++j) {
    sum = TermFunctor<kTerm>::accumulate(sum, load<double>(points.axes[j] + i), center[j]);
  }
  return sum;
}

template <Term kTerm, size_t kAxes, bool kWeighted, bool kValuesOnly>
FilterResult filter_typed_points(const double* query, const SoaPoints points, double low,
                                 double high, const SoaPoints out, double* kept_values) {
  const size_t width = kAxes != 0 ? kAxes : points.width;
  Doubles center[kMaxAxes] = {};
  for (size_t j = 0; j < width; ++j) center[j] = splat(query[j]);
  return filter_values<double, kWeighted>(
      points.count, points.weights, low, high,
      [&](size_t i) { return compute_point_distances<kTerm, kAxes>(points, i, center); },
      [&](size_t i, Doubles values, Mask mask, size_t kept) {
        if constexpr (kWeighted) keep_weights<double>(points.weights + i, mask, out.weights + kept);
        if constexpr (kValuesOnly) return store(kept_values + kept, compress(mask, values));
        for (size_t j = 0; j < width; ++j) {
          store(out.axes[j] + kept, compress(mask, load<double>(points.axes[j] + i)));
        }
      });
}

// Returns choose<term, axes>() for these points.
template <class Choose>
FAIRSPREAD_INLINE auto select_specialization(Term term, const SoaPoints& points, Choose choose) {
  if (term == Term::kAbsolute) return choose.template operator()<Term::kAbsolute, 0>();
  if (points.width == 2) return choose.template operator()<Term::kSquare, 2>();
  if (points.width == 3) return choose.template operator()<Term::kSquare, 3>();
  return choose.template operator()<Term::kSquare, 0>();
}

FilterResult filter_points(Term term, const double* query, const SoaPoints& points, double low,
                           double high, const SoaPoints& kept, double* kept_values) {
  const auto kernel = select_specialization(term, points, [&]<Term kTerm, size_t kAxes>() {
    if (points.weights != nullptr) {
      return kept_values != nullptr ? filter_typed_points<kTerm, kAxes, true, true>
                                    : filter_typed_points<kTerm, kAxes, true, false>;
    }
    return kept_values != nullptr ? filter_typed_points<kTerm, kAxes, false, true>
                                  : filter_typed_points<kTerm, kAxes, false, false>;
  });
  return kernel(query, points, low, high, kept, kept_values);
}

template <Term kTerm, size_t kAxes>
double update_typed_min_distances(const double* query, const SoaPoints& source, double* values) {
  const SoaPoints points = source;  // a copy, which the stores below cannot change
  Doubles center[kMaxAxes] = {};
  for (size_t j = 0; j < (kAxes != 0 ? kAxes : points.width); ++j) center[j] = splat(query[j]);
  const Doubles lowest = splat<double>(-kInfinity);
  Doubles max_values = lowest;
  size_t i = 0;
  for (; i + kLanes<double> <= points.count; i += kLanes<double>) {
    const Doubles reduced =
        minimum(compute_point_distances<kTerm, kAxes>(points, i, center), load<double>(values + i));
    store(values + i, reduced);
    max_values = maximum(reduced, max_values);
  }
  const auto valid = make_iota<double>() < static_cast<double>(points.count - i);
  const Doubles before = load<double>(values + i);
  const Doubles reduced = minimum(compute_point_distances<kTerm, kAxes>(points, i, center), before);
  store(values + i, valid ? reduced : before);
  return reduce(maximum(valid ? reduced : lowest, max_values), kMax);
}

double update_min_distances(Term term, const double* query, const SoaPoints& points,
                            double* values) {
  const auto kernel = select_specialization(term, points, []<Term kTerm, size_t kAxes>() {
    return &update_typed_min_distances<kTerm, kAxes>;
  });
  return kernel(query, points, values);
}

template <Term kTerm, size_t kAxes>
void add_typed_point_distances(bool take_root, double factor, const double* query,
                               const SoaPoints& source, double* sums) {
  const SoaPoints points = source;  // a copy, which the stores below cannot change
  Doubles center[kMaxAxes] = {};
  for (size_t j = 0; j < (kAxes != 0 ? kAxes : points.width); ++j) center[j] = splat(query[j]);
  for (size_t i = 0; i < points.count; i += kLanes<double>) {
    const Doubles reduced = compute_point_distances<kTerm, kAxes>(points, i, center);
    store(sums + i, load<double>(sums + i) + (take_root ? square_root(reduced) : reduced * factor));
  }
}

void add_point_distances(Term term, bool take_root, double factor, const double* query,
                         const SoaPoints& points, double* sums) {
  const auto kernel = select_specialization(term, points, []<Term kTerm, size_t kAxes>() {
    return &add_typed_point_distances<kTerm, kAxes>;
  });
  kernel(take_root, factor, query, points, sums);
}

}  // namespace
}  // namespace fairspread
