// A dense symmetric eigensolver. It is here because LAPACK's cannot be interrupted, and its threads
// fight OpenMP's.
#pragma once

#include "kernridge/base/types.hpp"

namespace kernridge {

// Returns the eigenvalues in ascending order and overwrites the symmetric matrix with its
// eigenvectors, as columns. It needs n² further numbers.
Vector eigendecompose(Eigen::Map<Matrix> a);

}  // namespace kernridge
