// What a Cholesky factor L says about A = L·Lᵀ as a whole.
#pragma once

#include "kernridge/linalg/lower_matrix.hpp"

namespace kernridge {

template <class T>
double log_determinant(const LowerMatrix<T>& factor);

// The diagonal of A⁻¹, in n³/3 flops and no further n × n storage.
Vector inverse_diagonal(const LowerMatrix<double>& factor);

// out = A⁻¹, in 2n³/3 flops and n²/2 further numbers.
void inverse(const LowerMatrix<double>& factor, View out);

// The same, overwriting the factor with the lower triangle of A⁻¹.
template <class T>
void invert_in_place(LowerMatrix<T>& factor);

}  // namespace kernridge
