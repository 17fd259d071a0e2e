#pragma once

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/kernridge.hpp"

namespace kernridge::detail {

// A user's kernel as the core takes it: on points in which each metric's columns are side by side.
struct SettledKernel {
  Kernel kernel;
  std::vector<Index> columns;  // of x, for each column of the points
};

// Throws std::invalid_argument for a parameter or a column that is out of range.
SettledKernel settle_kernel(const Options& options, Index features);

}  // namespace kernridge::detail
