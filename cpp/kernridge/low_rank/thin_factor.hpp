// Work on a tall factor F, held as blocks of columns. Each function treats the rows of F alike, so
// it also serves a process that holds only some of them.
#pragma once

#include <vector>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/linalg/lower_matrix.hpp"

namespace kernridge::thin {

using Blocks = std::vector<Panels<double>>;

Index rank_of(const Blocks& f);

// One round's pivots, from which any row's next columns follow.
struct Pivots {
  Points points;
  Panels<double> earlier;  // their rows of F so far
  ConstView triangle;      // the Cholesky factor of what F leaves of their kernel matrix
};

// Writes the next block of Cholesky columns, (k(points, pivots) - F·earlierᵀ)·triangle⁻ᵀ, and
// subtracts the squared norm of each of its rows from `leftover`.
void fill_next_columns(const Kernel& kernel, const Points& points, const Blocks& f,
                       const Pivots& pivots, Panels<double> fresh, Vector& leftover);

// diagonal·I + Fᵀ·diag(scales)²·F.
LowerMatrix<double> gram(const Blocks& f, const Vector& scales, double diagonal);

// Fᵀ·x.
Matrix transposed_times(const Blocks& f, const Matrix& x);

// x -= F·w.
void subtract_product(const Blocks& f, const Matrix& w, Matrix& x);

}  // namespace kernridge::thin
