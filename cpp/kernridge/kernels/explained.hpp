// What the training rows explain of the prior at new rows: EᵀE for E = L⁻¹·k(points, rows). Each
// strip of E is built where it is solved, and never laid out in any other way.
#pragma once

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/linalg/lower_matrix.hpp"

namespace kernridge {

// `gram` becomes EᵀE or, if it is one column, its diagonal. Returns Eᵀ·directions.
Matrix explained_covariance(const Kernel& kernel, const Points& rows, const Points& points,
                            const LowerMatrix<double>& factor, ConstView directions, View gram);

}  // namespace kernridge
