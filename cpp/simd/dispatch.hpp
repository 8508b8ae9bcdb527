// Run-time selection of the kernel table.
#pragma once

#include <string>

#include "simd/kernel_table.hpp"

namespace fairspread {

// Selects the instruction set `name`, or the best supported one if `name` is empty, and returns its
// name. Called once, at import.
std::string select_isa(const std::string& name);

extern const KernelTable* kernels;

}  // namespace fairspread
