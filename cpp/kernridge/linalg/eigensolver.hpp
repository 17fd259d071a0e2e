// A dense symmetric eigensolver. It is here because LAPACK's cannot be interrupted, and its threads
// fight OpenMP's.
#pragma once

#include "kernridge/base/types.hpp"

namespace kernridge {

// Returns the eigenvalues in ascending order and overwrites the symmetric matrix with its
// eigenvectors, as columns.
Vector eigendecompose(Eigen::Map<Matrix> a);

// The matrix, and the vectors while they are being found.
inline double eigensolver_bytes(Index size) {
  return 2 * sizeof(double) * double(size) * double(size);
}

}  // namespace kernridge
