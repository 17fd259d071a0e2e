// A root R·Rᵀ ≈ K, for draws from the prior at any number of points. A few pivots carry trends and
// all that is smooth, exactly. What they leave is drawn point by point in the maximin order, each
// given its nearest predecessors.
#pragma once

#include <optional>

#include "kernridge/neighbours/sparse_factor.hpp"

namespace kernridge {

class PriorRoot {
 public:
  // Points are dense. R has a column for each of them, and then `rank` more.
  PriorRoot(const Kernel& kernel, const Points& points, Index neighbours, Index rank);

  static double bytes(Index count, Index dimension, Index neighbours, Index rank);

  // R·z and Rᵀ·a.
  Matrix times(ConstView z) const;
  Matrix transposed_times(ConstView a) const;

 private:
  Index rank_;
  std::vector<Index> rows_;           // at each position of the tree, whose order the rest are in
  Matrix explained_;                  // pivots × positions
  std::vector<Index> sequence_;       // the positions in the maximin order
  std::optional<SparseFactor> rest_;  // empty if the pivots leave only rounding
};

}  // namespace kernridge
