#include "kernridge/kernels/explained.hpp"

#include "kernridge/base/errors.hpp"
#include "kernridge/base/monitor.hpp"
#include "kernridge/base/parallel.hpp"
#include "kernridge/kernels/block_builder.hpp"
#include "kernridge/linalg/symmetric_products.hpp"
#include "kernridge/linalg/triangular.hpp"

namespace kernridge {
namespace {

void write_squared_norms(Panels<double> strip, View out) {
  using Column = Eigen::Array<double, kPanelRows, 1>;
  for (Index p = 0; p < strip.count(); ++p) {
    Column sum = Column::Zero();
    for (Index j = 0; j < strip.cols; ++j) sum += Column::Map(strip.at(p, j)).square();
    for (Index i = 0; i < strip.rows_in(p); ++i) out(p * kPanelRows + i, 0) = sum[i];
  }
}

}  // namespace

Matrix explained_covariance(const Kernel& kernel, const Points& rows, const Points& points,
                            const LowerMatrix<double>& factor, ConstView directions, View gram) {
  const Index m = rows.count, n = points.count;
  require(factor.size() == n && directions.rows() == n, "the factor does not match the points");
  const bool is_full = gram.cols() > 1;
  // A taller strip reads the factor less often. No row's sums depend on the height.
  const Index strips = round_up(ceil_div(m, 5 * kBlockUnit), max_threads());
  const Index height = round_up(ceil_div(m, strips), kPanelRows), width = block_shape(rows).cols;
  Buffer<double> whole_storage;
  const auto whole = Panels<double>::in(whole_storage, is_full ? m : 0, n);
  Matrix along(m, directions.cols());
  PerWorker<BlockBuilder> builders;
  PerWorker<Buffer<double>> strip_storage, sum_storage;
  Stage stage("computing error bars", double(m));
  const double flops = double(m) * double(n) * (double(n) + kernel.flops_per_entry(rows));
  parallel_for(ceil_div(m, height), flops, [&](Index task) {
    const Index first = task * height, count = std::min(height, m - first);
    const auto strip =
        is_full ? whole.row_range(first, count) : Panels<double>::in(strip_storage.get(), count, n);
    BlockBuilder& builder = builders.get(kernel, rows, points);
    builder.load_rows(first, count);
    for (Index col = 0; col < n; col += width) {
      builder.fill(col, strip.col_range(col, width));
      require_finite(strip.col_range(col, width));
    }
    whiten_rows(strip, factor);
    if (!is_full) write_squared_norms(strip, writable(gram.middleRows(first, count)));
    const auto sums = Panels<double>::in(sum_storage.get(), count, directions.cols());
    multiply(sums, Update::assign, strip, Operand<double>::of(directions));
    sums.visit([&](Index i, Index t, double sum) { along(first + i, t) = sum; });
    stage.advance(double(count));
  });
  if (is_full) {
    LowerMatrix<double> lower = scaled_identity(m, 0);
    add_outer_product(lower, whole);
    to_dense(lower, gram);
  }
  return along;
}

}  // namespace kernridge
