#pragma once

#include "kernridge/base/types.hpp"

namespace kernridge {

// T = Qᵀ·A·Q, where Q is the product of the reflections I - v·vᵀ, in order.
struct Tridiagonal {
  Vector diagonal, subdiagonal;
};

// Reads the lower triangle of a, and leaves reflection k's vector v below the diagonal of column k.
Tridiagonal tridiagonalise(Eigen::Map<Matrix> a);

}  // namespace kernridge
