// Rows that are combinations of the levels of two or more sets, such as stations and days, under a
// kernel that is a product over those sets. K is then part of the Kronecker product of one small
// matrix for each set.
#pragma once

#include <optional>
#include <vector>

#include "kernridge/kernels/kernel.hpp"

namespace kernridge::crossed {

struct Set {
  std::vector<Kernel> factors;  // whose product is its kernel
  std::vector<Index> examples;  // a row for each level
};

struct Crossing {
  // Nothing if there is none, if a set has more than `most_levels`, or if finding out would cost
  // more than `budget` flops.
  static std::optional<Crossing> of(const Kernel& kernel, const Points& points, Index most_levels,
                                    double budget);
  // While it is looked for.
  static double bytes(Index rows);

  // Each set's kernel between its levels.
  std::vector<Matrix> matrices(const Points& points) const;
  // Of one column through `kronecker_product`.
  double product_flops() const;

  std::vector<Set> sets;
  Index cells = 1;             // all combinations, with the first set's level changing fastest
  std::vector<Index> cell_of;  // each row
};

// Each column of `cells` times the Kronecker product of the matrices, or of their transposes.
Matrix kronecker_product(const std::vector<Matrix>& matrices, bool transposed, Matrix cells);

}  // namespace kernridge::crossed
