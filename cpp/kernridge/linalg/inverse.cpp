#include "kernridge/linalg/inverse.hpp"

#include <cmath>

#include "kernridge/base/parallel.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge {
namespace {

double cube_flops(Index n) { return double(n) * double(n) * double(n) / 3; }

// One row of tiles of the upper triangular L⁻ᵀ, from its diagonal tile on.
template <class T>
Panels<T> inverse_tile_row(const LowerMatrix<T>& factor, Index tile, Buffer<T>& storage) {
  const Index first = tile * factor.tile_size();
  const auto rows = Panels<T>::in(storage, factor.tile_row(tile).rows, factor.size() - first);
  rows.set_zero();
  for (Index i = 0; i < rows.rows; ++i) rows(i, i) = 1;
  whiten_rows(rows, factor, tile);
  return rows;
}

// A⁻¹ = L⁻ᵀ·L⁻¹, a tile at a time. It keeps no reference to the factor.
template <class T>
class InverseTiles {
 public:
  explicit InverseTiles(const LowerMatrix<T>& factor)
      : size_(factor.tile_size()), storage_(factor.tiles()), upper_(factor.tiles()) {
    parallel_for(factor.tiles(), cube_flops(factor.size()), [&](Index tile) {
      upper_[tile] = inverse_tile_row(factor, tile, storage_[tile]);
    });
  }

  void write(Index i, Index j, Panels<T> tile) const {
    tile.set_zero();
    for (Index k = 0; k < upper_[i].cols; k += size_) {
      const Panels<T> left = upper_[i].col_range(k, size_);
      if (i == j) {
        update_diagonal_tile(tile, Update::add, left);
        continue;
      }
      const Panels<T> right = upper_[j].col_range((i - j) * size_ + k, size_);
      // The first tile of a row is itself triangular, so its lower rows start later.
      const Index height = k == 0 ? kBlockUnit : size_;
      for (Index first = 0; first < tile.rows; first += height) {
        multiply(tile.row_range(first, height), Update::add,
                 left.row_range(first, height).col_range(first, size_),
                 Operand<T>::transpose_of(right.col_range(first, size_)));
      }
      checkpoint();
    }
  }

 private:
  Index size_;
  std::vector<Buffer<T>> storage_;
  std::vector<Panels<T>> upper_;
};

}  // namespace

template <class T>
double log_determinant(const LowerMatrix<T>& factor) {
  double sum = 0;
  for (Index i = 0; i < factor.size(); ++i) sum += 2 * std::log(double(factor(i, i)));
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
  const InverseTiles<double> tiles(factor);
  const auto order = factor.tile_indices();
  PerWorker<Buffer<double>> buffers;
  parallel_for(std::ssize(order), cube_flops(factor.size()), [&](Index task) {
    const auto [i, j] = order[task];
    const auto tile =
        Panels<double>::in(buffers.get(), factor.tile(i, j).rows, factor.tile(i, j).cols);
    tiles.write(i, j, tile);
    mirror_tile(tile, i * factor.tile_size(), j * factor.tile_size(), out);
  });
}

template <class T>
void invert_in_place(LowerMatrix<T>& factor) {
  const InverseTiles<T> tiles(factor);
  const auto order = factor.tile_indices();
  parallel_for(std::ssize(order), cube_flops(factor.size()), [&](Index task) {
    const auto [i, j] = order[task];
    tiles.write(i, j, factor.tile(i, j));
  });
}

template double log_determinant(const LowerMatrix<float>&);
template double log_determinant(const LowerMatrix<double>&);
template void invert_in_place(LowerMatrix<float>&);
template void invert_in_place(LowerMatrix<double>&);

}  // namespace kernridge
