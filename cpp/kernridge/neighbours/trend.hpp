#pragma once

#include "kernridge/kernels/kernel.hpp"

namespace kernridge {

// A kernel as rest + constant + Σ slopesₖ·xₖ·zₖ. Near rows say little of those last two, which all
// rows inform alike.
struct TrendSplit {
  Kernel rest;
  double constant;
  Vector slopes;
};

// has_neighbours must hold, so that there is a rest.
TrendSplit split_trend(const Kernel& kernel, Index dimension);

}  // namespace kernridge
