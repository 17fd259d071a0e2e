#include "kernridge/linalg/symmetric_products.hpp"

#include "kernridge/base/parallel.hpp"

namespace kernridge {
namespace {

constexpr double kFlopsPerCopy = 40;

// Calls work(tile, first row, first column) on every tile, in parallel.
template <class T, class Work>
void for_each_tile(const LowerMatrix<T>& lower, double flops_per_entry, const Work& work) {
  const auto order = lower.tile_indices();
  const double entries = double(lower.size()) * double(lower.size()) / 2;
  parallel_for(Index(order.size()), entries * flops_per_entry, [&](Index task) {
    const auto [i, j] = order[task];
    work(lower.tile(i, j), i * lower.tile_size(), j * lower.tile_size());
  });
}

}  // namespace

template <class T>
void add_outer_product(LowerMatrix<T>& gram, Panels<T> a) {
  for_each_tile(gram, 2 * double(a.cols), [&](Panels<T> tile, Index row, Index col) {
    const Panels<T> left = a.row_range(row, tile.rows), right = a.row_range(col, tile.cols);
    if (row == col) {
      update_diagonal_tile(tile, Update::add, left);
    } else {
      multiply(tile, Update::add, left, Operand<T>::transpose_of(right));
    }
  });
}

template <class T>
LowerMatrix<T> scaled_identity(Index size, double scale) {
  LowerMatrix<T> lower(size);
  for_each_tile(lower, kFlopsPerCopy, [](Panels<T> tile, Index, Index) { tile.set_zero(); });
  for (Index i = 0; i < size; ++i) lower(i, i) = T(scale);
  return lower;
}

template void add_outer_product(LowerMatrix<float>&, Panels<float>);
template void add_outer_product(LowerMatrix<double>&, Panels<double>);
template LowerMatrix<float> scaled_identity(Index, double);
template LowerMatrix<double> scaled_identity(Index, double);

LowerMatrix<double> to_tiles(ConstView dense) {
  LowerMatrix<double> lower(dense.rows());
  for_each_tile(lower, kFlopsPerCopy, [&](Panels<double> tile, Index row, Index col) {
    tile.assign([&](Index i, Index j) { return dense(row + i, col + j); });
  });
  return lower;
}

void to_dense(const LowerMatrix<double>& lower, View dense) {
  for_each_tile(lower, kFlopsPerCopy, [&](Panels<double> tile, Index row, Index col) {
    mirror_tile(tile, row, col, dense);
  });
}

void mirror_tile(Panels<double> tile, Index row, Index col, View dense) {
  tile.visit([&](Index i, Index j, double value) {
    if (row + i >= col + j) dense(row + i, col + j) = dense(col + j, row + i) = value;
  });
}

}  // namespace kernridge
