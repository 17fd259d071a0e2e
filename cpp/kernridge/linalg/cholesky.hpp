#pragma once

#include "kernridge/linalg/lower_matrix.hpp"

namespace kernridge {

// Overwrites the symmetric matrix with L, where A = L·Lᵀ. Returns false, and leaves the contents
// undefined, at the first squared pivot that is NaN or not above `smallest_pivot`.
template <class T>
[[nodiscard]] bool factor_in_place(LowerMatrix<T>& a, double smallest_pivot = 0);

}  // namespace kernridge
