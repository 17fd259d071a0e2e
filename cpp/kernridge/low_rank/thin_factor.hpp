// Work on a tall factor F, held as blocks of columns. Each function treats the rows of F alike, so
// it also serves a process that holds only some of them.
#pragma once

#include <vector>

#include "kernridge/kernels/kernel.hpp"
#include "kernridge/linalg/lower_matrix.hpp"

namespace kernridge::thin {

template <class T>
using BlocksOf = std::vector<Panels<T>>;
using Blocks = BlocksOf<double>;

// The leading columns are large, and Woodbury's identity cancels most of their digits. The trailing
// ones can be so much smaller that float32 serves for them, at twice the speed.
struct Factor {
  Factor(Blocks leading = {}) : leading(std::move(leading)) {}
  Blocks leading;
  BlocksOf<float> trailing;
};

Index rank_of(const Factor& f);

// One round's pivots, from which any row's next columns follow.
struct Pivots {
  Points points;
  Panels<double> earlier;  // their rows of F so far
  ConstView triangle;      // the Cholesky factor of what F leaves of their kernel matrix
};

// Writes the next block of Cholesky columns, (k(points, pivots) - F·earlierᵀ)·triangle⁻ᵀ, and
// subtracts the squared norm of each of its rows from `leftover`. A float64 block can only follow
// leading ones.
template <class T>
void fill_next_columns(const Kernel& kernel, const Points& points, const Factor& f,
                       const Pivots& pivots, Panels<T> fresh, Vector& leftover);

// diagonal·I + Fᵀ·diag(scales)²·F.
LowerMatrix<double> gram(const Factor& f, const Vector& scales, double diagonal);

// Fᵀ·x.
Matrix transposed_times(const Factor& f, const Matrix& x);

// x -= F·w.
void subtract_product(const Factor& f, const Matrix& w, Matrix& x);

}  // namespace kernridge::thin
