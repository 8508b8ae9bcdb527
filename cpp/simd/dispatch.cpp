#include "simd/dispatch.hpp"

#include <stdexcept>
#include <utility>
#include <vector>

namespace fairspread {

const KernelTable* kernels = &baseline_kernels;

std::string select_isa(const std::string& name) {
  std::vector<std::pair<std::string, const KernelTable*>> supported{
      {"baseline", &baseline_kernels}};
#ifdef __x86_64__
  if (__builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi2"))
    supported.emplace_back("avx2", &avx2_kernels);
  if (__builtin_cpu_supports("avx512bw") && __builtin_cpu_supports("avx512dq") &&
      __builtin_cpu_supports("avx512vl") && __builtin_cpu_supports("avx512vnni") &&
      __builtin_cpu_supports("avx512vpopcntdq")) {
    supported.emplace_back("avx512", &avx512_kernels);
  }
#endif
  std::string names;
  for (const auto& [isa, table] : supported) {
    kernels = table;
    if (isa == name) return isa;
    names += (names.empty() ? "" : ", ") + isa;
  }
  if (name.empty()) return supported.back().first;
  throw std::invalid_argument("FAIRSPREAD_ISA is '" + name + "', but this processor supports " +
                              names + ".");
}

}  // namespace fairspread
