#pragma once

#include "kernridge/multipole/stationary_kernel.hpp"

namespace kernridge::multipole {

// factor·x·z on these columns.
struct LinearSummand {
  double factor;
  Index first, count;
};

// A kernel as a sum of terms that each have a fast product.
struct SplitKernel {
  double constant = 0;
  std::vector<LinearSummand> linear;
  std::vector<StationaryKernel> stationary;
};

// Nothing if some summand needs the plain product anyway.
std::optional<SplitKernel> split(const Kernel& kernel, const Points& points);

}  // namespace kernridge::multipole
