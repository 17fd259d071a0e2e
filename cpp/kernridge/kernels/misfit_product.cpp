#include "kernridge/kernels/misfit_product.hpp"

#include "kernridge/base/errors.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/tiles/panel_products.hpp"

namespace kernridge {
namespace {

constexpr Index kParts = 64;
// Whole rows of K wait in the second cache level between their two uses.
constexpr Index kWaitingValues = 100'000;

struct MisfitWorker {
  MisfitWorker(const Kernel& kernel, const Points& rows, const Points& cols)
      : builder(kernel, rows, cols) {}
  BlockBuilder builder;
  Buffer<double> kernel_rows, sums;
};

}  // namespace

Matrix misfit_product(const Kernel& kernel, const Points& rows, const Points& centres, ConstView c,
                      ConstView offsets, const Vector& weights) {
  const Index n = rows.count, m = centres.count, t = c.cols();
  require(
      c.rows() == m && offsets.rows() == n && offsets.cols() == t && weights.size() == n && m > 0,
      "the coefficients, offsets and weights do not match the points");
  const BlockShape shape = block_shape(rows);
  const Index height = shape.cols > 64 ? shape.rows
                                       : std::clamp(kWaitingValues / m / kPanelRows * kPanelRows,
                                                    kPanelRows, shape.rows);
  const Index width = std::max(shape.cols, shape.cols * shape.rows / height);
  const Index span = std::max(height, round_up(ceil_div(n, kParts), height));
  std::vector<Matrix> parts(ceil_div(n, span));
  PerWorker<MisfitWorker> workers;
  const double flops = double(n * m) * (kernel.flops_per_entry(rows) + 8 * double(t));
  parallel_for(std::ssize(parts), flops, [&](Index part) {
    MisfitWorker& worker = workers.get(kernel, rows, centres);
    Matrix& total = parts[part] = Matrix::Zero(m + 2, t);
    Matrix weighted(height, t);
    for (Index first = part * span; first < std::min(n, (part + 1) * span); first += height) {
      const Index count = std::min(height, n - first);
      const auto k = Panels<double>::in(worker.kernel_rows, count, m);
      const auto misfit = Panels<double>::in(worker.sums, count, t);
      worker.builder.load_rows(first, count);
      misfit.assign([&](Index i, Index j) { return offsets(first + i, j); });
      for (Index col = 0; col < m; col += width) {
        const Panels<double> block = k.col_range(col, width);
        worker.builder.fill(col, block);
        multiply(misfit, Update::add, block, Operand<double>::of(c.middleRows(col, block.cols)));
      }
      if (count < height) weighted.setZero();
      misfit.visit([&](Index i, Index j, double value) {
        weighted(i, j) = weights[first + i] * value;
        total(m, j) += weighted(i, j);
        total(m + 1, j) += weighted(i, j) * value;
      });
      for (Index col = 0; col < m; col += width) {
        for (Index j = 0; j < t; ++j) {
          add_transposed_product(&total(col, j), 1.0, k.col_range(col, width), &weighted(0, j));
        }
      }
      checkpoint();
    }
  });
  Matrix sum = Matrix::Zero(m + 2, t);
  for (const Matrix& part : parts) sum += part;
  return sum;
}

}  // namespace kernridge
