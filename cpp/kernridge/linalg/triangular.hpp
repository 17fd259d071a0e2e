// Solves with a Cholesky factor L. Instantiated for float and double.
#pragma once

#include "kernridge/linalg/lower_matrix.hpp"

namespace kernridge {

// x ← x·L⁻ᵀ on the calling thread, where L is the leading x.cols × x.cols part of one tile.
template <class T>
void divide_by_tile(Panels<T> x, Panels<T> tile);

// x ← x·L⁻ᵀ on the calling thread: each row of x becomes L⁻¹ times that row. Columns before
// `first_tile` are taken as zero, and x starts after them.
template <class T>
void whiten_rows(Panels<T> x, const LowerMatrix<T>& factor, Index first_tile = 0);

enum class Sweep { forward, backward, both };

// b ← L⁻¹b (forward), L⁻ᵀb (backward) or (L·Lᵀ)⁻¹b (both), in parallel and in T's precision.
template <class T>
void solve_in_place(const LowerMatrix<T>& factor, View b, Sweep sweep = Sweep::both);

}  // namespace kernridge
