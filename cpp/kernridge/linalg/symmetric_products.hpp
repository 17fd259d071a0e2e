#pragma once

#include "kernridge/linalg/lower_matrix.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {

// tile (+=, -=) a·aᵀ, skipping the panels above the diagonal.
template <class T>
void update_diagonal_tile(Panels<T> tile, Update update, Panels<T> a) {
  for (Index first = 0; first < tile.rows; first += kBlockUnit) {
    multiply(tile.row_range(first, kBlockUnit).col_range(0, first + kBlockUnit), update,
             a.row_range(first, kBlockUnit), Operand<T>::transpose_of(a));
  }
}

// gram += a·aᵀ, in parallel, for a: n × k.
template <class T>
void add_outer_product(LowerMatrix<T>& gram, Panels<T> a);

template <class T = double>
LowerMatrix<T> scaled_identity(Index size, double scale);

// Copies between the tiles and a dense symmetric matrix, of which the lower triangle is read.
LowerMatrix<double> to_tiles(ConstView dense);
void to_dense(const LowerMatrix<double>& lower, View dense);
// The same for one tile, whose first entry is at (row, col).
void mirror_tile(Panels<double> tile, Index row, Index col, View dense);

}  // namespace kernridge
