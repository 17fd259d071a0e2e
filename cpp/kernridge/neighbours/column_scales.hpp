#pragma once

#include "kernridge/kernels/kernel.hpp"

namespace kernridge {

// For each column, one over the shortest length scale with which any term of the kernel reads it,
// and zero where no distance does. Points that are near by these scales are strongly correlated.
Vector column_scales(const Kernel& kernel, Index dimension);

// Whether the points have nearest neighbours under this kernel. Lists of them hold 32-bit
// positions.
inline bool has_neighbours(const Kernel& kernel, const Points& points) {
  return !points.is_sparse() && points.count <= std::numeric_limits<std::int32_t>::max() &&
         !column_scales(kernel, points.dimension).isZero(0);
}

}  // namespace kernridge
