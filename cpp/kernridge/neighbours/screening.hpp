// How well near points screen off the far ones, measured on a few rows. It foretells the quality of
// a sparse factor for a thousandth of its cost.
#pragma once

#include <array>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/neighbours/kd_tree.hpp"

namespace kernridge {

struct Screening {
  static constexpr std::array<Index, 9> kNeighbours = {4, 8, 12, 16, 24, 32, 48, 64, 128};

  // For each of those counts, the mean over rows of the logarithm of: a row's variance given so
  // many neighbours, over its variance given all rows.
  std::array<double, kNeighbours.size()> excess;
  // The power of the radius by which the count of neighbours grows.
  double dimension;

  // The arguments are those of a SparseFactor.
  static Screening measure(const Kernel& kernel, const KdTree& tree, const Vector& ridge,
                           const Matrix* explained);
  static double flops(const Kernel& kernel, const Points& points, Index rank);
};

}  // namespace kernridge
