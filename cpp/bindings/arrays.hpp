// Conversions between NumPy arrays and C++ containers.
#pragma once

#include <pybind11/numpy.h>
#include <pybind11/pybind11.h>
#include <pybind11/stl.h>

#include <algorithm>
#include <optional>
#include <span>

#include "runtime/buffer.hpp"

namespace py = pybind11;

namespace fairspread {

template <class T>
using ContiguousArray = py::array_t<T, py::array::c_style | py::array::forcecast>;
using DoubleArray = ContiguousArray<double>;
using IndexArray = ContiguousArray<int64_t>;

template <class T>
std::span<const T> to_span(const ContiguousArray<T>& array) {
  return {array.data(), static_cast<size_t>(array.size())};
}

template <class T>
std::span<const T> to_span(const std::optional<ContiguousArray<T>>& array) {
  return array ? to_span(*array) : std::span<const T>();
}

inline Ids to_ids(const IndexArray& indices) {
  return {indices.data(), indices.data() + indices.size()};
}

inline Ids read_ids(const py::object& owner, const char* name) {
  return to_ids(owner.attr(name).cast<IndexArray>());
}

template <class T, class Values>
ContiguousArray<T> to_array(const Values& values) {
  ContiguousArray<T> array(static_cast<py::ssize_t>(values.size()));
  std::ranges::copy(values, array.mutable_data());
  return array;
}

}  // namespace fairspread
