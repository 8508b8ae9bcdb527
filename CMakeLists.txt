cmake_minimum_required(VERSION 3.20...4.0)
project(fairspread LANGUAGES CXX)

option(FAIRSPREAD_WERROR "Treat warnings as errors" OFF)
option(FAIRSPREAD_SANITIZE "Build with ASan and UBSan" OFF)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
# Link-time optimisation could move one instruction set's code into another's.
set(CMAKE_INTERPROCEDURAL_OPTIMIZATION OFF)

find_package(Python 3.14 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(pybind11 CONFIG REQUIRED)
find_package(Threads REQUIRED)

include_directories(cpp)
# Fused multiply-adds would make results depend on the processor.
add_compile_options(-ffp-contract=off -fno-math-errno -Wall -Wextra)
if(FAIRSPREAD_WERROR)
  add_compile_options(-Werror)
endif()
if(FAIRSPREAD_SANITIZE)
  add_compile_options(-fsanitize=address,undefined -fno-sanitize-recover=all -D_GLIBCXX_ASSERTIONS)
  add_link_options(-fsanitize=address,undefined)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS cpp/*.cpp)
list(FILTER sources EXCLUDE REGEX "cpp/simd/kernel_table.cpp")
pybind11_add_module(_core ${sources})
target_link_libraries(_core PRIVATE Threads::Threads)
target_compile_definitions(_core PRIVATE FAIRSPREAD_VERSION="${SKBUILD_PROJECT_VERSION}")

# The SIMD kernels have one source, compiled once for each instruction set.
function(add_kernel_table isa)
  add_library(kernels_${isa} OBJECT cpp/simd/kernel_table.cpp)
  target_compile_definitions(kernels_${isa} PRIVATE FAIRSPREAD_KERNEL_TABLE=${isa}_kernels)
  target_compile_options(kernels_${isa} PRIVATE ${ARGN})
  target_link_libraries(_core PRIVATE kernels_${isa})
endfunction()

add_kernel_table(baseline)
include(CheckCXXSymbolExists)
check_cxx_symbol_exists(__x86_64__ "" FAIRSPREAD_X86)
if(FAIRSPREAD_X86)
  add_kernel_table(avx2 -mavx2 -mbmi -mbmi2 -mlzcnt -mpopcnt)
  add_kernel_table(avx512 -mavx512f -mavx512bw -mavx512dq -mavx512vl -mavx512vnni -mavx512vpopcntdq
             -mbmi -mbmi2 -mlzcnt -mpopcnt)
endif()

install(TARGETS _core DESTINATION fairspread)
