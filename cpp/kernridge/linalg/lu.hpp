#pragma once

#include "kernridge/base/types.hpp"

namespace kernridge {

// b ← a⁻¹b by LU with partial pivoting, for matrices that are not positive definite. Overwrites a.
// Returns false at the first pivot whose magnitude is not above `smallest_pivot`.
[[nodiscard]] bool lu_solve_in_place(Eigen::Map<Matrix> a, Matrix& b, double smallest_pivot);

// The matrix itself, for it works in place.
inline double lu_bytes(Index size) { return sizeof(double) * double(size) * double(size); }

}  // namespace kernridge
