#pragma once

#include "kernridge/base/types.hpp"

namespace kernridge {

// R·z for a root R·Rᵀ = A of a symmetric matrix that is positive semidefinite but for rounding.
// Nothing is added to A. R is its Cholesky factor, with pivoting where A is nearly singular, and
// rounding changes it no more than it must, so one z gives the same on any processor.
Matrix root_product(ConstView a, ConstView z);

}  // namespace kernridge
