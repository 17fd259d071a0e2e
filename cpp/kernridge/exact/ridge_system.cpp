#include "kernridge/exact/ridge_system.hpp"

#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/kernels/fused_products.hpp"

namespace kernridge {
namespace {

// to = diag(row_scales)·from·diag(col_scales). The scales and `from` are padded to whole panels.
template <class T>
void copy_scaled(Panels<double> from, const double* row_scales, const double* col_scales,
                 Panels<T> to) {
  using Run = Eigen::Array<double, kPanelRows, 1>;
  if (to.rows % to.kHeight != 0) to.row_range((to.count() - 1) * to.kHeight, to.kHeight).set_zero();
  for (Index p = 0; p < from.count(); ++p) {
    const Run scales = Run::Map(row_scales + p * kPanelRows);
    for (Index j = 0; j < from.cols; ++j) {
      Eigen::Array<T, kPanelRows, 1>::Map(&to(p * kPanelRows, j)) =
          (Run::Map(from.at(p, j)) * scales * col_scales[j]).template cast<T>();
    }
  }
}

}  // namespace

RidgeSystem RidgeSystem::with_kept_kernel() const {
  return {kernel, points, ridge, std::make_shared<StoredKernel<double>>(kernel, points)};
}

Matrix RidgeSystem::apply(const Matrix& v) const {
  Matrix product = kept ? kept->times(view(v)) : symmetric_kernel_product(kernel, points, view(v));
  product += ridge.asDiagonal() * v;
  return product;
}

template <class T>
LowerMatrix<T> RidgeSystem::build(const Vector& scaling) const {
  const Index n = size();
  LowerMatrix<T> a(n);
  Vector scales = Vector::Ones(round_up(n, kPanelRows));
  if (scaling.size() > 0) scales.head(n) = scaling;

  const BlockShape shape = kept ? BlockShape{kBlockUnit, kBlockUnit} : block_shape(points);
  const Index height = std::min(shape.rows, a.tile_size());
  const Index strips_per_tile = ceil_div(a.tile_size(), height);
  const double entries = double(n) * double(n) / 2;
  Stage stage("building the kernel matrix", entries);
  PerWorker<BlockBuilder> builders;
  const Index strips = a.tiles() * strips_per_tile;
  parallel_for(strips, entries * (kernel.flops_per_entry(points) + 40), [&](Index task) {
    const Index strip = strips - 1 - task;  // longest first
    const Index first = strip / strips_per_tile * a.tile_size() + strip % strips_per_tile * height;
    if (first >= n) return;
    const Panels<T> rows =
        a.tile_row(strip / strips_per_tile).row_range(first % a.tile_size(), height);
    BlockBuilder& builder = builders.get(kernel, points, points);
    if (!kept) builder.load_rows(first, rows.rows);
    for (Index col = 0, end = first + rows.rows; col < end; col += shape.cols) {
      const Index width = std::min(shape.cols, end - col);
      const Panels<double> block =
          kept ? kept->block(first, rows.rows, col, width) : builder.values(col, width);
      require_finite(block);
      copy_scaled(block, &scales[first], &scales[col], rows.col_range(col, width));
      for (Index i = std::max(col, first); i < col + width; ++i) {
        rows(i - first, i) = T((block(i - first, i - col) + ridge[i]) * scales[i] * scales[i]);
      }
      checkpoint();
    }
    stage.advance(double(rows.rows) * double(first + rows.rows / 2));
  });
  return a;
}

template LowerMatrix<float> RidgeSystem::build(const Vector&) const;
template LowerMatrix<double> RidgeSystem::build(const Vector&) const;

}  // namespace kernridge
