#include "kernridge/linalg/inverse.hpp"

#include <cmath>

#include "kernridge/base/parallel.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge {
namespace {

double cube_flops(Index n) { return double(n) * double(n) * double(n) / 3; }

// One row of tiles of the upper triangular L⁻ᵀ, from its diagonal tile on.
Panels<double> inverse_tile_row(const LowerMatrix<double>& factor, Index tile,
                                Buffer<double>& storage) {
  const Index first = tile * factor.tile_size();
  const auto rows = Panels<double>::in(storage, factor.tile_row(tile).rows, factor.size() - first);
  rows.set_zero();
  for (Index i = 0; i < rows.rows; ++i) rows(i, i) = 1;
  whiten_rows(rows, factor, tile);
  return rows;
}

}  // namespace

double log_determinant(const LowerMatrix<double>& factor) {
  double sum = 0;
  for (Index i = 0; i < factor.size(); ++i) sum += 2 * std::log(factor(i, i));
  return sum;
}

Vector inverse_diagonal(const LowerMatrix<double>& factor) {
  Vector diagonal = Vector::Zero(factor.size());
  PerWorker<Buffer<double>> buffers;
  parallel_for(factor.tiles(), cube_flops(factor.size()), [&](Index tile) {
    double* sums = &diagonal[tile * factor.tile_size()];
    inverse_tile_row(factor, tile, buffers.get()).visit([&](Index i, Index, double value) {
      sums[i] += value * value;
    });
  });
  return diagonal;
}

void inverse(const LowerMatrix<double>& factor, View out) {
  const Index size = factor.tile_size();
  std::vector<Buffer<double>> storage(factor.tiles());
  std::vector<Panels<double>> upper(factor.tiles());
  parallel_for(factor.tiles(), cube_flops(factor.size()),
               [&](Index tile) { upper[tile] = inverse_tile_row(factor, tile, storage[tile]); });

  const auto order = factor.tile_indices();
  PerWorker<Buffer<double>> buffers;
  parallel_for(std::ssize(order), cube_flops(factor.size()), [&](Index task) {
    const auto [i, j] = order[task];
    const auto tile = Panels<double>::in(buffers.get(), upper[i].rows, upper[j].rows);
    tile.set_zero();
    for (Index k = 0; k < upper[i].cols; k += size) {
      const Panels<double> left = upper[i].col_range(k, size);
      if (i == j) {
        update_diagonal_tile(tile, Update::add, left);
      } else {
        multiply(tile, Update::add, left,
                 Operand<double>::transpose_of(upper[j].col_range((i - j) * size + k, size)));
      }
      checkpoint();
    }
    mirror_tile(tile, i * size, j * size, out);
  });
}

}  // namespace kernridge
